"""What is known of a flight before anything is computed, and how it is identified."""

import struct
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from trapnet.core.errors import BadInput

#: The fields are those of `FlightColumns` in topics.proto.
FLIGHT = np.dtype(
    [
        ("time_us", "<i8"),
        ("digest", "<i8"),
        ("claim", "<i8"),
        ("trap_id", "<i4"),
        ("sensor_type", "S32"),
        ("received_us", "<i8"),
        ("doubtful_time", "S40"),
        ("temperature_c", "<f4"),
        ("humidity_pct", "<f4"),
    ]
)
Flights = NDArray[np.void]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
#: An unset clock reads 1970, 1980 or 2000. These bounds are part of a flight's identity and cannot change.
EARLIEST_US = (datetime(2010, 1, 1, tzinfo=UTC) - EPOCH) // MICROSECOND
LATEST_US = (datetime(2100, 1, 1, tzinfo=UTC) - EPOCH) // MICROSECOND

_ID = struct.Struct(">Qq")


def to_us(time: datetime) -> int:
    return (time - EPOCH) // MICROSECOND


def from_us(time_us: int) -> datetime:
    return EPOCH + time_us * MICROSECOND


def flight_id(time_us: int, digest: int) -> str:
    """32 hexadecimal digits. The time comes first, so that an id says which chunk holds its flight."""
    return _ID.pack(time_us, digest).hex()


def flight_key(text: str) -> tuple[datetime, int]:
    """The time and digest in a flight's id."""
    try:
        time_us, digest = _ID.unpack(bytes.fromhex(text))
    except (ValueError, struct.error):
        time_us = LATEST_US
    if time_us >= LATEST_US:
        raise BadInput(f"{text[:40]!r} is not a detection's id")
    return from_us(time_us), digest
