"""Loopback ports for servers that must come back on the same one after a restart."""

import os
import random
import socket

# Below the range that the kernel hands to outgoing connections, so none can take the port meanwhile.
_PORTS = range(12_000, 32_000)
_candidates = iter(random.Random(os.getpid()).sample(_PORTS, len(_PORTS)))


def free_port() -> int:
    for port in _candidates:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return port
    raise RuntimeError("no loopback port is free")
