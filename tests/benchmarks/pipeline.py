"""Backlogs from the gateway to committed rows, in both ways to run, and reclassifying them."""

import time
from datetime import timedelta

import psycopg

from tests.benchmarks import floors, paper_model
from tests.benchmarks.backlogs import TRAPS, WAYS, activate, backlog, drain, real_recordings, running, stored
from tests.benchmarks.baselines import pipeline as plain
from tests.benchmarks.processes import usage
from tests.benchmarks.results import budget, cost, growth, rate
from tests.platforms import JUNE
from trapnet.core.wingbeat.frame import RATE_HZ
from trapnet.core.wingbeat.simulator import simulate_flights
from trapnet.v1.models_pb2 import ReclassifyRequest

#: For each input: its frames, its first day, and the days that it is spread over. The first is also the warm-up.
_INPUTS = {
    "five years": (100_000, JUNE - timedelta(1_900), 1_826),
    "small": (40_000, JUNE - timedelta(20), None),
    "large": (400_000, JUNE, None),
    "real recordings": (20_000, JUNE + timedelta(20), None),
}
_SERVICES = ("gateway", "features", "classifier", "writer")
_SERVICE_MB = 300


def run(bench):
    model, other = paper_model.train(bench.rng), paper_model.train(bench.rng)
    frames = simulate_flights(20_000, bench.rng).samples
    baselines = dict.fromkeys(_INPUTS, plain.measure(model, frames, RATE_HZ, bench.database_url))
    if bench.real:
        samples, rate_hz = real_recordings(bench)
        baselines["real recordings"] = plain.measure(model, samples * 20, rate_hz, bench.database_url)
    else:
        del baselines["real recordings"]
    floor_us = floors.measure(bench, model)
    for way in WAYS:
        with running(bench, way) as platform:
            activate(platform, model.onnx, "paper")
            yield from _pipeline(bench, platform, way, baselines, floor_us)
            activate(platform, other.onnx, "another")
            with psycopg.connect(platform.database_url, autocommit=True) as connection:
                # History has long been vacuumed by the time that a new model reruns it.
                connection.execute("VACUUM ANALYZE")
                connection.execute("CHECKPOINT")
            yield from _reclassify(platform, way, baselines)


def _pipeline(bench, platform, way, baselines, floor_us):
    traps = [platform.new_trap() for _ in range(TRAPS)]
    times = {}
    for title, baseline in baselines.items():
        frames, start, days = _INPUTS[title]
        recordings = real_recordings(bench) if title == "real recordings" else None
        requests = backlog(bench.rng, traps, frames, start, days=days, recordings=recordings)
        before, _ = usage()
        times[title] = drain(platform, requests)
        after, peaks = usage()
        yield rate(_name("pipeline", way, title), frames / times[title], baseline.frames_per_s)
        if title == "large":
            for program in floor_us if way == "streaming" else ("standalone", "PostgreSQL"):
                spent_us = (after[program] - before[program]) * 1e6 / frames
                floor = floor_us.get(program) or sum(floor_us[name] for name in _SERVICES[:3])
                yield cost(
                    f"pipeline, {way}: CPU of {program} (against its floor)", "µs/frame", spent_us, floor
                )
    assert stored(platform) == sum(_INPUTS[title][0] for title in times)
    yield growth(_name("pipeline", way), times["small"], times["large"])
    if way == "streaming":
        for service in _SERVICES:
            yield budget(f"pipeline: memory of {service}", "MB", peaks[service], _SERVICE_MB)
    else:
        yield cost("pipeline, standalone: memory", "MB", peaks[way], baselines["large"].peak_mb)


def _reclassify(platform, way, baselines):
    times = {}
    for title, baseline in baselines.items():
        frames, start, days = _INPUTS[title]
        span = {"since": start.isoformat(), "until": (start + timedelta(days or 10)).isoformat()}
        began = time.perf_counter()
        *_, last = platform.query.model_api.Reclassify(ReclassifyRequest(filter=span))
        times[title] = time.perf_counter() - began
        assert last.done == frames
        yield rate(_name("reclassify", way, title), frames / times[title], baseline.frames_per_s)
    yield growth(_name("reclassify", way), times["small"], times["large"])
    if way == "streaming":
        yield cost("reclassify: memory", "MB", usage()[1]["query"], baselines["large"].peak_mb)


def _name(*parts):
    """The headline figures are those for streaming and the large input."""
    return ", ".join(part for part in parts if part not in ("streaming", "large"))
