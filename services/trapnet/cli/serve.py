"""`trapnet up`, `demo`, `setup` and `serve`."""

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trapnet.cli.connection import data_option
from trapnet.cli.output import say

if TYPE_CHECKING:
    from trapnet.core.runtime.settings import Settings

SERVICES = ("gateway", "features", "classifier", "writer", "query", "wing-image", "alerts", "dashboard")

_PORT_HELP = "gRPC listens on N, HTTP on N+1, the dashboard on N+2, and metrics on N+9. 0 picks free ports."
_PORTS = click.IntRange(0, 65_526)


@click.command()
@data_option
@click.option("--port", type=_PORTS, metavar="N", help=f"{_PORT_HELP}  [default: 7400]")
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
def up(data: Path | None, port: int | None, host: str | None) -> None:
    """Run everything in one process, with its own PostgreSQL."""
    settings = _settings(port, host)
    from trapnet.cli.standalone import run_standalone
    from trapnet.core.runtime.data_folder import DataFolder

    run_standalone(DataFolder.at(data), settings)


@click.command()
@click.option("--port", type=_PORTS, default=0, metavar="N", help=f"{_PORT_HELP}  [default: 0]")
@click.option("--seconds", type=click.FloatRange(0), help="Stop after this long, instead of at Ctrl-C.")
def demo(port: int, seconds: float | None) -> None:
    """Run a simulated city, in a throwaway folder."""
    settings = _settings(port, None)
    from trapnet.cli.demo import run_demo

    run_demo(settings, seconds)


@click.command()
@click.option("--wait", type=click.FloatRange(0), default=60, show_default=True, metavar="SECONDS")
def setup(wait: float) -> None:
    """Prepare the database and the topics for streaming.

    Run it before the services first start, and before each upgrade. It is safe to repeat, and waits for the
    servers to come up.
    """
    import asyncio

    from trapnet.core.runtime.kafka import create_topics
    from trapnet.core.runtime.logs import start_logs
    from trapnet.core.runtime.retry import blocking_through_outages
    from trapnet.core.store.database import Database
    from trapnet.core.store.setup import set_up

    settings = _settings(None, None)
    start_logs("setup", settings.log_level)
    admin_key = settings.admin_key.get_secret_value() if settings.admin_key else None

    def prepare() -> None:
        with Database(settings.database_url.get_secret_value(), size=1) as database:
            set_up(database, time_zone=settings.time_zone, admin_key=admin_key)
        create_topics(settings)

    asyncio.run(blocking_through_outages(prepare, for_s=wait))
    say("The database and the topics are ready.")


@click.command(context_settings={"token_normalize_func": lambda name: name.replace("_", "-")})
@click.argument("service", type=click.Choice(SERVICES), metavar="SERVICE")
def serve(service: str) -> None:
    """Run one streaming service.

    SERVICE is gateway, features, classifier, writer, query, wing-image, alerts or dashboard.
    Settings are TRAPNET_* variables.
    """
    settings = _settings(None, None)
    from trapnet.core.runtime.process import run_service

    run_service(service, import_module(f"trapnet.{service.replace('-', '_')}.service").service, settings)


def _settings(port: int | None, host: str | None) -> "Settings":
    # Batches are small, so BLAS threads would only spin. This must be said before NumPy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from trapnet.core.runtime.settings import Settings

    given: dict[str, object] = {"host": host} if host else {}
    if port is not None:
        given |= {"grpc_port": port, "http_port": port and port + 1, "ops_port": port and port + 9}
    return Settings.read(**given)
