"""Runs containers' commands and environments as plain processes, each on a loopback address of its own."""

import os
import random
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx

from infra.stack import TRAPNET, Service
from tests.platforms import eventually, flight_items
from trapnet.client import Client


class Pod(Service):
    def address(self, kind):
        return f"{self.settings['TRAPNET_HOST']}:{ {'grpc': 7400, 'http': 7401, 'ops': 7409}[kind] }"


def run_once(arguments, environment):
    subprocess.run([*TRAPNET, *arguments], env=os.environ | environment, check=True)


@contextmanager
def pods(containers, folder: Path):
    """`containers` maps host names to (arguments, environment).

    Only what a container network would give is changed: 0.0.0.0 and the host names become these addresses.
    """
    network = f"127.{random.randrange(1, 250)}.{random.randrange(250)}"
    hosts = {name: f"{network}.{number}" for number, name in enumerate(containers, 1)}
    running = {}
    try:
        for name, (arguments, environment) in containers.items():
            assert environment["TRAPNET_HOST"] == "0.0.0.0"
            pod = running[arguments[-1]] = Pod(arguments[-1], {}, folder)
            pod.command, pod.settings = [*TRAPNET, *arguments], environment | {"TRAPNET_HOST": hosts[name]}
            for variable, value in environment.items():
                if (host := value.removeprefix("grpc://").removesuffix(":7400")) in hosts:
                    pod.settings[variable] = value.replace(host, hosts[host])
            pod.start()
        for pod in running.values():
            pod.wait_ready()
        yield running
    finally:
        for pod in running.values():
            pod.kill()


def pass_a_frame(running, key):
    with (
        Client(running["query"].address("grpc"), key) as query,
        Client(running["gateway"].address("grpc"), key) as gateway,
    ):
        query.add_trap("first", 43.6, 3.9, simulated=True)
        (result,) = gateway.upload(flight_items(1), trap="first")
        assert [each.id for each in eventually(lambda: list(query.detections()))] == result.flight_ids
    page = httpx.get(f"http://{running['dashboard'].address('http')}", follow_redirects=True, trust_env=False)
    assert page.status_code == 200
