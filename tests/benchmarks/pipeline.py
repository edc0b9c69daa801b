"""Backlogs from the gateway to committed rows, in both ways to run, and reclassifying them."""

from datetime import timedelta
from functools import partial

import psycopg

from tests.benchmarks import floors, paper_model
from tests.benchmarks.backlogs import TRAPS, WAYS, activate, backlog, drain, real_recordings, running, stored
from tests.benchmarks.baselines import pipeline as plain
from tests.benchmarks.processes import usage
from tests.benchmarks.results import budget, cost, growth, rate, seconds
from tests.platforms import JUNE
from trapnet.core.wingbeat.frame import RATE_HZ
from trapnet.core.wingbeat.simulator import simulate_flights
from trapnet.v1.models_pb2 import ReclassifyRequest

_REAL = "real recordings"
#: For each input: its frames, its first day, and the days that it is spread over. The first is also the warm-up.
_INPUTS = {
    "five years": (300_000, JUNE - timedelta(1_900), 1_826),
    "small": (40_000, JUNE - timedelta(20), None),
    "large": (400_000, JUNE, None),
    _REAL: (20_000, JUNE + timedelta(20), None),
}
_SERVICES = ("gateway", "features", "classifier", "writer")
_SERVICE_MB = 300


def run(bench):
    model, other = paper_model.train(bench.rng), paper_model.train(bench.rng)
    samples = dict.fromkeys(_INPUTS, (simulate_flights(8_000, bench.rng).samples, RATE_HZ))
    del samples[_REAL]
    if bench.real:
        recordings, rate_hz = real_recordings(bench)
        samples[_REAL] = (recordings * 20, rate_hz)
    floor_us = floors.measure(bench, model)
    with plain.running(model, bench.database_url) as script:
        for way in WAYS:
            with running(bench, way) as platform:
                baselines = {title: partial(script, *each) for title, each in samples.items()}
                activate(platform, model.onnx, "paper")
                yield from _pipeline(bench, platform, way, baselines, floor_us)
                activate(platform, other.onnx, "another")
                yield from _reclassify(platform, way, baselines)


def _pipeline(bench, platform, way, baselines, floor_us):
    traps = [platform.new_trap() for _ in range(TRAPS)]

    def timed_drain(requests):
        before, _ = usage()
        return drain(platform, requests), usage()[0] - before

    times = {}
    for title, baseline in baselines.items():
        frames, start, days = _INPUTS[title]
        recordings = real_recordings(bench) if title == _REAL else None
        requests = backlog(bench.rng, traps, frames, start, days=days, recordings=recordings)
        # This settles the rollups of the input before, which the alerts service would do at some moment in this one.
        platform.query.methods()
        (times[title], spent_s), script = plain.around(baseline, partial(timed_drain, requests))
        yield rate(_name("pipeline", way, title), frames / times[title], script.frames_per_s)
        if title == "large":
            for program in floor_us if way == "streaming" else ("standalone", "PostgreSQL"):
                name = f"pipeline, {way}: CPU of {program} (against its floor)"
                floor = floor_us.get(program) or sum(floor_us[each] for each in _SERVICES[:3])
                yield cost(name, "µs/frame", spent_s[program] * 1e6 / frames, floor)
            if way == "streaming":
                yield cost(
                    "pipeline: database (against the samples alone)", "B/frame", _bytes_each(platform), 2_048
                )
    assert stored(platform) == sum(_INPUTS[title][0] for title in times)
    yield growth(_name("pipeline", way), times["small"], times["large"])
    _, peaks = usage()
    if way == "streaming":
        for service in _SERVICES:
            yield budget(f"pipeline: memory of {service}", "MB", peaks[service], _SERVICE_MB)
    else:
        yield cost("pipeline, standalone: memory", "MB", peaks[way], script.peak_mb)


def _reclassify(platform, way, baselines):
    with psycopg.connect(platform.database_url, autocommit=True) as connection:
        # History has long been vacuumed by the time that a new model reruns it.
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")

    def reclassify(frames, start, days):
        span = {"since": start.isoformat(), "until": (start + timedelta(days or 10)).isoformat()}
        *_, last = platform.query.model_api.Reclassify(ReclassifyRequest(filter=span))
        assert last.done == frames

    times = {}
    for title, baseline in baselines.items():
        times[title], script = plain.around(baseline, partial(seconds, partial(reclassify, *_INPUTS[title])))
        yield rate(_name("reclassify", way, title), _INPUTS[title][0] / times[title], script.frames_per_s)
    yield growth(_name("reclassify", way), times["small"], times["large"])
    if way == "streaming":
        yield cost("reclassify: memory", "MB", usage()[1]["query"], script.peak_mb)


def _bytes_each(platform):
    with psycopg.connect(platform.database_url) as connection:
        query = "SELECT pg_database_size(current_database())::float8 / count(*) FROM flights"
        return connection.execute(query).fetchone()[0]


def _name(*parts):
    """The headline figures are those for streaming and the large input."""
    return ", ".join(part for part in parts if part not in ("streaming", "large"))
