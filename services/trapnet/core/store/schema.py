"""Brings a database to this release's schema."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files

from trapnet.core.errors import TrapnetError
from trapnet.core.store.database import Connection

#: Time-series tables and their time columns. They become hypertables where TimescaleDB is installed.
HYPERTABLES = {
    "flights": "flown_at",
    "waveforms": "flown_at",
    "answers": "flown_at",
    "heartbeats": "sent_at",
    "interval_counts": "started_at",
}

_MIGRATION_LOCK = 0x7472_6170_0001


def scripts() -> dict[int, str]:
    """This release's migrations, by version."""
    folder = files("trapnet.core.store") / "migrations"
    return {int(file.name[:4]): file.read_text("utf-8") for file in folder.iterdir()}


def table_names(up_to: int) -> set[str]:
    """Our tables, which may share their schema with a city's own."""
    made = (
        re.findall(r"^CREATE TABLE (\w+)", script, re.M)
        for number, script in scripts().items()
        if number <= up_to
    )
    return set().union(*made)


def version(connection: Connection) -> int:
    (row,) = connection.execute("SELECT coalesce(max(version), 0) AS version FROM migrations")
    return int(row.version)


def migrate(connection: Connection, *, up_to: float = math.inf) -> None:
    connection.execute("SELECT pg_advisory_xact_lock(%s)", [_MIGRATION_LOCK])
    connection.execute(
        "CREATE TABLE IF NOT EXISTS migrations (version integer PRIMARY KEY, applied_at timestamptz DEFAULT now())"
    )
    applied, ours = version(connection), scripts()
    if applied > max(ours):
        raise TrapnetError(f"the database has migration {applied}, from a later release; upgrade trapnet")
    for number in sorted(number for number in ours if applied < number <= up_to):
        connection.execute(ours[number])
        connection.execute("INSERT INTO migrations (version) VALUES (%s)", [number])
    _make_hypertables(connection)


@contextmanager
def indexing_afterwards(connection: Connection) -> Iterator[None]:
    """For loading the time-series tables. Building an index at once is several times faster than growing it."""
    indexes = connection.execute(
        "SELECT * FROM pg_indexes WHERE schemaname = current_schema AND tablename = ANY(%s)",
        [list(HYPERTABLES)],
    ).fetchall()
    remakes = []
    for index in indexes:
        if index.indexname.endswith("_pkey"):
            connection.execute(f"ALTER TABLE {index.tablename} DROP CONSTRAINT {index.indexname}")
            remakes.append(
                f"ALTER TABLE {index.tablename} ADD PRIMARY KEY {index.indexdef.partition('btree')[2]}"
            )
        else:
            connection.execute(f"DROP INDEX {index.indexname}")
            remakes.append(index.indexdef)
    yield
    for remake in remakes:
        connection.execute(remake)


def _make_hypertables(connection: Connection) -> None:
    # Only a server that has loaded the library has this setting, and only there can the extension be made.
    if not connection.execute(
        "SELECT 1 AS found WHERE current_setting('timescaledb.disable_load', true) IS NOT NULL"
    ).fetchone():
        return
    connection.execute("CREATE EXTENSION IF NOT EXISTS timescaledb")
    made = connection.execute(
        "SELECT hypertable_name FROM timescaledb_information.hypertables WHERE hypertable_schema = current_schema"
    )
    for table in HYPERTABLES.keys() & table_names(version(connection)) - {
        row.hypertable_name for row in made
    }:
        connection.execute(
            "SELECT create_hypertable(%s, by_range(%s, INTERVAL '90 days'),"
            " create_default_indexes => false, migrate_data => true)",
            [table, HYPERTABLES[table]],
        )
