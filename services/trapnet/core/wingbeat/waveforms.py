"""A batch of recordings, packed exactly as they were sent."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

MIN_RATE_HZ = 4_000
MAX_RATE_HZ = 250_000

#: Sample types by their width in bytes. Full scale is ±32,768 for the first and ±1 for the second.
SAMPLE_TYPES: dict[int, np.dtype[Any]] = {2: np.dtype("<i2"), 4: np.dtype("<f4")}

Samples = NDArray[np.int16] | NDArray[np.float32]


@dataclass(frozen=True)
class Waveforms:
    """Mono recordings of any lengths and rates, end to end in one buffer."""

    data: NDArray[np.uint8]
    sample_count: NDArray[np.int32]
    sample_rate_hz: NDArray[np.int32]
    sample_bytes: NDArray[np.uint8]

    @classmethod
    def of(cls, recordings: Sequence[Samples], sample_rate_hz: int | Sequence[int]) -> Self:
        """Pack one-dimensional int16 or float32 arrays, or the rows of a two-dimensional one."""
        return cls(
            np.frombuffer(b"".join(samples.tobytes() for samples in recordings), np.uint8),
            np.array([len(samples) for samples in recordings], np.int32),
            np.full(len(recordings), sample_rate_hz, np.int32),
            np.array([samples.itemsize for samples in recordings], np.uint8),
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The recordings of several batches, in order."""
        return cls(
            *(np.concatenate(column) for column in zip(*(vars(p).values() for p in parts), strict=True))
        )

    def __len__(self) -> int:
        return len(self.sample_count)

    @property
    def sizes(self) -> NDArray[np.int64]:
        """Bytes in each recording."""
        return self.sample_count.astype(np.int64) * self.sample_bytes

    def take(self, rows: NDArray[np.intp]) -> Self:
        """The recordings at `rows`, in that order."""
        sizes = self.sizes
        if len(rows) and (np.diff(rows) == 1).all():
            data = self.data[sizes[: rows[0]].sum() : sizes[: rows[-1] + 1].sum()]
        elif len(sizes) and sizes[0] and (sizes == sizes[0]).all():
            data = self.data.reshape(len(sizes), -1)[rows].ravel()
        else:
            spans = zip((np.cumsum(sizes) - sizes)[rows].tolist(), sizes[rows].tolist(), strict=True)
            data = np.concatenate([self.data[:0], *(self.data[at : at + size] for at, size in spans)])
        return type(self)(data, self.sample_count[rows], self.sample_rate_hz[rows], self.sample_bytes[rows])

    def blocks(self) -> Iterator[tuple[NDArray[np.intp], Samples, int]]:
        """Yield `(rows, samples, sample_rate_hz)` for each set of recordings of one length, rate and type.

        `samples` has the shape `(len(rows), sample_count)`. A uniform batch is one block and is not copied.
        """
        if not len(self):
            return
        kinds = self.sample_count.astype(np.int64) << 28 | self.sample_rate_hz << 3 | self.sample_bytes
        if (kinds == kinds[0]).all():
            grouped, groups = self, [np.arange(len(self))]
        else:
            order = np.argsort(kinds, kind="stable")
            grouped, groups = self.take(order), np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1)
        start = 0
        for rows in groups:
            count, width = int(self.sample_count[rows[0]]), int(self.sample_bytes[rows[0]])
            stop = start + len(rows) * count * width
            samples = grouped.data[start:stop].view(SAMPLE_TYPES[width]).reshape(len(rows), count)
            yield rows, samples, int(self.sample_rate_hz[rows[0]])
            start = stop
