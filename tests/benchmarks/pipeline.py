"""Frames from the gateway to committed rows, in both ways to run, and reclassifying them."""

import time
from contextlib import closing
from datetime import timedelta

import psycopg
from kafka import KafkaAdminClient

from tests.benchmarks import baseline, live, paper_model
from tests.benchmarks.usage import cost_per_frame
from tests.platforms import JUNE, Standalone, Streaming, scratch_database
from trapnet.client.recordings import recording_item
from trapnet.core.runtime import lag
from trapnet.core.runtime.kafka import client_options
from trapnet.core.runtime.settings import Settings
from trapnet.core.wingbeat.frame import RATE_HZ
from trapnet.core.wingbeat.simulator import simulate_flights
from trapnet.v1.ingest_pb2 import UploadStreamRequest
from trapnet.v1.models_pb2 import ActivateModelRequest, ReclassifyRequest

TRAPS = 500
#: Each trap returns from an outage with this many frames a request, spread over a day.
FRAMES_PER_REQUEST = 100


def run(rng, servers, *, frames=150_000, ways=("streaming", "standalone")):
    model = paper_model.train(rng)
    with scratch_database(servers.database_url) as url:
        plain = baseline.frames_per_second(model, simulate_flights(frames // 25, rng).samples, url)
    for way in ways:
        with scratch_database(servers.database_url) as url:
            folder = servers.folder / f"pipeline-{way}"
            platform = (
                Streaming(folder, servers.kafka, url, topic_partitions=6)
                if way == "streaming"
                else Standalone(folder)
            )
            with closing(platform.start()):
                suffix = "" if way == "streaming" else "_standalone"
                for name, rate in _measure(platform, model, rng, frames):
                    yield {
                        "name": name + suffix,
                        "unit": "frames/s",
                        "ours": rate,
                        "baseline": plain,
                        "ratio": rate / plain,
                    }


def backlog(rng, traps, frames, start):
    samples = simulate_flights(frames, rng).samples
    seconds = rng.uniform(0, 86_400, frames).reshape(-1, FRAMES_PER_REQUEST)
    for index, offsets in enumerate(seconds):
        day = start + timedelta(days=index // len(traps))
        rows = samples[index * FRAMES_PER_REQUEST :]
        items = [
            recording_item(row, RATE_HZ, day + timedelta(seconds=offset), temperature_c=25)
            for row, offset in zip(rows, sorted(offsets), strict=False)
        ]
        yield UploadStreamRequest(upload={"trap": traps[index % len(traps)], "items": items})


def activate(platform, data, name):
    platform.query.register_model(data, name=name)
    platform.query.model_api.ActivateModel(ActivateModelRequest(name=name))
    time.sleep(2)


def _measure(platform, model, rng, frames):
    traps = [platform.new_trap() for _ in range(TRAPS)]
    activate(platform, model.onnx, "paper")
    warm_up = frames // 10
    _drain(platform, list(backlog(rng, traps, warm_up, JUNE - timedelta(days=1))), warm_up)
    requests = list(backlog(rng, traps, frames, JUNE))
    with cost_per_frame("pipeline", frames):
        yield "pipeline", frames / _drain(platform, requests, warm_up + frames)
    activate(platform, paper_model.train(rng, 1_000).onnx, "another")
    with cost_per_frame("reclassify", warm_up + frames):
        began = time.perf_counter()
        *_, last = platform.query.model_api.Reclassify(ReclassifyRequest())
        assert last.done == warm_up + frames
        yield "reclassify", last.done / (time.perf_counter() - began)
    live.latency(platform, traps, rng)
    yield from live.call_rates(platform, traps, rng)


def _drain(platform, requests, total):
    """Seconds until the database holds `total` answers and waveforms."""
    began = time.perf_counter()
    for response in platform.gateway.ingest_api.UploadStream(iter(requests)):
        assert response.results[0].accepted
    if isinstance(platform, Standalone):
        return time.perf_counter() - began
    with psycopg.connect(platform.database_url, autocommit=True) as connection:
        while (
            connection.execute("SELECT coalesce(sum(cardinality(digest)), 0) FROM arrivals").fetchone()[0]
            < total
        ):
            time.sleep(0.1)
    settings = Settings.read(**platform.settings)
    with closing(KafkaAdminClient(**client_options(settings))) as admin:
        while lag.unread(admin, settings, "writer"):
            time.sleep(0.1)
    return time.perf_counter() - began
