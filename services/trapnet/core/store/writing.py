"""The last stage: puts batches of any stored topic in the database."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trapnet.core.errors import Unavailable
from trapnet.core.runtime import metrics
from trapnet.core.runtime.batches import (
    Batch,
    DeadLetterBatch,
    DetectionBatch,
    FrameBatch,
    IdentificationBatch,
    RecordBatch,
    TelemetryBatch,
    joined,
)
from trapnet.core.runtime.dead_letters import FloodGuard, Sieve
from trapnet.core.store import dead_letters, flights, telemetry, wings
from trapnet.core.store.database import Connection, Database

STAGE = "writer"

_RECORD_STORES: dict[type[Batch], Callable[[Connection, Sequence[Any]], None]] = {
    TelemetryBatch: telemetry.add,
    IdentificationBatch: wings.add_answers,
    DeadLetterBatch: dead_letters.add,
}

_BAND_HZ = 100
_BANDS = 20


class Writer:
    def __init__(self, database: Database, dead_letter_limit: int) -> None:
        self._database = database
        self._guard = FloodGuard(dead_letter_limit)

    def write(self, batches: Sequence[Batch], sieve: Sieve) -> None:
        """When this returns, each item is committed, as itself or as a dead letter.

        After Unavailable or Flood, some may be; writing them again is harmless.
        """
        batches = joined(batches)
        with metrics.STAGE_SECONDS.labels(STAGE).time():
            try:
                self._commit(*batches)
                sieve.passed += sum(map(len, batches))
            except (Unavailable, MemoryError):
                raise
            except Exception:
                for batch in batches:
                    sieve.apply(self._commit, batch)
        self._guard.check(sieve)
        if len(sieve.letters):
            self._commit(sieve.letters)

    def _commit(self, *batches: Batch) -> list[None]:
        frames = [batch for batch in batches if isinstance(batch, FrameBatch)]
        detections = [batch for batch in batches if isinstance(batch, DetectionBatch)]
        with self._database.transaction() as connection:
            if frames or detections:
                flights.add(connection, frames, detections)
            for kind, add in _RECORD_STORES.items():
                for batch in batches:
                    if isinstance(batch, RecordBatch) and type(batch) is kind:
                        add(connection, batch.records)
        for batch in detections:
            _measure(batch)
        return []


def _measure(batch: DetectionBatch) -> None:
    metrics.END_TO_END_SECONDS.observe(time.time() - batch.flights["received_us"].min() / 1e6)
    answers = next(iter(batch.answers.values()))
    for label, count in zip(answers.labels, np.bincount(answers.label).tolist(), strict=False):
        metrics.ANSWERS.labels(label.rank.value).inc(count)
    f0_hz = batch.measures.get("f0_hz", np.empty(0))
    bands = np.bincount((f0_hz[np.isfinite(f0_hz)].clip(0, _BANDS * _BAND_HZ) // _BAND_HZ).astype(int))
    for band in np.flatnonzero(bands).tolist():
        metrics.FUNDAMENTALS.labels(band * _BAND_HZ).inc(bands[band])
