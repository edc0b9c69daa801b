"""An outage is retried for as long as it lasts."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    stop_after_delay,
    wait_random_exponential,
)

from trapnet.core.errors import Unavailable
from trapnet.core.runtime import metrics
from trapnet.core.runtime.logs import log

T = TypeVar("T")


async def through_outages(call: Callable[[], Awaitable[T]], *, for_s: float = math.inf) -> T:
    """Repeat `call` while it raises Unavailable."""
    retrying = AsyncRetrying(
        retry=retry_if_exception_type(Unavailable),
        wait=wait_random_exponential(multiplier=0.1, max=3),
        before_sleep=_note,
        reraise=True,
        stop=stop_after_delay(for_s),
    )

    async def attempt() -> T:
        return await call()

    return await retrying(attempt)


async def blocking_through_outages(function: Callable[..., T], *args: Any, for_s: float = math.inf) -> T:
    """The same for a function that blocks, which runs in a thread."""
    return await through_outages(lambda: asyncio.to_thread(function, *args), for_s=for_s)


def _note(state: RetryCallState) -> None:
    metrics.RETRIES.inc()
    if state.outcome and state.attempt_number % 20 == 1:
        log.warning("retrying", cause=str(state.outcome.exception()), attempt=state.attempt_number)
