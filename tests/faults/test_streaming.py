"""Every kind of fault once, under load. `make faults` runs a hundred at random, on three brokers."""

import random
import signal
import sys

import pytest

from tests.faults.ledger import Ledger
from tests.faults.site import CONSUMERS, PIPELINE, Site
from tests.platforms import eventually, flight_items
from trapnet.client import Client
from trapnet.core.errors import Unavailable
from trapnet.v1.ingest_pb2 import UploadRequest

# The writer with its steps in the wrong order.
COMMITS_EARLY = """
from trapnet.cli.main import main
from trapnet.writer.service import _Consumer

poll = _Consumer.poll

def poll_and_commit(self, consumer):
    polled = poll(self, consumer)
    consumer.commit()
    return polled

_Consumer.poll = poll_and_commit
main(["serve", "writer"])
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        yield site


@pytest.fixture
def ledger(site):
    ledger = Ledger(site.platform, frames_per_s=250)
    site.wait_for_progress()
    yield ledger
    ledger.stop()


def audit(site, ledger):
    ledger.stop()
    site.settle()
    return ledger.audit(site.database.url())


@pytest.mark.timeout(600)
def test_nothing_acknowledged_is_lost_or_counted_twice(site, ledger):
    chance = random.Random(0)
    for name in PIPELINE:
        site.kill_service(chance, name)
        site.wait_for_progress()
    for fault in (site.freeze_consumer, site.add_and_remove_replica, site.cut_connections, site.fill_disk):
        fault(chance)
        site.wait_for_progress()
    site.send_poison(chance)
    assert not audit(site, ledger)
    assert len(ledger.flights) > 2_000
    assert site.ask("SELECT count(*) FROM dead_letters") == site.poisoned


def test_with_the_database_down_known_traps_go_on_and_the_backlog_drains(site, ledger):
    with site.down(site.database):
        before = len(ledger.flights)
        eventually(lambda: len(ledger.flights) > before + 500)
        with (
            Client(site.platform.address("gateway", "grpc"), "a new key") as client,
            pytest.raises(Unavailable),
        ):
            client.ingest_api.Upload(UploadRequest(items=flight_items(1)))
    site.wait_for_progress()
    assert not audit(site, ledger)


def test_with_kafka_down_the_gateway_refuses_retryably_and_then_recovers(site, ledger):
    request = {"trap": site.platform.new_trap(), "items": [{"time": "2025-06-02T12:00Z", "heartbeat": {}}]}
    with site.down(*site.kafkas), site.platform.http() as http:
        refusal = http.post("/v1/upload", json=request)
    assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "5")
    assert "Kafka" in refusal.json()["error"]
    site.wait_for_progress()
    assert not audit(site, ledger)


def test_services_drain_and_exit_cleanly_on_sigterm(site, ledger):
    processes = [site.services[name].child.process for name in ("gateway", *CONSUMERS)]
    for process in processes:
        process.send_signal(signal.SIGTERM)
    assert [process.wait(60) for process in processes] == [0] * 4
    site.wait_for_progress()
    assert not audit(site, ledger)


def test_the_audit_catches_a_writer_that_commits_offsets_early(site, ledger):
    writer = site.services["writer"]
    honest, writer.command = writer.command, [sys.executable, "-c", COMMITS_EARLY]
    site.kill_service(random.Random(0), "writer")
    site.wait_for_progress()
    writer.command = honest
    with site.down(site.database), site.platform.http("writer", "ops") as http:
        eventually(lambda: "database" in http.get("/readyz").text)
        site.kill_service(random.Random(0), "writer")
    site.wait_for_progress()
    assert {"lost", "heartbeats lost"} & audit(site, ledger).keys()
