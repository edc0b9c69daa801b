"""Works on the next requests of a stream while earlier ones finish, and still answers in order."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


async def pipelined(
    requests: AsyncIterator[T],
    answer: Callable[[T], Coroutine[Any, Any, R]],
    weigh: Callable[[T], int],
    window: int,
) -> AsyncIterator[R]:
    """Reading stops while the unanswered requests weigh `window` or more, which slows the sender."""
    in_hand: asyncio.Queue[tuple[asyncio.Task[R], int] | None] = asyncio.Queue()
    held, answered = 0, asyncio.Event()

    async def read() -> None:
        nonlocal held
        try:
            async for request in requests:
                weight = weigh(request)
                in_hand.put_nowait((asyncio.create_task(answer(request)), weight))
                held += weight
                while held >= window:
                    answered.clear()
                    await answered.wait()
        finally:
            in_hand.put_nowait(None)

    reader = asyncio.create_task(read())
    try:
        while entry := await in_hand.get():
            yield await entry[0]
            held -= entry[1]
            answered.set()
        await reader
    finally:
        left = [entry[0] for _ in range(in_hand.qsize()) if (entry := in_hand.get_nowait())]
        for task in (reader, *left):
            task.cancel()
        await asyncio.gather(reader, *left, return_exceptions=True)
