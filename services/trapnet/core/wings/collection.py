"""A reference collection: labelled photos, cut out one by one, with what had to be left out and why."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from trapnet.core.errors import BadInput
from trapnet.core.surveillance.manifest import Entry
from trapnet.core.surveillance.taxa import UNKNOWN
from trapnet.core.wings.photo import read_photo
from trapnet.core.wings.prepare import Wing, cut_out

T = TypeVar("T")
U = TypeVar("U")

#: Given a description and a number of steps, yields a function to call as steps are done.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]

#: Each thread may hold a whole decoded photo.
_MAX_THREADS = 4


def no_progress(_description: str, _total: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda _steps: None)


@dataclass(frozen=True)
class Collection(Generic[T]):
    """`items` holds what was kept of each entry's wing. `skipped` pairs a path with its reason."""

    entries: list[Entry]
    items: list[T]
    skipped: list[tuple[str, str]]

    @property
    def taxa(self) -> NDArray[Any]:
        return np.array([entry.taxon for entry in self.entries])

    @property
    def groups(self) -> NDArray[Any]:
        return np.array([entry.group for entry in self.entries])

    @property
    def devices(self) -> NDArray[Any]:
        return np.array([entry.device for entry in self.entries])

    @property
    def simulated(self) -> bool:
        return any(entry.extra.get("simulated", "").lower() in ("true", "yes", "1") for entry in self.entries)


def load_collection(
    entries: Sequence[Entry], keep: Callable[[Wing], T], progress: Progress = no_progress
) -> Collection[T]:
    """Cut out each labelled photo and `keep` what is needed of it. A bad photo costs only itself."""
    labelled = [entry for entry in entries if entry.taxon not in ("", UNKNOWN)]
    if not labelled:
        raise BadInput(
            "no photo has a taxon; give a manifest with a taxon column, or a folder for each taxon"
        )
    missing = [entry.path for entry in labelled if not entry.path.exists()]
    if len(missing) > len(labelled) / 2:
        raise BadInput(
            f"{len(missing):,} of the {len(labelled):,} photos are missing, such as {missing[0]}; "
            "a manifest's paths start from the folder that it lies in"
        )

    def load(entry: Entry) -> tuple[bytes, T] | BadInput:
        try:
            photo = read_photo(entry.path)
            return hashlib.sha256(photo).digest(), keep(cut_out(photo))
        except BadInput as error:
            return error.with_traceback(None)

    skipped = [(str(entry.path), "it has no taxon") for entry in entries if entry.taxon in ("", UNKNOWN)]
    kept: dict[bytes, tuple[Entry, T]] = {}
    with progress("Preparing photos", len(labelled)) as advance:
        for entry, result in zip(labelled, in_parallel(load, labelled), strict=True):
            if isinstance(result, BadInput):
                skipped.append((str(entry.path), str(result)))
            elif result[0] in kept:
                # A copy on each side of a split would flatter the scores.
                skipped.append((str(entry.path), f"it is a copy of {kept[result[0]][0].path}"))
            else:
                kept[result[0]] = entry, result[1]
            advance(1)
    if not kept:
        raise BadInput(f"none of the photos can be used. {skipped[-1][0]}: {skipped[-1][1]}")
    return Collection([entry for entry, _ in kept.values()], [item for _, item in kept.values()], skipped)


def in_parallel(work: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """Like `map`, on threads, and never more than a few results ahead of the reader."""
    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    pending: deque[Future[U]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
