"""Days, weeks, biweeks and months, in the ISO or the MMWR calendar. Days are numbered from 1970-01-01."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trapnet.core.errors import BadInput

PERIODS = ("day", "week", "biweek", "month", "year", "all")
CALENDARS = ("iso", "mmwr")
EARLIEST, LATEST = date(1900, 1, 1), date(2200, 1, 1)

Days = NDArray[np.int64]

_EPOCH = date(1970, 1, 1)


def day_number(day: date) -> int:
    return (day - _EPOCH).days


def day_of(number: int) -> date:
    return _EPOCH + timedelta(int(number))


def read_day(text: str, what: str) -> date:
    """A date in a request."""
    try:
        if EARLIEST <= (day := date.fromisoformat(text)) <= LATEST:
            return day
    except ValueError:
        pass
    raise BadInput(f"{what}: {text[:40]!r} is not a date such as 2024-01-31")


def usual_calendar(zone_name: str) -> str:
    return "mmwr" if zone_name.startswith(("America/", "US/", "Canada/", "Pacific/Honolulu")) else "iso"


@dataclass(frozen=True)
class Periods:
    """
    >>> day = [day_number(date(2026, 1, 2))]
    >>> [int(part[0]) for calendar in CALENDARS for part in Periods("week", calendar).label(day)]
    [2026, 1, 2025, 53]
    """

    by: str
    calendar: str

    def __post_init__(self) -> None:
        if self.by not in PERIODS:
            raise BadInput(f"a period is {', '.join(PERIODS)}, not {self.by[:20]!r}")
        if self.calendar not in CALENDARS:
            raise BadInput(f"the calendar is iso or mmwr, not {self.calendar[:20]!r}")

    def label(self, days: ArrayLike) -> tuple[Days, Days]:
        """The year, and the period's number within it."""
        numbers = np.asarray(days, np.int64)
        weekly = self.by in ("week", "biweek")
        # In both calendars a week belongs to the year that holds its fourth day.
        dates = (self._week_start(numbers) + 3 if weekly else numbers).astype("M8[D]")
        years = dates.astype("M8[Y]")
        unit = "M" if self.by == "month" else "D"
        within = (dates.astype(f"M8[{unit}]") - years.astype(f"M8[{unit}]")).astype(np.int64)
        length = {"week": 7, "biweek": 14, "year": 366, "all": 366}.get(self.by, 1)
        return years.astype(np.int64) + 1970, within // length + 1

    def start(self, days: ArrayLike) -> Days:
        """The first day of each day's period."""
        numbers = np.asarray(days, np.int64)
        if self.by == "week":
            return self._week_start(numbers)
        if self.by == "biweek":
            return self._week_start(numbers) - 7 * (
                (Periods("week", self.calendar).label(numbers)[1] - 1) % 2
            )
        if self.by == "all":
            return np.full_like(numbers, day_number(EARLIEST))
        unit = {"day": "D", "month": "M", "year": "Y"}[self.by]
        return numbers.astype("M8[D]").astype(f"M8[{unit}]").astype("M8[D]").astype(np.int64)

    def end(self, starts: Days) -> Days:
        """The last day of the periods that begin on these days."""
        if self.by == "biweek":
            # A year's 53rd week is a biweek by itself.
            return np.where(self.start(starts + 7) == starts, starts + 13, starts + 6)
        if self.by == "all":
            return np.full_like(starts, day_number(LATEST))
        return self.start(starts + {"day": 1, "week": 7, "month": 31, "year": 366}[self.by]) - 1

    def _week_start(self, days: Days) -> Days:
        return days - (days + (3 if self.calendar == "iso" else 4)) % 7
