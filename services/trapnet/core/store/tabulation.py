"""Gathers sampling units into the rows of an answer."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from trapnet.core.errors import BadInput
from trapnet.core.store import samples
from trapnet.core.store.database import Connection
from trapnet.core.store.samples import Question, Units
from trapnet.core.surveillance import estimates
from trapnet.core.surveillance.estimates import Interval, Numbers
from trapnet.core.surveillance.periods import Periods, day_number
from trapnet.core.surveillance.taxonomy import Target
from trapnet.v1 import surveillance_pb2 as pb

MAX_ROWS = 100_000
#: The kinds of series that count insects.
COUNTS = ("count", "catch", "counter")


class Table:
    """Units gathered into rows: one for each series and period that has any sign of life."""

    def __init__(self, question: Question, found: list[Units], per: str) -> None:
        self._found = found
        spots = [spot for each in found for spot in each.places]
        pooled = "+".join(sorted({spot.method for spot in spots})) if question.methods else ""
        keys = [(spot.simulated, pooled or spot.method, getattr(spot, per) if per else "") for spot in spots]
        #: Whether simulated, the method, and the group.
        self.series = sorted(set(keys))
        number = {key: index for index, key in enumerate(self.series)}
        offsets = np.cumsum([0, *(len(each.places) for each in found)])
        self.place = np.concatenate(
            [each.place + offset for each, offset in zip(found, offsets, strict=False)]
        )
        self.places = spots
        start = np.concatenate([each.start for each in found])
        # Numbering by a table of days, since sorting every unit would take most of the query's time.
        present = np.bincount(since := start - start.min()) > 0
        starts = np.flatnonzero(present) + start.min()
        cell = (
            np.array([number[key] for key in keys])[self.place] * len(starts) + (present.cumsum() - 1)[since]
        )
        if len(self.series) * len(starts) > samples.MAX_TRAP_DAYS:
            raise too_many_rows()
        alive = self["nights"] > 0
        for name in ("glimpsed", "uncovered", "provisional"):
            if self.has(name):
                alive |= self[name] > 0
        kept = np.bincount(cell[alive], minlength=len(self.series) * len(starts)) > 0
        self.size = int(kept.sum())
        if self.size > MAX_ROWS:
            raise too_many_rows()
        #: Each unit's row. Those of no row hold only zeros, so it does not matter where they are added.
        self.row = (kept.cumsum() - 1).clip(0)[cell]
        self.row_series, period = np.divmod(np.flatnonzero(kept), len(starts))
        self.row_start = starts[period]

    def has(self, name: Any) -> bool:
        return any(name in each.columns for each in self._found)

    def names(self, kind: str) -> list[Any]:
        """The tallies whose names are tuples that start with `kind`."""
        return sorted(
            {n for each in self._found for n in each.columns if isinstance(n, tuple) and n[0] == kind}
        )

    def __getitem__(self, name: Any) -> Numbers:
        parts = [each[name] for each in self._found]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def sum(self, name: Any) -> Numbers:
        return estimates.sums(self.row, self[name], self.size) if self.has(name) else np.zeros(self.size)

    def heads(self, question: Question, periods: Periods) -> Iterator[dict[str, Any]]:
        """The fields that say what each row is."""
        first = (
            np.maximum(self.row_start, day_number(question.first)) if periods.by == "all" else self.row_start
        )
        last = periods.end(self.row_start)
        last = np.minimum(last, day_number(question.last)) if periods.by == "all" else last
        years, numbers = (part * (periods.by != "all") for part in periods.label(self.row_start))
        texts = (days.astype("M8[D]").astype(str).tolist() for days in (first, last))
        for series, year, number, since, until in zip(
            self.row_series.tolist(), years.tolist(), numbers.tolist(), *texts, strict=True
        ):
            simulated, method, group = self.series[series]
            period = pb.Period(year=year, number=number, first_day=since, last_day=until)
            yield {"period": period, "group": group, "method": method, "simulated": simulated}


def table(
    connection: Connection,
    question: Question,
    periods: Periods,
    per: str,
    tallies: samples.Tallies,
    *,
    daily: bool = False,
) -> Table | None:
    found = list(
        samples.units(connection, question, periods, tallies, daily=daily or per in ("site", "trap"))
    )
    made = Table(question, found, per) if found else None
    return made if made and made.size else None


def counting(target: Target) -> samples.Tallies:
    return lambda series: ["count"] * (series.kind in COUNTS and target.has(series.taxon, series.sex))


def estimates_of(interval: Interval) -> list[pb.Estimate | None]:
    return [
        pb.Estimate(value=value, low=low, high=high if high < np.inf else None) if value == value else None
        for value, low, high in zip(*(part.tolist() for part in interval), strict=True)
    ]


def too_many_rows() -> BadInput:
    return BadInput(f"that would be over {MAX_ROWS:,} rows; ask for a shorter span or a longer period")
