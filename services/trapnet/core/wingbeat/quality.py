"""What can be wrong with a flight, and what that does to its answer."""

from enum import IntFlag
from functools import cache


class Quality(IntFlag):
    """Stored with every flight, so a value never changes its meaning."""

    OK = 0
    TWO_INSECTS = 1
    WALL_STRIKE = 2
    CLIPPED = 4
    HUM = 8
    NO_WINGBEAT = 16


#: Never counted.
NOT_AN_INSECT = Quality.HUM | Quality.NO_WINGBEAT
#: Counted once, but the spectrum is not one clean insect's, so no genus or species is named.
DISTORTED = Quality.TWO_INSECTS | Quality.WALL_STRIKE | Quality.CLIPPED


@cache
def describe(flags: int) -> str:
    """The flags as people read them: "ok", or names such as "two_insects+clipped"."""
    return "+".join(str(flag.name).lower() for flag in Quality if flags & flag) or "ok"
