"""Brings a database to this release's schema."""

import math
import re
from importlib.resources import files

from trapnet.core.errors import BadInput, TrapnetError
from trapnet.core.runtime.keys import MIN_SECRET_LENGTH
from trapnet.core.store import keys, models, programme
from trapnet.core.store.database import Connection, Database
from trapnet.core.wingbeat.starter import starter_model

#: Time-series tables and their time columns. They become hypertables where TimescaleDB is installed.
HYPERTABLES = {
    "flights": "flown_at",
    "waveforms": "flown_at",
    "answers": "flown_at",
    "heartbeats": "sent_at",
    "interval_counts": "started_at",
}

_MIGRATION_LOCK = 0x7472_6170_0001


def set_up(database: Database, *, time_zone: str, admin_key: str | None) -> None:
    """Migrate, and give a new database its time zone, the starter model and `admin_key`. Safe to repeat.

    It is one transaction under one lock, so replicas may start together and a crash leaves nothing half done.
    """
    if admin_key is not None and len(admin_key) < MIN_SECRET_LENGTH:
        raise BadInput(f"TRAPNET_ADMIN_KEY needs {MIN_SECRET_LENGTH} characters; try `openssl rand -hex 24`")
    with database.transaction() as connection:
        migrate(connection)
        programme.begin(connection, time_zone)
        models.begin(connection, starter_model())
        if admin_key:
            keys.begin(connection, admin_key)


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
