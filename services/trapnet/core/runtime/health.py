"""The operations port: `/metrics`, `/livez` and `/readyz`."""

import threading
from collections.abc import Iterable
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import make_wsgi_app

from trapnet.core.errors import BadInput
from trapnet.core.runtime.metrics import READY


class Health:
    """Why the process is not ready, by cause. It is ready when there is no cause."""

    def __init__(self) -> None:
        self._troubles = {"process": "starting"}

    def report(self, part: str, trouble: str | None) -> None:
        """Note what is wrong with `part`, or with None that it is well again."""
        if trouble is None:
            self._troubles.pop(part, None)
        else:
            self._troubles[part] = trouble

    def troubles(self) -> list[str]:
        return [f"{part}: {trouble}" for part, trouble in self._troubles.copy().items()]


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _Handler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *args: Any) -> None:
        """Probes are too frequent to log."""


def serve_operations(health: Health, host: str, port: int) -> int:
    """Serve from a thread until the process ends, so that a busy stage still answers. Returns the port."""
    READY.set_function(lambda: not health.troubles())
    metrics = make_wsgi_app()

    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path == "/metrics":
            body: Iterable[bytes] = metrics(environ, start_response)
            return body
        status, text = "200 OK", "ok"
        if path not in ("/livez", "/readyz"):
            status, text = "404 Not Found", "try /metrics, /livez or /readyz"
        elif path == "/readyz" and (troubles := health.troubles()):
            status, text = "503 Service Unavailable", "\n".join(troubles)
        start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode()]

    try:
        server = make_server(host, port, application, _Server, _Handler)
    except OSError as error:
        raise port_refused(host, port, error.strerror) from None
    threading.Thread(target=server.serve_forever, args=(3_600,), daemon=True).start()
    return server.server_port


def port_refused(host: str, port: int, cause: str | None) -> BadInput:
    return BadInput(f"cannot listen on {host}:{port} ({cause}); choose another port")
