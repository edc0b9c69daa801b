"""Reads the time that a sender claims."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from trapnet.core.errors import BadInput
from trapnet.core.runtime.flights import EARLIEST_US, LATEST_US, to_us

#: A clock may run this far ahead of ours and still be believed.
MAX_AHEAD_US = 3_600_000_000

_LATEST_US = LATEST_US - 86_400_000_000
_UNIX_SECONDS = re.compile(r"\d{9,13}(\.\d{1,9})?", re.ASCII)


@dataclass(slots=True)
class Claimed:
    #: None when the text is unreadable or out of range.
    time_us: int | None
    #: For a time with no zone: its reading as UTC, which stays the same if the programme's zone changes.
    wall_us: int | None
    #: Why the time cannot be right; empty when it can.
    doubt: str


def read_time(text: str, zone: ZoneInfo, now_us: int) -> Claimed:
    wall_us = None
    try:
        if "-" not in text and _UNIX_SECONDS.fullmatch(text):
            time_us = int(Decimal(text) * 1_000_000)
        elif (time := datetime.fromisoformat(text.strip().upper())).tzinfo:
            time_us = to_us(time)
        else:
            time_us, wall_us = to_us(time.replace(tzinfo=zone)), to_us(time.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        if not text.strip():
            raise BadInput("no time was given; send when it happened, such as 2024-01-31T18:30:00Z") from None
        return Claimed(None, None, f"the time {text[:40]!r} is not ISO 8601 or Unix seconds")
    if not EARLIEST_US <= time_us < _LATEST_US:
        return Claimed(None, None, f"the time {text[:40]!r} cannot be right; set the sender's clock")
    if time_us > now_us + MAX_AHEAD_US:
        return Claimed(time_us, wall_us, f"the time {text[:40]!r} is in the future; check the clock and zone")
    return Claimed(time_us, wall_us, "")
