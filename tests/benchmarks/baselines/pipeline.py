"""Two processes, no Kafka: SciPy, librosa and scikit-learn, and one INSERT for each frame."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import psycopg
from threadpoolctl import threadpool_limits

from tests.benchmarks.processes import peak_mb
from tests.platforms import scratch_database

PROCESSES = 2


class Baseline(NamedTuple):
    frames_per_s: float
    peak_mb: float


@contextmanager
def running(model, server_url):
    """Gives a function that times it on some frames. Each INSERT stores the waveform and commits."""
    context = multiprocessing.get_context("spawn")
    with (
        scratch_database(server_url) as url,
        context.Manager() as manager,
        ProcessPoolExecutor(PROCESSES, context) as pool,
    ):
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(
                "CREATE TABLE plain (id bigserial PRIMARY KEY, at timestamptz DEFAULT now(),"
                " genus text, sex text, f0_hz real, samples bytea STORAGE EXTERNAL)"
            )
        start = manager.Barrier(PROCESSES)

        def measure(frames, rate_hz):
            # What was written before would otherwise go to the disk on its time.
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute("CHECKPOINT")
            jobs = [
                pool.submit(_work, model, frames[n::PROCESSES], rate_hz, url, start) for n in range(PROCESSES)
            ]
            return Baseline(*map(sum, zip(*(job.result() for job in jobs), strict=True)))

        yield measure


def around(baseline, work):
    """The work's result, and the faster of the baseline's just before and after it. The machine's speed drifts."""
    before, result, after = baseline(), work(), baseline()
    return result, max(before, after)


def _work(model, frames, rate_hz, database_url, start):
    """Start-up and a warm-up are not timed."""
    with threadpool_limits(1), psycopg.connect(database_url, autocommit=True) as connection:
        for samples in frames[:20]:
            model.classify(samples, rate_hz)
        start.wait()
        began = time.perf_counter()
        for samples in frames:
            row = (*model.classify(samples, rate_hz), samples.tobytes())
            connection.execute("INSERT INTO plain (genus, sex, f0_hz, samples) VALUES (%s, %s, %s, %b)", row)
        return len(frames) / (time.perf_counter() - began), peak_mb(os.getpid())
