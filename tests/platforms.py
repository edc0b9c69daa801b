"""A running trapnet, standalone or streaming, behind one face."""

import os
import re
import subprocess
import time
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import numpy as np
import psycopg
from psycopg.conninfo import make_conninfo

from infra.stack import TRAPNET, Stack
from trapnet.client import Client
from trapnet.client.recordings import recording_item
from trapnet.core.runtime.keys import new_secret
from trapnet.core.runtime.tether import Tethered
from trapnet.core.store.embedded import running_url
from trapnet.core.wingbeat.frame import RATE_HZ
from trapnet.core.wingbeat.simulator import simulate_flights

JUNE = datetime(2025, 6, 2, 12, tzinfo=UTC)
#: Real recordings, photos and trap records, whose licences keep them out of this repository.
REFERENCE_DATA = Path(
    os.environ.get("TRAPNET_REFERENCE_DATA", Path(__file__).parents[2] / "shared/data")
).resolve()


def unique(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:10]}"


def eventually(probe, timeout_s=90):
    """The first true result of `probe`."""
    deadline = time.monotonic() + timeout_s
    while not (result := probe()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout_s} s"
        time.sleep(0.05)
    return result


def flight_items(count, *, seed=0, start=JUNE, step_s=1, temperature_c=25.0):
    """Distinct simulated flights."""
    flights = simulate_flights(count, np.random.default_rng(seed), temperature_c=temperature_c)
    return [
        recording_item(
            samples, RATE_HZ, start + timedelta(seconds=step_s * index), temperature_c=temperature_c
        )
        for index, samples in enumerate(flights.samples)
    ]


@contextmanager
def scratch_database(server_url):
    """The address of a new, empty database on this server."""
    name = unique("test")
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    try:
        yield make_conninfo(server_url, dbname=name)
    finally:
        with psycopg.connect(server_url, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


class Platform:
    """Has `key`, `database_url`, `address(service, protocol)`, and the admin's clients `query` and `gateway`."""

    scheme = ""

    def connect(self):
        self.query, self.gateway = self.client("query", self.key), self.client("gateway", self.key)

    def client(self, service, key):
        return Client(self.scheme + self.address(service, "grpc"), key)

    def close(self):
        self.query.close()
        self.gateway.close()

    def new_trap(self, **fields):
        return self.query.add_trap(unique("trap"), 43.61234, 3.87654, simulated=True, **fields).name

    def send(self, trap, items):
        return list(self.gateway.upload(items, trap=trap))

    def detections(self, trap, count, **wanted):
        """The trap's detections, once it has at least `count`."""
        found = []

        def arrived():
            found[:] = self.query.detections(traps=[trap], **wanted)
            return len(found) >= count

        eventually(arrived)
        return found

    def http(self, service="gateway", protocol="http", key=None):
        headers = {"Authorization": f"Bearer {key or self.key}"}
        url = f"http://{self.address(service, protocol)}"
        return httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60)

    def run(self, *arguments, check=True, **variables):
        """Run a client command as a user would."""
        done = subprocess.run(
            [*TRAPNET, *map(str, arguments)],
            env=os.environ | self.environment() | variables,
            capture_output=True,
            text=True,
        )
        assert not check or done.returncode == 0, done.stderr
        return done


class Standalone(Platform):
    def __init__(self, folder):
        self.folder = folder

    def start(self):
        journal = self.folder.with_suffix(".log")
        with journal.open("ab") as errors:
            self.child = Tethered(
                [*TRAPNET, "up", "--data", self.folder, "--port", "0"],
                env=os.environ | {"TRAPNET_TIME_ZONE": "UTC"},
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        line = self.child.process.stdout.readline()
        assert "ready" in line, journal.read_text()
        self._addresses = dict(re.findall(r"(\w+) (?:http://)?(127\.0\.0\.1:\d+)", line))
        self.key = (self.folder / "admin.key").read_text().strip()
        self.database_url = running_url(self.folder)
        self.connect()
        return self

    def address(self, _service, protocol):
        return self._addresses["metrics" if protocol == "ops" else protocol]

    def environment(self):
        return {"TRAPNET_DATA": str(self.folder)}

    def close(self):
        super().close()
        self.child.stop()


class Streaming(Platform):
    def __init__(self, folder, kafka_servers, database_url, **settings):
        self.key = new_secret()
        self.database_url = database_url
        self.settings = settings = {
            "kafka_servers": kafka_servers,
            "database_url": database_url,
            "admin_key": self.key,
            "topic_prefix": unique("test") + ".",
            "topic_partitions": 3,
            **settings,
        }
        self.stack = Stack(
            {f"TRAPNET_{name.upper()}": str(value) for name, value in settings.items()}, folder
        )

    def start(self, only=None):
        if only:
            self.stack.services = {name: self.stack.services[name] for name in only}
        self.stack.start()
        self.connect()
        return self

    def address(self, service, protocol):
        return self.stack.services[service].address(protocol)

    def environment(self):
        return {"TRAPNET_KEY": self.key, **self.stack.addresses}

    def close(self):
        super().close()
        self.stack.close()
