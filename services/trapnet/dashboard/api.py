"""The gRPC API with one person's key, for the event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import chain
from typing import Any, TypeVar

from google.protobuf.message_factory import GetMessageClass

from trapnet.client.channel import KeyedChannel
from trapnet.client.paging import chunks, pages
from trapnet.v1 import (
    alerts_pb2,
    collections_pb2,
    detections_pb2,
    models_pb2,
    places_pb2,
    registry_pb2,
    surveillance_pb2,
    wings_pb2,
)

T = TypeVar("T")

_FILES = (
    alerts_pb2,
    collections_pb2,
    detections_pb2,
    models_pb2,
    places_pb2,
    registry_pb2,
    surveillance_pb2,
    wings_pb2,
)
_METHODS = {
    method.name: method
    for file in _FILES
    for service in file.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}
# In standalone the servers answer on the default threads, which their callers must therefore never fill.
_THREADS = ThreadPoolExecutor(16, "dashboard")


async def off_loop(work: Callable[..., T], *arguments: Any, **named: Any) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, partial(work, *arguments, **named))


class Api:
    """Each call of the protos by its name, with its request's fields: `await api.GetWing(id=...)`."""

    def __init__(self, server: str, key: str) -> None:
        self._channel = KeyedChannel(server, key)

    def __getattr__(self, name: str) -> Callable[..., Awaitable[Any]]:
        if name not in _METHODS:
            raise AttributeError(name)
        call, request = self._method(name)
        return lambda **fields: off_loop(call, request(**fields))

    async def every(self, name: str, field: str, **fields: Any) -> list[Any]:
        """The `field` of every page of a listing."""
        call, request = self._method(name)
        listing = pages(call, request(page_size=10_000, **fields))
        return await off_loop(lambda: [row for page in listing for row in getattr(page, field)])

    async def send_file(self, name: str, data: bytes, **fields: Any) -> Any:
        """A call that takes a file in chunks."""
        call, request = self._method(name)
        pieces = (request(chunk=chunk) for chunk in chunks(data))
        return await off_loop(call, chain([request(**fields)], pieces))

    def stream(self, name: str, **fields: Any) -> Iterator[Any]:
        """A call with many answers. Reading them blocks."""
        call, request = self._method(name)
        answers: Iterator[Any] = call(request(**fields))
        return answers

    def _method(self, name: str) -> tuple[Callable[..., Any], Any]:
        method = _METHODS[name]
        request = GetMessageClass(method.input_type)
        shape = "_".join(
            "stream" if side else "unary" for side in (method.client_streaming, method.server_streaming)
        )
        call = getattr(self._channel, shape)(
            f"/{method.containing_service.full_name}/{name}",
            request_serializer=request.SerializeToString,
            response_deserializer=GetMessageClass(method.output_type).FromString,
        )
        return call, request


@lru_cache(maxsize=128)
def api_for(server: str, key: str) -> Api:
    """A person's pages share one connection."""
    return Api(server, key)
