"""Compose's services as processes, watched by a real Prometheus with Compose's configuration."""

import json
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from infra.ports import free_port
from infra.tools import tool
from tests.deploy.containers import pass_a_frame, pods, run_once
from tests.platforms import eventually, flight_items, scratch_database, unique
from trapnet.cli.serve import SERVICES
from trapnet.client import Client
from trapnet.core.runtime.keys import new_secret
from trapnet.core.runtime.tether import Tethered

ROOT = Path(__file__).parents[2]
SECRETS = ("POSTGRES_PASSWORD", "GRAFANA_PASSWORD", "TRAPNET_ADMIN_KEY", "TRAPNET_DASHBOARD_SECRET")
KEY = new_secret()


def rendered(**variables):
    command = [tool("docker-compose"), "--env-file", "/dev/null", "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def running(tmp_path_factory, kafka_servers, database_server):
    with scratch_database(database_server) as url:
        servers = {"TRAPNET_DATABASE_URL": url, "TRAPNET_KAFKA_SERVERS": kafka_servers}
        config = rendered(
            **dict.fromkeys(SECRETS, KEY), **servers, TRAPNET_TOPIC_PREFIX=unique("compose") + "."
        )
        services = json.loads(config.stdout)["services"]
        run_once(services["setup"]["command"], services["setup"]["environment"])
        containers = {name: (services[name]["command"], services[name]["environment"]) for name in SERVICES}
        with pods(containers, tmp_path_factory.mktemp("compose")) as running:
            pass_a_frame(running, KEY)
            yield running


def test_there_is_no_default_password_and_nothing_listens_beyond_loopback():
    for missing in SECRETS:
        assert missing in rendered(**{name: KEY for name in SECRETS if name != missing}).stderr
    services = json.loads(rendered(**dict.fromkeys(SECRETS, KEY)).stdout)["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {
        "127.0.0.1"
    }
    assert all(re.search(r":v?\d+\.\d+\.\d+", service["image"]) for service in services.values())
    assert all("healthcheck" in service for name, service in services.items() if name != "setup")


def test_every_grafana_query_returns_data(running, tmp_path):
    config = (ROOT / "infra/prometheus/prometheus.yml").read_text().replace("15s", "500ms")
    for name, pod in running.items():
        config = config.replace(f"- {name}:7409", f"- {pod.address('ops')}")
    (tmp_path / "prometheus.yml").write_text(
        config.replace("rules.yml", str(ROOT / "infra/prometheus/rules.yml"))
    )
    address = f"127.0.0.1:{free_port()}"
    panels = json.loads((ROOT / "infra/grafana/operations.json").read_text())["panels"]
    queries = {
        target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]
    }
    assert len(queries) > 12

    def answered(query):
        with suppress(httpx.HTTPError):
            response = httpx.get(f"http://{address}/api/v1/query", params={"query": query}, trust_env=False)
            return any(
                series["value"][1] != "NaN" for series in response.raise_for_status().json()["data"]["result"]
            )

    def all_answered():
        assert next(gateway.upload(flight_items(5), trap="first")).accepted
        queries.difference_update(list(filter(answered, queries)))
        return not queries

    command = [tool("prometheus"), "--config.file=prometheus.yml", f"--web.listen-address={address}"]
    prometheus = Tethered([*command, "--storage.tsdb.path=data"], cwd=tmp_path)
    try:
        with Client(running["gateway"].address("grpc"), KEY) as gateway, suppress(AssertionError):
            eventually(all_answered)
        assert not queries
        eventually(lambda: answered(f"count(trapnet_ready == 1) == {len(SERVICES)}"))
    finally:
        prometheus.kill()
