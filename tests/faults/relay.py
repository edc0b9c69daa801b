"""A loopback relay in front of a test's own server, whose connections can be cut."""

import socket
import threading
from contextlib import suppress

from infra.ports import free_port


class Relay:
    def __init__(self, family, target):
        self.port = free_port()
        self.refusing = False
        self._family, self._target = family, target
        self._open = set()
        self._listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        for connection in self._open.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, near):
        with near, socket.socket(self._family) as far, suppress(OSError):
            if self.refusing:
                return
            far.connect(self._target)
            for end in (near, far):
                if end.family == socket.AF_INET:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._open |= {near, far}
            (back := threading.Thread(target=_pump, args=(far, near), daemon=True)).start()
            _pump(near, far)
            back.join()
            self._open -= {near, far}


def _pump(source, sink):
    buffer = memoryview(bytearray(2**18))
    with suppress(OSError):
        while size := source.recv_into(buffer):
            sink.sendall(buffer[:size])
    for end in (source, sink):
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
