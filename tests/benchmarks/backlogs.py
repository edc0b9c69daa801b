"""Running platforms, and backlogs to send them."""

import time
from contextlib import closing, contextmanager
from datetime import timedelta

import psycopg
import soundfile
from kafka import KafkaAdminClient

from tests.platforms import Standalone, Streaming, scratch_database, unique
from trapnet.client.channel import KeyedChannel
from trapnet.client.recordings import recording_item
from trapnet.core.runtime import lag
from trapnet.core.runtime.kafka import client_options
from trapnet.core.runtime.settings import Settings
from trapnet.core.wingbeat.frame import RATE_HZ
from trapnet.core.wingbeat.simulator import simulate_flights
from trapnet.v1.ingest_pb2 import UploadStreamRequest
from trapnet.v1.models_pb2 import ActivateModelRequest

WAYS = ("streaming", "standalone")
TRAPS = 500
#: Each request holds this many frames of one trap, spread over a day.
FRAMES_PER_REQUEST = 100


@contextmanager
def running(bench, way, only=None):
    folder = bench.folder / unique(way)
    if way == "standalone":
        with closing(Standalone(folder).start()) as platform:
            yield platform
        return
    bench.kafka.start()
    with (
        closing(bench.kafka),
        scratch_database(bench.database_url) as url,
        closing(Streaming(folder, bench.kafka.address, url, topic_partitions=6).start(only)) as platform,
    ):
        yield platform


def activate(platform, data, name):
    platform.query.register_model(data, name=name)
    platform.query.model_api.ActivateModel(ActivateModelRequest(name=name))
    time.sleep(2)


def real_recordings(bench):
    """The samples of each, and their rate."""
    files = [soundfile.read(path, dtype="int16") for path in sorted(bench.real.glob("wingbeats/**/*.wav"))]
    return [samples for samples, _ in files], files[0][1]


def backlog(rng, traps, frames, start, *, days=None, recordings=None):
    """Encoded requests for distinct simulated frames, or for `recordings` over and over at other times.

    The traps take turns, a day at a time, or else the requests are spread evenly over `days`.
    """
    count = frames // FRAMES_PER_REQUEST
    requests = []
    for index in range(count):
        samples, rate_hz = recordings or (simulate_flights(FRAMES_PER_REQUEST, rng).samples, RATE_HZ)
        day = start + timedelta(index * days // count if days else index // len(traps))
        items = [
            recording_item(
                samples[(index * FRAMES_PER_REQUEST + row) % len(samples)],
                rate_hz,
                day + timedelta(seconds=offset_s),
                temperature_c=25,
            )
            for row, offset_s in enumerate(sorted(rng.uniform(0, 86_400, FRAMES_PER_REQUEST)))
        ]
        upload = {"trap": traps[index % len(traps)], "items": items}
        requests.append(UploadStreamRequest(upload=upload).SerializeToString())
    return requests


def drain(platform, requests):
    """Send by one stream. Returns the seconds until every answer and waveform is committed."""
    # Real senders have machines of their own, so this one spends as little as it can.
    channel = KeyedChannel(platform.address("gateway", "grpc"), platform.key)
    upload = channel.stream_stream("/trapnet.v1.IngestService/UploadStream")
    with closing(channel), psycopg.connect(platform.database_url, autocommit=True) as connection:

        def answered():
            # Counting rows would slow what it measures.
            return connection.execute(
                "SELECT coalesce(sum(cardinality(digest)), 0) FROM arrivals"
            ).fetchone()[0]

        due, began = answered(), time.perf_counter()
        due += FRAMES_PER_REQUEST * sum(1 for _ in upload(iter(requests)))
        while answered() < due:
            assert time.perf_counter() - began < 900
            time.sleep(0.1)
    if isinstance(platform, Streaming):
        settings = Settings.read(**platform.settings)
        with closing(KafkaAdminClient(**client_options(settings))) as admin:
            while lag.unread(admin, settings, "writer"):
                time.sleep(0.1)
    return time.perf_counter() - began


def stored(platform):
    """The flights that have both an answer and a waveform."""
    with psycopg.connect(platform.database_url) as connection:
        counts = "SELECT least((SELECT count(*) FROM answers WHERE counts), (SELECT count(*) FROM waveforms))"
        return connection.execute(counts).fetchone()[0]
