import os
from contextlib import closing

import pytest
from hypothesis import settings

from infra.kafka import Kafka
from infra.timescale import timescale
from tests.platforms import REFERENCE_DATA, Standalone, Streaming, scratch_database
from trapnet.core.store.database import Database
from trapnet.core.store.setup import set_up

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    if not REFERENCE_DATA.is_dir():
        pytest.skip(f"no reference data at {REFERENCE_DATA}; set TRAPNET_REFERENCE_DATA")
    return REFERENCE_DATA


@pytest.fixture(scope="session")
def kafka_servers(tmp_path_factory):
    if servers := os.environ.get("TRAPNET_TEST_KAFKA_SERVERS"):
        yield servers
        return
    kafka = Kafka(tmp_path_factory.mktemp("kafka"))
    kafka.start()
    yield kafka.address
    kafka.kill()


@pytest.fixture(scope="session")
def database_server(tmp_path_factory):
    """A TimescaleDB on which the tests may create and drop databases."""
    if url := os.environ.get("TRAPNET_TEST_DATABASE_URL"):
        yield url
        return
    with closing(timescale(tmp_path_factory.mktemp("timescale") / "data")) as server:
        server.start()
        yield server.url()


@pytest.fixture
def database(database_server):
    """A database of this test's own, set up and empty."""
    with scratch_database(database_server) as url, Database(url) as database:
        set_up(database, time_zone="UTC", admin_key="an admin key for tests only")
        yield database


@pytest.fixture(scope="session")
def standalone(tmp_path_factory):
    with closing(Standalone(tmp_path_factory.mktemp("standalone") / "data").start()) as platform:
        yield platform


@pytest.fixture(scope="session")
def streaming(tmp_path_factory, kafka_servers, database_server):
    with (
        scratch_database(database_server) as url,
        closing(Streaming(tmp_path_factory.mktemp("streaming"), kafka_servers, url).start()) as platform,
    ):
        yield platform


@pytest.fixture(params=["standalone", "streaming"])
def platform(request):
    """Each way to run. Tests share it, so they use traps of their own and put back what else they change."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def trap(platform):
    return platform.new_trap()
