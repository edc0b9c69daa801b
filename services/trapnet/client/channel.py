"""A gRPC channel that sends the key with every call and raises trapnet's errors."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partialmethod
from pathlib import Path
from typing import Any

import grpc

from trapnet.core.errors import BadInput
from trapnet.core.runtime.status import error_for

#: For a call with one request and one answer, unless it is given a `timeout`.
TIMEOUT_S = 120


class KeyedChannel:
    def __init__(self, server: str, key: str) -> None:
        if not (key.isascii() and key.isprintable()):
            raise BadInput("the key holds characters that no key has; copy it again")
        self._server = server
        self._metadata = (("authorization", f"Bearer {key}"),)
        scheme, _, target = server.rstrip("/").rpartition("://")
        if scheme not in ("", "grpc", "grpcs"):
            raise BadInput(
                f"{server!r} is not a gRPC address; give HOST:PORT, grpcs://HOST:PORT or grpc://HOST:PORT"
            )
        loopback = re.fullmatch(r"(127(\.\d+){3}|localhost|\[::1\]):\d+", target) is not None
        options = [
            ("grpc.max_receive_message_length", -1),
            ("grpc.initial_reconnect_backoff_ms", 200),
            ("grpc.max_reconnect_backoff_ms", 2_000),
            ("grpc.keepalive_time_ms", 30_000),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.enable_http_proxy", not loopback),
        ]
        # The key crosses a network in the clear only when the address asks for that.
        if scheme == "grpc" or (loopback and not scheme):
            self._channel = grpc.insecure_channel(target, options)
        else:
            ca_file = os.environ.get("TRAPNET_CA_FILE")
            trusted = grpc.ssl_channel_credentials(Path(ca_file).read_bytes() if ca_file else None)
            self._channel = grpc.secure_channel(target, trusted, options)

    def close(self) -> None:
        self._channel.close()

    def _method(self, shape: str, *args: Any, **kwargs: Any) -> Callable[..., Any]:
        method = getattr(self._channel, shape)(*args, **kwargs)

        def answer(
            request: Any, timeout: float | None = TIMEOUT_S if shape == "unary_unary" else None
        ) -> Any:
            with self._translated():
                return method(request, timeout=timeout, metadata=self._metadata)

        def answers(request: Any, timeout: float | None = None) -> Iterator[Any]:
            call = answer(request, timeout)
            try:
                with self._translated():
                    yield from call
            finally:
                call.cancel()

        return answers if shape.endswith("stream") else answer

    unary_unary = partialmethod(_method, "unary_unary")
    unary_stream = partialmethod(_method, "unary_stream")
    stream_unary = partialmethod(_method, "stream_unary")
    stream_stream = partialmethod(_method, "stream_stream")

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            code, message = error.code(), error.details() or ""
            if code == grpc.StatusCode.UNIMPLEMENTED:
                message = (
                    f"{self._server} does not serve this; is it the right service, and as new as this client?"
                )
            elif code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                hint = "; for a server with no TLS, write grpc://HOST:PORT" * (
                    "WRONG_VERSION_NUMBER" in message
                )
                message = f"{self._server} is unavailable: {message}{hint}"
            raise error_for(code, message) from None
