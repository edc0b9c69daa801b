"""Serves HTTP, with the same keys, errors and metrics as gRPC."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from trapnet.core.errors import BadInput, TooLarge, TrapnetError
from trapnet.core.runtime.health import port_refused
from trapnet.core.runtime.keys import Caller, Keyring, Role, authenticate
from trapnet.core.runtime.polled import Polled
from trapnet.core.runtime.process import Process
from trapnet.core.runtime.rpc import DRAIN_S
from trapnet.core.runtime.status import http_status_of
from trapnet.core.runtime.tls import keep_renewed, server_context

#: Tells OpenAPI readers that a route takes a key.
NEEDS_KEY: dict[str, object] = {"security": [{"key": []}]}
_BODY_TIMEOUT_S = 600
_REFUSALS: dict[int | str, dict[str, Any]] = {
    429: {"description": "The service is full. Send the same again after Retry-After."},
    503: {"description": "An outage. Send the same again after Retry-After."},
    "4XX": {"description": 'The request or its key is wrong. The body is {"error": "why"}.'},
}


def new_application(*routers: APIRouter) -> FastAPI:
    """An application whose errors are `{"error": "..."}`, described at `/openapi.json`."""
    # The interactive pages are off because they load scripts from elsewhere.
    application = FastAPI(title="trapnet", version=version("trapnet"), docs_url=None, redoc_url=None)
    describe = application.openapi

    def described() -> dict[str, object]:
        schema = describe()
        schema.setdefault("components", {})["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        return schema

    application.openapi = described  # type: ignore[method-assign]
    for kind in (TrapnetError, RequestValidationError, HTTPException):
        application.add_exception_handler(kind, _refusal)
    for router in routers:
        application.include_router(router, responses=_REFUSALS)
    return application


async def admit(
    request: Request, keys: Polled[Keyring], roles: frozenset[Role], *, fresh: bool = False
) -> Caller:
    """Who is calling, if they may."""
    caller = await authenticate(keys, request.headers.get("authorization", ""), roles, fresh=fresh)
    request.app.state.rate_limit.admit(caller.key_id)
    return caller


async def read_body(request: Request, limit_bytes: int) -> bytes:
    """The whole body, refused as soon as it passes the limit. The request can then be read as a form."""
    too_large = TooLarge(f"the request is over {limit_bytes >> 20} MiB; send it in parts")
    if int(request.headers.get("content-length", 0)) > limit_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_TIMEOUT_S):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit_bytes:
                    raise too_large
    except (ClientDisconnect, TimeoutError):
        raise BadInput("the request stopped before its end") from None
    request._body = bytes(body)
    return request._body


def files_body(media_type: str) -> dict[str, Any]:
    """Describes what `uploaded_files` reads, for OpenAPI."""
    file = {"type": "string", "format": "binary"}
    form = {"type": "object", "properties": {"file": {"type": "array", "items": file}}}
    return {
        "required": True,
        "content": {media_type: {"schema": file}, "multipart/form-data": {"schema": form}},
    }


async def uploaded_files(
    request: Request, file_bytes: int, *, form_bytes: int, form_files: int
) -> AsyncIterator[tuple[str, bytes]]:
    """The name and bytes of each file of a form, or else the body with no name.

    A form waits on disk. Of a file in it that is over `file_bytes`, one byte more than that is given.
    """
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        yield "", await read_body(request, file_bytes)
        return
    if "content-length" not in request.headers:
        await read_body(request, file_bytes)
    elif int(request.headers["content-length"]) > form_bytes:
        raise TooLarge(f"the form is over {form_bytes >> 20} MiB; send it in parts")
    try:
        async with request.form(max_files=form_files) as form:
            if loose := [name for name, part in form.multi_items() if not isinstance(part, UploadFile)]:
                raise BadInput(
                    f"the form may hold only files; put {loose[0][:40]!r} in the address, after `?`"
                )
            for _, part in form.multi_items():
                assert isinstance(part, UploadFile)
                yield part.filename or "", await part.read(file_bytes + 1)
    except (HTTPException, ClientDisconnect, ValueError) as error:
        raise BadInput(f"the form cannot be read: {getattr(error, 'detail', error)}") from None


@asynccontextmanager
async def http_server(process: Process, application: FastAPI) -> AsyncIterator[None]:
    host, port = process.settings.host, process.settings.http_port
    try:
        listener = socket.create_server((host, port), backlog=2_048)
    except OSError as error:
        raise port_refused(host, port, error.strerror) from None
    # Connections inherit this. Without it, each answer waits 40 ms for the client to acknowledge its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    process.listening("http", listener.getsockname()[1])
    config = uvicorn.Config(
        application, log_config=None, access_log=False, lifespan="off", timeout_graceful_shutdown=int(DRAIN_S)
    )
    config.load()
    config.ssl = server_context(process.settings)
    application.state.rate_limit = process.rate_limit
    server = _Server(config)
    async with (
        process.running(keep_renewed(config.ssl, process.settings)),
        process.running(server.serve([listener])) as task,
    ):
        yield
        server.should_exit = True
        await asyncio.wait([task])


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process handles its own signals."""
        yield


async def _refusal(_request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        error = BadInput("; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors()))
    if isinstance(error, HTTPException):
        return JSONResponse({"error": f"{error.detail}; see /openapi.json"}, error.status_code, error.headers)
    status = http_status_of(error)
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "5"}}
    return JSONResponse({"error": str(error)}, status, headers.get(status))
