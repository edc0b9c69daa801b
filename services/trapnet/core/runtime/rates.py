"""Limits how often each key may call, so that one broken trap or script cannot take the whole service."""

import asyncio
import time
from collections.abc import Callable

from trapnet.core.errors import Overloaded

#: A key that has been quiet may use this many seconds of its rate at once.
BURST_S = 10


class RateLimit:
    def __init__(self, calls_per_s: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._calls_per_s, self._clock = calls_per_s, clock
        #: By key: when the calls that it has made will have been paid for.
        self._paid_until: dict[int, float] = {}

    def admit(self, key_id: int) -> None:
        if self._wait_s(key_id):
            raise Overloaded(
                f"this key is over its limit of {self._calls_per_s:g} calls a second; send more in each"
            )

    async def pace(self, key_id: int) -> None:
        """For the messages of a stream, which are slowed instead of refused."""
        while wait_s := self._wait_s(key_id):
            await asyncio.sleep(wait_s)

    def _wait_s(self, key_id: int) -> float:
        now = self._clock()
        paid_until = max(self._paid_until.get(key_id, now), now) + 1 / self._calls_per_s
        if paid_until > now + BURST_S:
            return paid_until - now - BURST_S
        self._paid_until[key_id] = paid_until
        return 0
