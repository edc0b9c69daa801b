"""The dashboard as a process of its own, or as a part of standalone."""

import copy
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from fastapi import FastAPI, Request
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from nicegui import ui

from trapnet.core.errors import TrapnetError
from trapnet.core.runtime.http import http_server
from trapnet.core.runtime.process import Process
from trapnet.core.runtime.status import http_status_of
from trapnet.dashboard import door, files
from trapnet.dashboard.pages import (
    admin,
    alerts,
    data,
    models,
    overview,
    report,
    review,
    traps,
    trends,
    wings,
)
from trapnet.dashboard.sessions import Sessions
from trapnet.dashboard.settings import DashboardSettings

PAGES = (overview, trends, traps, review, wings, alerts, report, data, models, admin)


@asynccontextmanager
async def service(process: Process) -> AsyncIterator[None]:
    settings = DashboardSettings.read()
    async with dashboard(process, settings, Sessions(settings), process.settings.http_port):
        yield


@asynccontextmanager
async def dashboard(
    process: Process, settings: DashboardSettings, sessions: Sessions, port: int
) -> AsyncIterator[None]:
    """Serve on `port`, as the process's address "dashboard". NiceGUI allows one to a process."""
    application = FastAPI(openapi_url=None)
    application.add_exception_handler(TrapnetError, _refusal)
    application.include_router(door.routes)
    application.include_router(files.routes)
    application.mount("/static", StaticFiles(directory=door.STATIC))
    application.add_middleware(door.Door, settings=settings, sessions=sessions)
    ui.run_with(
        application,
        title="trapnet",
        favicon=door.STATIC / "mark.svg",
        language="en-US",
        binding_refresh_interval=None,
        reconnect_timeout=30,
        gzip_middleware_factory=partial(GZipMiddleware, compresslevel=2),
        tailwind=False,
        show_welcome_message=False,
    )
    # Standalone has another HTTP server, whose port and address this one must not take.
    own = copy.copy(process)
    own.settings, own.addresses = process.settings.model_copy(update={"http_port": port}), {}
    async with application.router.lifespan_context(application), http_server(own, application):
        process.addresses["dashboard"] = own.addresses["http"]
        yield
    if own.failure:
        process.fail(own.failure)


async def _refusal(_request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"error": str(error)}, http_status_of(error))
