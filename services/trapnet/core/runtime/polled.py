"""A copy of something in the database that stays usable while the database is down."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from trapnet.core.errors import Unavailable
from trapnet.core.runtime.logs import log

T = TypeVar("T")

POLL_S = 1.0


class Polled(Generic[T]):
    """`load` blocks. It is given the last copy, and returns that same one if nothing has changed."""

    def __init__(self, name: str, load: Callable[[T | None], T]) -> None:
        self.name = name
        self.last: T | None = None
        self._load = load
        self._lock = asyncio.Lock()
        self._began = 0.0
        self._outage: str | None = None

    async def current(self) -> T:
        """The last good copy. Raises Unavailable if there has never been one."""
        return self.last if self.last is not None else await self.fresh()

    async def fresh(self) -> T:
        """A copy read after this call began, or Unavailable. Callers that wait together share one read."""
        asked = time.monotonic()
        async with self._lock:
            if self._began < asked:
                began = time.monotonic()
                try:
                    self.last = await asyncio.to_thread(self._load, self.last)
                    self._outage = None
                except Unavailable as error:
                    if self._outage is None:
                        log.warning(f"cannot refresh {self.name}", cause=str(error))
                    self._outage = str(error)
                self._began = began
            if self._outage or self.last is None:
                raise Unavailable(f"cannot check {self.name}: {self._outage}")
            return self.last

    async def poll(self, report: Callable[[str, str | None], None]) -> None:
        """Refresh for ever. `report` is told of trouble only while there is no copy at all."""
        report(self.name, "not read yet" if self.last is None else None)
        while True:
            with suppress(Unavailable):
                await self.fresh()
            report(self.name, self._outage if self.last is None else None)
            await asyncio.sleep(POLL_S)
