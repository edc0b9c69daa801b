"""The alerts service. Any number of replicas may run."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from trapnet.alerts.delivery import deliver_due
from trapnet.alerts.settings import AlertSettings
from trapnet.core.errors import TrapnetError
from trapnet.core.runtime import metrics
from trapnet.core.runtime.logs import log
from trapnet.core.runtime.process import Process
from trapnet.core.store import alerting, patterns
from trapnet.core.store.database import Database

_DELIVERY_POLL_S = 5


@asynccontextmanager
async def service(process: Process) -> AsyncIterator[None]:
    with Database(process.settings.database_url.get_secret_value(), size=3) as database:
        async with process.running(run(database, AlertSettings.read(), process.health.report)):
            yield


async def run(database: Database, settings: AlertSettings, report: Callable[[str, str | None], None]) -> None:
    """Check and deliver for ever, apart, so that a slow receiver delays no check."""

    def check() -> None:
        for kind in database.call(alerting.check, datetime.now(UTC)):
            metrics.ALERTS_OPENED.labels(kind).inc()
        database.call(patterns.warm_activity)

    async def repeat(name: str, work: Callable[[], None], every_s: float) -> None:
        while True:
            try:
                await asyncio.to_thread(work)
                report(name, None)
            except Exception as error:  # In standalone, a fault here must not stop the traps' uploads.
                expected = isinstance(error, TrapnetError)
                log.error(f"{name} failed", cause=str(error) if expected else None, exc_info=not expected)
                report(name, str(error) if expected else "failed; the log has the cause")
            await asyncio.sleep(every_s)

    await asyncio.gather(
        repeat("alert checks", check, settings.alert_interval_s),
        repeat(
            "alert deliveries",
            lambda: deliver_due(database, settings),
            min(_DELIVERY_POLL_S, settings.alert_interval_s),
        ),
    )
