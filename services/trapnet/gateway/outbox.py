"""Gathers uploads from many traps into few batches, and pushes back when too much is waiting."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from trapnet.core.errors import Overloaded, Unavailable
from trapnet.core.runtime import metrics
from trapnet.core.runtime.batches import Batch, joined

#: Makes batches durable, or raises Unavailable.
Sink = Callable[[Sequence[Batch]], Awaitable[None]]

_LINGER_S = 0.002
_ROUND_BYTES = 4 * 2**20


class Outbox:
    def __init__(self, sink: Sink, *, capacity_bytes: int, lanes: int) -> None:
        """`lanes` is how many rounds may be with the sink at once. The next round gathers meanwhile."""
        self._sink, self._capacity_bytes = sink, capacity_bytes
        self._lanes = asyncio.Semaphore(lanes)
        self._waiting: asyncio.Queue[tuple[Sequence[Batch], int, asyncio.Future[None]]] = asyncio.Queue()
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
                uploads = [await self._waiting.get()]
                if (size := uploads[0][1]) < _ROUND_BYTES // 16:
                    await asyncio.sleep(_LINGER_S)
                while size < _ROUND_BYTES and not self._waiting.empty():
                    uploads.append(self._waiting.get_nowait())
                    size += uploads[-1][1]
                rounds.create_task(self._deliver(uploads))

    async def _deliver(self, uploads: list[tuple[Sequence[Batch], int, asyncio.Future[None]]]) -> None:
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
