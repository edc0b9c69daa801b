"""A backup is a ZIP file of `manifest.json` and one binary COPY stream for each table, from one snapshot.

It holds no trace of TimescaleDB, so it restores into either kind of database.
"""

import json
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from graphlib import TopologicalSorter
from typing import IO, Any

from psycopg import errors, pq, sql

from trapnet.core.errors import BadInput
from trapnet.core.store import schema
from trapnet.core.store.database import Connection
from trapnet.core.surveillance.table import ZIP_ERRORS

FORMAT_VERSION = 1

#: Its transaction ids mean nothing on another server.
_LEFT_OUT = {"arrivals"}
#: Samples, photos and weights hardly compress.
_UNCOMPRESSED = {"waveforms", "wing_photos", "wing_answers", "models"}
#: What `set_up` alone fills. A row in any other table is a programme's data, which a restore never replaces.
_SEEDED = {"programme", "keys", "models", "activations", "alert_rules"}
_BLOCK_BYTES = 4 * 2**20


def write(connection: Connection, output: IO[bytes], advance: Callable[[int], None]) -> dict[str, int]:
    """Returns the rows in each table. `advance` is told of each table done."""
    connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
    version, tables = schema.version(connection), _tables(connection)
    rows = {}
    with zipfile.ZipFile(output, "w", compresslevel=1) as archive:
        for table, columns in tables.items():
            archive.compression = zipfile.ZIP_STORED if table in _UNCOMPRESSED else zipfile.ZIP_DEFLATED
            statement = sql.SQL("COPY (SELECT {} FROM {}) TO STDOUT (FORMAT binary)")
            with archive.open(f"{table}.copy", "w", force_zip64=True) as member:
                rows[table] = _copy_out(
                    connection, statement.format(_names(columns), sql.Identifier(table)), member
                )
            advance(1)
        manifest = {"format": FORMAT_VERSION, "schema": version, "columns": tables, "rows": rows}
        archive.writestr("manifest.json", json.dumps(manifest, indent=1))
    return rows


def restore(connection: Connection, source: IO[bytes], advance: Callable[[int], None]) -> dict[str, int]:
    """Load a backup into a database with no data, and migrate it. It is one transaction: all or nothing."""
    try:
        with zipfile.ZipFile(source) as archive:
            manifest = _manifest(archive)
            tables = _make_room(connection, manifest["schema"])
            if {table: manifest["columns"].get(table) for table in tables} != tables:
                raise BadInput("the backup's tables are not those of its schema version")
            (before,) = connection.execute(
                "SELECT coalesce(max(keyring_version), 0) AS version FROM programme"
            )
            connection.execute(sql.SQL("TRUNCATE {}").format(_names([*tables, *_LEFT_OUT])))
            with schema.indexing_afterwards(connection):
                for table, columns in tables.items():
                    _copy_in(connection, table, columns, archive.open(f"{table}.copy"))
                    advance(1)
    except BadInput:
        raise
    except (KeyError, *ZIP_ERRORS) as error:
        raise BadInput(f"the file is not a whole trapnet backup ({error}); nothing was restored") from None
    _continue_ids(connection, list(tables))
    # Services that are already running must see that the keys have changed.
    connection.execute("UPDATE programme SET keyring_version = keyring_version + %s + 1", [before.version])
    schema.migrate(connection)
    connection.execute(sql.SQL("ANALYZE {}").format(_names(list(tables))))
    rows: dict[str, int] = manifest["rows"]
    return rows


def _copy_out(connection: Connection, statement: sql.Composed, output: IO[bytes]) -> int:
    """Returns how many rows there were. psycopg's own loop would go through its waiting machinery for each."""
    server, block = connection.pgconn, bytearray()
    results = [server.exec_(statement.as_bytes(connection))]
    if results[0].status == pq.ExecStatus.COPY_OUT:
        with ThreadPoolExecutor(1) as writer:
            written = writer.submit(int)
            while (row := server.get_copy_data(0))[0] > 0:
                block += row[1]
                if len(block) >= _BLOCK_BYTES:
                    written.result()
                    written, block = writer.submit(output.write, block), bytearray()
            written.result()
        output.write(block)
        results = list(iter(server.get_result, None))
    if results[0].status != pq.ExecStatus.COMMAND_OK:
        raise errors.error_from_result(results[0])
    return results[0].command_tuples or 0


def _copy_in(connection: Connection, table: str, columns: list[str], source: IO[bytes]) -> None:
    statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT binary)").format(
        sql.Identifier(table), _names(columns)
    )
    with source, connection.cursor().copy(statement) as copy:
        while block := source.read(_BLOCK_BYTES):
            copy.write(block)


def _manifest(archive: zipfile.ZipFile) -> dict[str, Any]:
    try:
        with archive.open("manifest.json") as member:
            manifest = json.loads(member.read(_BLOCK_BYTES))
        later = int(manifest["format"]) > FORMAT_VERSION or manifest["schema"] not in schema.scripts()
        manifest |= {"columns": dict(manifest["columns"]), "rows": dict(manifest["rows"])}
    except (ValueError, TypeError, RecursionError, OverflowError):
        raise BadInput("the backup's manifest is damaged; nothing was restored") from None
    if later:
        raise BadInput("the backup is from a later release; upgrade trapnet")
    return dict(manifest)


def _make_room(connection: Connection, version: int) -> dict[str, list[str]]:
    schema.migrate(connection, up_to=version)
    if schema.version(connection) != version:
        raise BadInput(
            "the backup is from an earlier release; restore it into a new data folder, or into a database on "
            "which `trapnet setup` has not yet run"
        )
    tables = _tables(connection)
    connection.execute(sql.SQL("LOCK {}").format(_names(list(tables))))
    for table in tables:
        seeded_rows = 1 if table == "models" else None if table in _SEEDED else 0
        query = sql.SQL("SELECT FROM {} LIMIT 2").format(sql.Identifier(table))
        if seeded_rows is not None and connection.execute(query).rowcount > seeded_rows:
            raise BadInput(f"this instance already has {table.replace('_', ' ')}; restore into a new one")
    return tables


def _tables(connection: Connection) -> dict[str, list[str]]:
    """Our tables' stored columns. A table comes after those that it refers to."""
    rows = connection.execute(
        """
        SELECT name,
            ARRAY(
                SELECT attname::text FROM pg_attribute
                WHERE attrelid = to_regclass(name) AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
                ORDER BY attnum
            ) AS columns,
            ARRAY(
                SELECT confrelid::regclass::text FROM pg_constraint
                WHERE conrelid = to_regclass(name) AND contype = 'f' AND confrelid <> conrelid
            ) AS referred
        FROM unnest(%s::text[]) AS name WHERE to_regclass(name) IS NOT NULL ORDER BY name
        """,
        [list(schema.table_names(schema.version(connection)) - _LEFT_OUT)],
    ).fetchall()
    columns = {row.name: row.columns for row in rows}
    return {
        name: columns[name] for name in TopologicalSorter({r.name: r.referred for r in rows}).static_order()
    }


def _continue_ids(connection: Connection, tables: list[str]) -> None:
    identities = connection.execute(
        "SELECT attrelid::regclass::text AS name, attname FROM pg_attribute"
        " WHERE attidentity <> '' AND attrelid = ANY(%s::text[]::regclass[])",
        [tables],
    )
    for table, column in identities.fetchall():
        query = sql.SQL("SELECT setval(pg_get_serial_sequence(%s, %s), max({})) FROM {}")
        connection.execute(query.format(sql.Identifier(column), sql.Identifier(table)), [table, column])


def _names(names: list[str]) -> sql.Composed:
    return sql.SQL(", ").join(map(sql.Identifier, names))
