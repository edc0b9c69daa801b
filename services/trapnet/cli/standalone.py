"""Every service in one process, on an embedded PostgreSQL. The gateway answers after the commit."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, closing
from functools import partial

import click
import tzlocal

from trapnet.alerts import service as alerts
from trapnet.alerts.settings import AlertSettings
from trapnet.core.errors import Unavailable
from trapnet.core.runtime.batches import Batch
from trapnet.core.runtime.data_folder import DataFolder
from trapnet.core.runtime.dead_letters import Flood
from trapnet.core.runtime.http import http_server, new_application
from trapnet.core.runtime.keys import new_secret
from trapnet.core.runtime.logs import log
from trapnet.core.runtime.process import Process, run_service
from trapnet.core.runtime.rpc import grpc_server
from trapnet.core.runtime.settings import Settings
from trapnet.core.store.database import Database
from trapnet.core.store.embedded import Postgres, embedded_postgres
from trapnet.core.store.keys import polled_keyring
from trapnet.core.store.models import polled_lineup
from trapnet.core.store.pipeline import Pipeline
from trapnet.core.store.retention import keep_tidy
from trapnet.core.store.setup import set_up
from trapnet.dashboard.service import dashboard
from trapnet.dashboard.sessions import Sessions
from trapnet.dashboard.settings import DashboardSettings
from trapnet.gateway.ingest import Ingest
from trapnet.gateway.outbox import Outbox
from trapnet.gateway.routes import routes
from trapnet.gateway.service import INGEST_SERVICE
from trapnet.query.service import POOL_SIZE, query_services
from trapnet.wing_image.photos import Photos
from trapnet.wing_image.routes import routes as wing_routes
from trapnet.wing_image.service import WING_IMAGE_SERVICE


def run_standalone(
    folder: DataFolder,
    settings: Settings,
    then: Callable[[Process, str], Awaitable[None]] | None = None,
    seed: Callable[[Database], None] | None = None,
) -> None:
    """Run until a signal comes.

    `seed` fills a throwaway database first. `then` is awaited once it serves, with a link that signs in.
    """
    sessions = Sessions(DashboardSettings.read())

    async def ready(process: Process) -> None:
        at = process.addresses
        # Standard error often ends up in a log, so a link to real data works once, and not for long.
        path = sessions.link(folder.admin_key(), once=not seed, lasts_s=86_400 if seed else 3_600)
        link = _url(process, "dashboard").replace("//0.0.0.0:", "//127.0.0.1:") + path
        click.echo(f"The data is in {folder.path}", err=True)
        click.echo(
            f"Open the dashboard{' (this link works once, within an hour)' * (not seed)}: {link}", err=True
        )
        click.echo(
            f"trapnet is ready: grpc {at['grpc']}  http {_url(process, 'http')}"
            f"  dashboard {_url(process, 'dashboard')}  metrics http://{at['ops']}/metrics"
        )
        if then:
            await then(process, link)

    with folder.owned():
        run_service("standalone", partial(_service, folder, seed, sessions), settings, ready)


@asynccontextmanager
async def _service(
    folder: DataFolder, seed: Callable[[Database], None] | None, sessions: Sessions, process: Process
) -> AsyncIterator[None]:
    postgres = await asyncio.to_thread(embedded_postgres, folder.path)
    process.serves_locally = True
    with (
        closing(postgres),
        Database(postgres.url(), size=POOL_SIZE) as queries,
        Database(postgres.url()) as writes,
    ):
        postgres.start()
        if not folder.key_file.exists():
            folder.save_admin_key(new_secret())
        set_up(writes, time_zone=_first_time_zone(process.settings), admin_key=folder.admin_key())
        if seed:
            await asyncio.to_thread(seed, writes)
        keys = polled_keyring(writes)
        sink = _Sink(process, writes)
        outbox = Outbox(sink, capacity_bytes=process.settings.gateway_buffer_mb << 20, lanes=2)
        ingest = Ingest(keys, outbox)
        photos = Photos(writes, sink)
        services = {INGEST_SERVICE: ingest, WING_IMAGE_SERVICE: photos, **query_services(process, queries)}
        await keys.fresh()
        async with (
            process.running(_keep_running(postgres, process)),
            process.running(keys.poll(process.health.report)),
            process.running(outbox.run()),
            process.running(keep_tidy(queries, process.settings.waveform_retention_days)),
            # Trouble with alerts is logged, and must not take the gateway out of service.
            process.running(alerts.run(queries, AlertSettings.read(), lambda _name, _trouble: None)),
            http_server(process, new_application(routes(ingest), wing_routes(photos, keys))),
            grpc_server(process, keys, services),
        ):
            local = process.addresses.get("local") or process.addresses["grpc"]
            own = DashboardSettings.read(
                server=f"grpc://{local}", wing_image="", gateway_url=_url(process, "http")
            )
            port = process.settings.http_port
            async with dashboard(process, own, sessions, port and port + 1):
                with folder.announcing(local):
                    yield


def _url(process: Process, name: str) -> str:
    return f"{'https' if process.settings.tls_cert_file else 'http'}://{process.addresses[name]}"


class _Sink:
    """Takes the place of Kafka."""

    def __init__(self, process: Process, database: Database) -> None:
        self._health = process.health
        self._lineup = polled_lineup(database)
        self._pipeline = Pipeline(database, process.settings.dead_letter_limit)
        self._halted = ""

    async def __call__(self, batches: Sequence[Batch]) -> None:
        if not self._halted:
            try:
                await asyncio.to_thread(self._pipeline.run, batches, await self._lineup.fresh())
                return
            except Flood as flood:
                log.error("halted", cause=str(flood))
                self._halted = str(flood)
                self._health.report("pipeline", self._halted)
        raise Unavailable(self._halted)


async def _keep_running(postgres: Postgres, process: Process) -> None:
    while True:
        await asyncio.sleep(1)
        if not postgres.alive:
            log.error("PostgreSQL stopped; starting it again")
            process.health.report("database", "restarting")
            await asyncio.to_thread(postgres.start)
            process.health.report("database", None)


def _first_time_zone(settings: Settings) -> str:
    """A new programme counts days in this machine's zone, unless TRAPNET_TIME_ZONE names another."""
    if "time_zone" in settings.model_fields_set:
        return settings.time_zone
    try:
        local = tzlocal.get_localzone_name()
    except LookupError:
        return settings.time_zone
    return local if local and "/" in local and local != "Etc/UTC" else settings.time_zone
