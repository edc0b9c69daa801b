"""What every service process does around its own work: logs, probes, and stopping on a signal."""

import asyncio
import ctypes
import gc
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import uvloop

from trapnet.core.runtime.health import Health, serve_operations
from trapnet.core.runtime.logs import log, start_logs
from trapnet.core.runtime.rates import RateLimit
from trapnet.core.runtime.settings import Settings

#: Most of them wait on a server, so there are more than cores.
_THREADS = 32
#: M_ARENA_MAX, M_MMAP_THRESHOLD and M_TRIM_THRESHOLD.
_HEAP_OPTIONS = {-8: 1, -3: 32 * 2**20, -1: 96 * 2**20}


@dataclass
class Process:
    settings: Settings
    health: Health = field(default_factory=Health)
    #: Where it listens, by protocol.
    addresses: dict[str, str] = field(default_factory=dict)
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    #: Whether commands on this machine need a plain loopback port, as the address "local", when "grpc" is not one.
    serves_locally: bool = False
    failure: BaseException | None = None
    #: Set by a service whose library leaves threads and tasks that would keep the process alive.
    abandon_threads: bool = False

    def __post_init__(self) -> None:
        self.rate_limit = RateLimit(self.settings.rate_limit)

    def listening(self, protocol: str, port: int) -> None:
        self.addresses[protocol] = f"{self.settings.host}:{port}"

    def fail(self, error: BaseException) -> None:
        """Stop the process with an error, for its supervisor to restart."""
        self.failure = self.failure or error
        self.stopping.set()

    @asynccontextmanager
    async def running(self, work: Coroutine[Any, Any, None]) -> AsyncIterator[asyncio.Task[None]]:
        """Run `work` in the background, and cancel it on leaving. If it raises, the process fails."""

        def finished(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                self.fail(error)

        task = asyncio.create_task(work)
        task.add_done_callback(finished)
        try:
            yield task
        finally:
            task.cancel()
            await asyncio.wait([task])


#: Starts on entering and drains on leaving.
Service = Callable[[Process], AbstractAsyncContextManager[object]]


def _keep_one_heap() -> None:
    """Left to itself, glibc gives each thread a heap, and returns a batch's memory only to fault it in again."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for option, value in _HEAP_OPTIONS.items():
            mallopt(option, value)


def run_service(
    name: str,
    service: Service,
    settings: Settings,
    on_ready: Callable[[Process], Awaitable[None]] | None = None,
) -> None:
    """Run until SIGTERM or SIGINT."""

    async def main() -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        process = Process(settings)
        process.listening("ops", serve_operations(process.health, settings.host, settings.ops_port))
        task = asyncio.current_task()
        assert task is not None
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        async with service(process):
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, process.stopping.set)
            # What is loaded by now stays, so the collector need not stall the service to go over it.
            gc.freeze()
            process.health.report("process", None)
            log.info("started", **process.addresses)
            if on_ready:
                await on_ready(process)
            await process.stopping.wait()
            process.health.report("process", "stopping")
        if process.abandon_threads:
            if process.failure:
                log.error("failed", exc_info=process.failure)
            os._exit(bool(process.failure))
        if process.failure:
            raise process.failure

    _keep_one_heap()
    start_logs(name, settings.log_level)
    try:
        uvloop.run(main())
    except asyncio.CancelledError:
        log.info("stopped while starting")
