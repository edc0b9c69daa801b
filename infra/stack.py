"""The streaming platform as local processes: `python -m infra.stack [FOLDER]`."""

import os
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from infra.kafka import Kafka
from infra.ports import free_port
from infra.timescale import timescale
from trapnet.cli.serve import SERVICES
from trapnet.core.runtime.data_folder import DataFolder
from trapnet.core.runtime.keys import new_secret
from trapnet.core.runtime.tether import Tethered

TRAPNET = [sys.executable, "-m", "trapnet"]


class Service:
    """One `trapnet serve` process, which keeps its ports across restarts."""

    def __init__(self, name: str, settings: Mapping[str, str], folder: Path) -> None:
        self.name = name
        ports = {f"TRAPNET_{kind}_PORT": str(free_port()) for kind in ("GRPC", "HTTP", "OPS")}
        self.settings = {**ports, **settings}
        self.journal = folder / f"{name}.log"
        self.command = [*TRAPNET, "serve", name]
        self.child: Tethered | None = None

    def address(self, kind: str) -> str:
        return f"127.0.0.1:{self.settings[f'TRAPNET_{kind.upper()}_PORT']}"

    def start(self) -> None:
        self.stop()
        with self.journal.open("ab") as output:
            environment = {**os.environ, **self.settings}
            self.child = Tethered(self.command, env=environment, stdout=output, stderr=output)

    @property
    def alive(self) -> bool:
        return self.child is not None and self.child.alive

    def wait_ready(self, timeout_s: float = 120) -> None:
        deadline = time.monotonic() + timeout_s
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while self.alive and time.monotonic() < deadline:
            try:
                direct.open(f"http://{self.address('ops')}/readyz", timeout=5).close()
                return
            except OSError:
                time.sleep(0.1)
        raise RuntimeError(f"{self.name} is not ready:\n{self.journal.read_text()[-3_000:]}")

    def stop(self) -> None:
        if self.child:
            self.child.stop()

    def kill(self) -> None:
        if self.child:
            self.child.kill()


class Stack:
    """Every service, on the Kafka and the database that `settings` name."""

    def __init__(self, settings: Mapping[str, str], folder: Path) -> None:
        self.settings = dict(settings)
        folder.mkdir(parents=True, exist_ok=True)
        self.services = {name: Service(name, settings, folder) for name in SERVICES}

    @property
    def addresses(self) -> dict[str, str]:
        """The variables through which clients, the dashboard among them, find the services."""
        variables = {
            "query": "TRAPNET_SERVER",
            "gateway": "TRAPNET_GATEWAY",
            "wing-image": "TRAPNET_WING_IMAGE",
        }
        return {
            variables[name]: self.services[name].address("grpc")
            for name in variables
            if name in self.services
        }

    def start(self) -> None:
        subprocess.run([*TRAPNET, "setup"], env={**os.environ, **self.settings}, check=True)
        for service in self.services.values():
            service.settings |= self.addresses
            service.start()
        for service in self.services.values():
            service.wait_ready()

    def restart_the_dead(self) -> list[str]:
        """Do what Kubernetes would. Returns their names."""
        dead = [service for service in self.services.values() if not service.alive]
        for service in dead:
            service.start()
        return [service.name for service in dead]

    def close(self) -> None:
        for service in self.services.values():
            if service.child:
                service.child.process.terminate()
        for service in self.services.values():
            service.stop()


def main(path: Path) -> None:
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    folder = DataFolder(path.absolute())
    with ExitStack() as running:
        running.enter_context(folder.owned())
        if not folder.key_file.exists():
            folder.save_admin_key(new_secret())
        database = running.enter_context(closing(timescale(folder.path / "timescale")))
        database.start()
        kafka = Kafka(folder.path / "kafka")
        running.callback(kafka.stop)
        kafka.start()
        settings = {
            "TRAPNET_DATABASE_URL": database.url(),
            "TRAPNET_KAFKA_SERVERS": kafka.address,
            "TRAPNET_ADMIN_KEY": folder.admin_key(),
        }
        stack = running.enter_context(closing(Stack(settings, folder.path / "logs")))
        gateway, query = stack.services["gateway"], stack.services["query"]
        gateway.settings |= {"TRAPNET_GRPC_PORT": "7400", "TRAPNET_HTTP_PORT": "7401"}
        query.settings |= {"TRAPNET_GRPC_PORT": "7410"}
        wing_image = stack.services["wing-image"]
        wing_image.settings |= {"TRAPNET_GRPC_PORT": "7420", "TRAPNET_HTTP_PORT": "7421"}
        dashboard = stack.services["dashboard"]
        dashboard.settings |= {
            "TRAPNET_HTTP_PORT": "7402",
            "TRAPNET_GATEWAY_URL": f"http://{gateway.address('http')}",
        }
        stack.start()
        print(
            f"The stack is ready. Logs are in {path / 'logs'}. Ctrl-C stops it, and keeps its data.\n"
            f"  Kafka     {kafka.address}\n"
            f"  Database  {database.url()}\n"
            f"  Gateway   {gateway.address('grpc')} (gRPC), http://{gateway.address('http')}\n"
            f"  Query     {query.address('grpc')} (gRPC)\n"
            f"  Wings     {wing_image.address('grpc')} (gRPC), http://{wing_image.address('http')}\n"
            f"  Dashboard http://{dashboard.address('http')} (sign in with the key in {folder.key_file})\n"
            f"export TRAPNET_KEY=$(cat {folder.key_file})",
            *(f"{name}={address}" for name, address in stack.addresses.items()),
            flush=True,
        )
        while not stopping.wait(1):
            for name in stack.restart_the_dead():
                print(f"{name} stopped, and was started again; see its log", file=sys.stderr)


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "build/stack"))
