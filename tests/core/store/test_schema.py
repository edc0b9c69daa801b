from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.platforms import scratch_database
from trapnet.core.errors import TrapnetError
from trapnet.core.store.database import Database
from trapnet.core.store.schema import HYPERTABLES
from trapnet.core.store.setup import set_up


def test_replicas_may_set_up_together(database_server):
    def replica(_number):
        with Database(url) as database:
            set_up(database, time_zone="Europe/Paris", admin_key="the one admin key of this test")

    with scratch_database(database_server) as url, Database(url) as database:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(replica, range(4)))
        with database.transaction() as connection:
            tables = ("keys", "models", "programme", "timescaledb_information.hypertables")
            rows = [connection.execute(f"SELECT FROM {table}").rowcount for table in tables]
            stored = connection.execute("SELECT keys::text AS text FROM keys").fetchone().text
    assert rows == [1, 1, 1, len(HYPERTABLES)]
    assert b"the one".hex() not in stored
    assert "the one" not in stored


def test_a_database_from_a_later_release_is_left_alone(database):
    with database.transaction() as connection:
        connection.execute("INSERT INTO migrations (version) VALUES (9999)")
    with pytest.raises(TrapnetError, match="later release"):
        set_up(database, time_zone="UTC", admin_key=None)
