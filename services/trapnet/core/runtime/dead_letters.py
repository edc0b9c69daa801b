"""Sets unreadable items aside, one by one, so that their batch-mates go on."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from trapnet.core.errors import TrapnetError, Unavailable
from trapnet.core.runtime import metrics
from trapnet.core.runtime.batches import B, Batch, DeadLetterBatch
from trapnet.core.runtime.logs import log
from trapnet.v1.topics_pb2 import DeadLetter

T = TypeVar("T")

_WINDOW_S = 60


class Flood(TrapnetError):
    """So much is unreadable that the fault is likely the stage's. Its input must stay where it is."""


class Sieve:
    """Collects one stage's dead letters during one round of work."""

    def __init__(self, stage: str) -> None:
        self.stage = stage
        self.passed = 0
        self.letters = DeadLetterBatch([])

    def decode(self, kind: type[B], messages: Iterable[bytes | None]) -> list[B]:
        batches = []
        for data in messages:
            try:
                batches.append(kind.decode(data or b""))
            except Exception as error:
                self._set_aside(kind, data or b"", error)
        return batches

    def apply(self, function: Callable[[B], Iterable[T]], batch: B) -> list[T]:
        """What `function` gives for every item that it can take. An outage is raised, never set aside."""
        try:
            results = list(function(batch))
        except (Unavailable, MemoryError):
            raise
        except Exception as error:
            if len(batch) == 1:
                self._set_aside(type(batch), batch.encode(), error)
                return []
        else:
            self.passed += len(batch)
            return results
        halves = np.array_split(np.arange(len(batch)), 2)
        return [result for rows in halves for result in self.apply(function, batch.take(rows))]

    def _set_aside(self, kind: type[Batch], payload: bytes, error: Exception) -> None:
        reason = str(error) if isinstance(error, TrapnetError) else f"{type(error).__name__}: {error}"
        letter = DeadLetter(stage=self.stage, topic=kind.topic, reason=reason[:1_000], payload=payload)
        self.letters.records.append(letter)  # type: ignore[attr-defined]


class FloodGuard:
    """Watches a stage's rounds. Call `check` before a round's output leaves."""

    def __init__(self, limit: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._limit = limit
        self._clock = clock
        self._rounds: deque[tuple[float, int, int]] = deque()
        self._lock = threading.Lock()

    def check(self, sieve: Sieve) -> None:
        now, letters = self._clock(), sieve.letters.records
        with self._lock:
            self._rounds.append((now, sieve.passed, len(letters)))
            while self._rounds[0][0] < now - _WINDOW_S:
                self._rounds.popleft()
            recent = list(self._rounds) if letters else []
        if letters:
            passed, dead = (sum(entry[column] for entry in recent) for column in (1, 2))
            if dead > max(self._limit, passed):
                metrics.STAGE_HALTED.labels(sieve.stage).set(1)
                raise Flood(
                    f"stopped after {dead} unreadable items in a minute, such as: {letters[-1].reason}; "
                    "mend the cause, or raise TRAPNET_DEAD_LETTER_LIMIT, and restart"
                )
            log.warning("dead letters", stage=sieve.stage, count=len(letters), reason=letters[0].reason)
        metrics.STAGE_ITEMS.labels(sieve.stage).inc(sieve.passed)
        metrics.DEAD_LETTERS.labels(sieve.stage).inc(len(letters))
