"""Gathers uploads from many traps into few batches, and pushes back when too much is waiting."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from trapnet.core.errors import Overloaded, Unavailable
from trapnet.core.runtime import metrics
from trapnet.core.runtime.batches import Batch, joined

#: Makes batches durable, or raises Unavailable.
Sink = Callable[[Sequence[Batch]], Awaitable[None]]

_Upload = tuple[Sequence[Batch], int, "asyncio.Future[None]"]

#: A round costs as much as a hundred frames, so it gathers until a lull of the first time, for at most the second.
_BUSY_WAITS_S = (0.008, 0.02)
#: An upload that is alone may be from a sender that waits for each answer.
_LONE_WAITS_S = (0.002, 0.02)
#: Large uploads are a backlog, which takes longer to arrive and can wait longer.
_BULK_BYTES, _BULK_WAITS_S = 2**16, (0.015, 0.15)
_FULL_BYTES = 3_400_000
_ROUND_BYTES = 4 * 2**20


class Outbox:
    def __init__(self, sink: Sink, *, capacity_bytes: int, lanes: int) -> None:
        """`lanes` is how many rounds may be with the sink at once. The next round gathers meanwhile."""
        self._sink, self._capacity_bytes = sink, capacity_bytes
        self._lanes = asyncio.Semaphore(lanes)
        self._waiting: asyncio.Queue[_Upload] = asyncio.Queue()
        self._held_bytes = 0

    def require_room(self) -> None:
        if self._held_bytes >= self._capacity_bytes:
            raise Overloaded("the gateway is full; keep the items and send them again in a moment")

    async def put(self, batches: Sequence[Batch]) -> None:
        """Returns once the batches are durable."""
        self.require_room()
        # Holding an upload costs some kilobytes, however small it is.
        size = 4_096 + sum(int(batch.sizes.sum()) for batch in batches)
        self._hold(size)
        done = asyncio.get_running_loop().create_future()
        self._waiting.put_nowait((batches, size, done))
        await done

    async def run(self) -> None:
        async with asyncio.TaskGroup() as rounds:
            while True:
                await self._lanes.acquire()
                rounds.create_task(self._deliver(await self._gather()))

    async def _gather(self) -> list[_Upload]:
        uploads = [await self._waiting.get()]
        size, began = uploads[0][1], time.monotonic()
        while True:
            while size < _ROUND_BYTES and not self._waiting.empty():
                uploads.append(self._waiting.get_nowait())
                size += uploads[-1][1]
            last = uploads[-1][1]
            small_waits_s = _LONE_WAITS_S if last == self._held_bytes else _BUSY_WAITS_S
            lull_s, longest_s = _BULK_WAITS_S if last > _BULK_BYTES else small_waits_s
            if size >= _FULL_BYTES or time.monotonic() - began >= longest_s:
                return uploads
            await asyncio.sleep(lull_s)
            if self._waiting.empty():
                return uploads

    async def _deliver(self, uploads: list[_Upload]) -> None:
        failure = None
        try:
            await self._sink(joined(batch for batches, _, _ in uploads for batch in batches))
        except Unavailable as error:
            failure = str(error)
            # Those behind would wait just as long for the same refusal.
            while not self._waiting.empty():
                uploads.append(self._waiting.get_nowait())
        finally:
            self._lanes.release()
        for _, size, done in uploads:
            self._hold(-size)
            if done.cancelled():
                continue
            if failure:
                done.set_exception(Unavailable(f"{failure}; keep the items and send them again"))
            else:
                done.set_result(None)

    def _hold(self, size: int) -> None:
        self._held_bytes += size
        metrics.BUFFERED_BYTES.set(self._held_bytes)
