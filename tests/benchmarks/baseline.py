"""The pipeline's baseline: two processes, no Kafka, SciPy + librosa + scikit-learn and one INSERT per frame."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import psycopg
from threadpoolctl import threadpool_limits

PROCESSES = 2


def frames_per_second(model, frames, database_url):
    """Start-up and a warm-up are not timed. Each INSERT stores the waveform and commits."""
    with psycopg.connect(database_url, autocommit=True) as connection:
        connection.execute(
            "CREATE TABLE plain (id bigserial PRIMARY KEY, at timestamptz DEFAULT now(),"
            " genus text, sex text, f0_hz real, samples bytea STORAGE EXTERNAL)"
        )
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(PROCESSES, context) as pool:
        start = manager.Barrier(PROCESSES)
        jobs = [
            pool.submit(_work, model, part, database_url, start) for part in np.array_split(frames, PROCESSES)
        ]
        return sum(job.result() for job in jobs)


def _work(model, frames, database_url, start):
    with threadpool_limits(1), psycopg.connect(database_url, autocommit=True) as connection:
        for samples in frames[:20]:
            model.classify_frame(samples)
        start.wait()
        began = time.perf_counter()
        for samples in frames:
            row = (*model.classify_frame(samples), samples.tobytes())
            connection.execute("INSERT INTO plain (genus, sex, f0_hz, samples) VALUES (%s, %s, %s, %b)", row)
        return len(frames) / (time.perf_counter() - began)
