"""What each program of the pipeline cannot avoid spending on a frame, timed alone on one core."""

import hashlib
import os
import time
from pathlib import Path

import numpy as np
import psycopg
from crc32c import crc32c

from tests.benchmarks.backlogs import backlog
from tests.core.runtime.samples import accepted
from tests.platforms import JUNE, scratch_database
from trapnet.core.learning.onnx_file import open_session
from trapnet.core.runtime.batches import DetectionBatch, FrameBatch
from trapnet.core.runtime.stages import Lineup, classify, compute_features
from trapnet.core.store.columns import blobs, copy_rows
from trapnet.core.wingbeat.features import extract
from trapnet.core.wingbeat.model import Model
from trapnet.core.wingbeat.spectrum import SEGMENT, SEGMENTS, transform
from trapnet.v1.ingest_pb2 import UploadStreamRequest

_FRAMES, _ROUNDS = 1_000, 100


def measure(bench, model):
    """Microseconds of CPU, by program."""
    wire = backlog(bench.rng, ["trap"], _FRAMES, JUNE)
    frames = accepted([item for data in wire for item in UploadStreamRequest.FromString(data).upload.items])
    (features,) = compute_features(frames)
    (detections,) = classify(features, Lineup({"": 1}, {}, {1: Model(model.onnx)}))
    messages = [batch.encode() for batch in (frames, features, detections)]
    segments = np.zeros((32, SEGMENTS, SEGMENT), np.float32)
    session, found = open_session(model.onnx), extract(frames.waveforms)
    feeds = {each.name: found[each.name] for each in session.get_inputs()}

    def gateway():
        for data in wire:
            for item in UploadStreamRequest.FromString(data).upload.items:
                hashlib.sha256(item.recording.pcm16).digest()

    def writer():
        for kind, data in ((FrameBatch, messages[0]), (DetectionBatch, messages[2])):
            crc32c(data)
            kind.decode(data)

    def kafka():
        log.writelines(messages)
        os.fdatasync(log.fileno())

    with (bench.folder / "floor").open("wb") as log:
        return {
            "gateway": _spent_us(gateway),
            "features": _spent_us(lambda: [transform(segments) for _ in range(_FRAMES // len(segments))]),
            "classifier": _spent_us(lambda: session.run(None, feeds)),
            "writer": _spent_us(writer),
            "Kafka": _spent_us(kafka),
            "PostgreSQL": _copying_us(bench, frames),
        }


def _copying_us(bench, frames):
    samples = blobs(frames.waveforms.data.reshape(_FRAMES, -1))
    with scratch_database(bench.database_url) as url, psycopg.connect(url, autocommit=True) as connection:
        connection.execute(
            "CREATE TABLE floor (samples bytea STORAGE EXTERNAL) WITH (toast_tuple_target = 8160)"
        )
        backend = Path(f"/proc/{connection.info.backend_pid}/schedstat")
        return _spent_us(
            lambda: copy_rows(connection, "floor", {"samples": samples}),
            clock=lambda: int(backend.read_text().split()[0]) / 1e9,
        )


def _spent_us(work, clock=time.thread_time):
    began = clock()
    for _ in range(_ROUNDS):
        work()
    return (clock() - began) * 1e6 / (_ROUNDS * _FRAMES)
