"""Serves gRPC. Each method declares who may call it, and its errors become status codes here."""

import asyncio
import inspect
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, contextmanager
from functools import partial
from typing import Any, TypeVar

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from trapnet.core.errors import BadInput, TrapnetError
from trapnet.core.runtime import metrics
from trapnet.core.runtime.health import port_refused
from trapnet.core.runtime.keys import Caller, Keyring, Role, authenticate
from trapnet.core.runtime.logs import log
from trapnet.core.runtime.polled import Polled
from trapnet.core.runtime.process import Process
from trapnet.core.runtime.rates import RateLimit
from trapnet.core.runtime.status import MAX_MESSAGE_BYTES, code_of
from trapnet.core.runtime.tls import grpc_credentials

F = TypeVar("F", bound=Callable[..., Any])
_Context = grpc.aio.ServicerContext[Any, Any]

DRAIN_S = 10.0


def open_to(roles: frozenset[Role], *, cached_keys: bool = False) -> Callable[[F], F]:
    """Mark `method(request, caller)` as the gRPC method of the same name, for these roles.

    A plain function runs in a thread. A streamed request is an async iterator, and a streamed answer an
    async generator. With `cached_keys`, the last good copy of the keys is enough.
    """

    def mark(method: F) -> F:
        method.access = (roles, cached_keys)  # type: ignore[attr-defined]
        return method

    return mark


@contextmanager
def measured(method: str) -> Iterator[None]:
    """Count and time a call. A fault of ours is logged, and the caller learns nothing of it."""
    began, code = time.perf_counter(), grpc.StatusCode.CANCELLED
    try:
        yield
        code = grpc.StatusCode.OK
    except Exception as error:
        code = code_of(error)
        if code != grpc.StatusCode.INTERNAL:
            raise
        log.exception("call failed", method=method)
        raise TrapnetError("the server failed; its log has the cause") from None
    finally:
        metrics.CALLS.labels(method, code.name).inc()
        metrics.CALL_SECONDS.labels(method).observe(time.perf_counter() - began)


@asynccontextmanager
async def grpc_server(
    process: Process, keys: Polled[Keyring], services: Mapping[ServiceDescriptor, object]
) -> AsyncIterator[None]:
    """Serve `services`, with health and reflection, which need no key."""
    server = grpc.aio.server(
        options=[
            ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
            # By default a second process may share the port, and would take half the calls.
            ("grpc.so_reuseport", 0),
            ("grpc.keepalive_time_ms", 60_000),
            ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
        ]
    )
    for service, implementation in services.items():
        handlers = {
            method.name: _Method(method, implementation, keys, process.rate_limit).handler()
            for method in service.methods
        }
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service.full_name, handlers)])
    names = [service.full_name for service in services]
    checks = health.aio.HealthServicer()
    for name in names:
        await checks.set(name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection([*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    host, port = process.settings.host, process.settings.grpc_port
    credentials = grpc_credentials(process.settings)
    try:
        address = f"{host}:{port}"
        process.listening(
            "grpc",
            server.add_secure_port(address, credentials)
            if credentials
            else server.add_insecure_port(address),
        )
        if process.serves_locally and (credentials or host != "127.0.0.1"):
            process.addresses["local"] = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    except RuntimeError:
        raise port_refused(host, port, "it is in use, or not this machine's") from None
    await server.start()
    try:
        yield
    finally:
        await checks.enter_graceful_shutdown()
        await server.stop(DRAIN_S)


class _Method:
    def __init__(
        self,
        descriptor: MethodDescriptor,
        implementation: object,
        keys: Polled[Keyring],
        rate_limit: RateLimit,
    ) -> None:
        self.rate_limit = rate_limit
        self.descriptor = descriptor
        self.keys = keys
        self.request_type = GetMessageClass(descriptor.input_type)
        self.call = getattr(implementation, re.sub(r"(?<!^)(?=[A-Z])", "_", descriptor.name).lower())
        self.roles, self.cached_keys = self.call.access
        if not descriptor.server_streaming and not inspect.iscoroutinefunction(self.call):
            self.call = partial(asyncio.to_thread, self.call)

    def handler(self) -> "grpc.RpcMethodHandler[Any, Any]":
        sides = (self.descriptor.client_streaming, self.descriptor.server_streaming)
        make = getattr(
            grpc, "_".join("stream" if side else "unary" for side in sides) + "_rpc_method_handler"
        )
        answer = self.stream if self.descriptor.server_streaming else self.unary
        handler: grpc.RpcMethodHandler[Any, Any] = make(answer)
        return handler

    async def unary(self, request: Any, context: _Context) -> bytes:
        try:
            with measured(self.descriptor.name):
                caller = await self.caller(context)
                answer: bytes = (await self.call(self.parsed(request, context), caller)).SerializeToString()
                return answer
        except TrapnetError as error:
            await context.abort(code_of(error), str(error)[:2_000])

    async def stream(self, request: Any, context: _Context) -> None:
        try:
            with measured(self.descriptor.name):
                caller = await self.caller(context)
                async with aclosing(self.call(self.parsed(request, context), caller)) as answers:
                    async for answer in answers:
                        await self.caller(context, again=True)
                        await context.write(answer.SerializeToString())
        except TrapnetError as error:
            await context.abort(code_of(error), str(error)[:2_000])

    async def caller(self, context: _Context, *, again: bool = False) -> Caller:
        """Streams check `again` with every message, so that a revoked key ends them."""
        header = str(dict(context.invocation_metadata() or ()).get("authorization", ""))
        caller = await authenticate(self.keys, header, self.roles, fresh=not (again or self.cached_keys))
        if not again:
            self.rate_limit.admit(caller.key_id)
        return caller

    def parsed(self, request: Any, context: _Context) -> Any:
        async def each() -> AsyncIterator[Any]:
            async for data in request:
                await self.rate_limit.pace((await self.caller(context, again=True)).key_id)
                yield self.parsed(data, context)

        if not isinstance(request, bytes):
            return each()
        try:
            return self.request_type.FromString(request)
        except DecodeError:
            raise BadInput(f"the request is not a valid {self.descriptor.input_type.name}") from None
