"""The rollups as arrays, so that five years of a city are read in a few thousand rows.

A pack holds one number for each trap, indexed by its id; the hourly kinds hold 24. Packs are only a cache:
`settle` remakes those of every day that has changed, and each reader calls it first.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from trapnet.core.store.database import Connection
from trapnet.core.store.effort import local_day
from trapnet.core.store.plans import joining_in_bulk
from trapnet.core.store.spans import DATED, DURING, of_days

HOURS = 24

_PACK_LOCK = 0x7472_6170_0010
_DAYS_AT_ONCE = 64
_ENTRY = np.dtype([("index", ">i4"), ("value", ">f8")])
_EPOCH_DAY = "DATE '1970-01-01'"

_MERGE_LIFE = """
    WITH gone AS (
        DELETE FROM life WHERE day = ANY(%(days)s) AND (day, trap_id) IN (
            SELECT day, trap_id FROM life WHERE day = ANY(%(days)s) GROUP BY 1, 2 HAVING count(*) > 1
        ) RETURNING *
    )
    INSERT INTO life SELECT day, trap_id, sum(flights), sum(answered), true, range_agg(alive), range_agg(fan_off)
    FROM gone GROUP BY 1, 2 ORDER BY 1, 2
"""
# `reviewed` is what people said of the flights that they reviewed, and `overridden` what the machine had said.
_DAILY = f"""
    SELECT 'count', model_id, taxon, sex, day, trap_id, count::float8
    FROM daily_counts WHERE day = ANY(%(days)s) AND count <> 0
    UNION ALL
    SELECT kind, 0, '', '', day, trap_id, value FROM (SELECT * FROM trap_days WHERE day = ANY(%(days)s) OFFSET 0) t,
    LATERAL (VALUES ('effort', covered_s), ('awaiting', (flights - answered)::float8 / nullif(flights, 0)))
        AS v (kind, value)
    WHERE value > 0 OR kind = 'effort'
    UNION ALL
    SELECT kind, 0, '', '', day, trap_id, value FROM counter_days(%(days)s),
    LATERAL (VALUES ('counter', count), ('counter_effort', covered_s)) AS v (kind, value)
    UNION ALL
    SELECT v.kind, model_id, v.taxon, v.sex, {local_day("flown_at")}, trap_id, 1
    FROM reviews r, LATERAL (
        SELECT model_id, machine_taxon, machine_sex, machine_rank FROM detections d
        WHERE (d.flown_at, d.digest) = (r.flown_at, r.digest) AND doubtful_time IS NULL AND {DURING} LIMIT 1
    ) AS d, LATERAL (
        VALUES ('reviewed', taxon, sex, rank), ('overridden', machine_taxon, machine_sex, machine_rank)
    ) AS v (kind, taxon, sex, rank)
    WHERE in_force AND v.rank <> 'none' AND {DURING} AND {local_day("flown_at")} = ANY(%(days)s)
"""
_HOURLY = f"""
    SELECT 'hour', 0, taxon, sex, {local_day("flown_at")},
        trap_id * {HOURS} + date_part('hour', flown_at AT TIME ZONE %(zone)s)::integer, 1::float8
    FROM ({DATED}) AS detected WHERE rank <> 'none'
"""


class Series(NamedTuple):
    """What a run of packs counts."""

    kind: str
    model_id: int = 0
    taxon: str = ""
    sex: str = ""


def settle(connection: Connection) -> None:
    """Bring the packs up to date. This commits, so call it before anything else in a transaction."""
    if connection.execute("SELECT day FROM stale_days LIMIT 1").fetchone():
        stale = [row.day for row in connection.execute("SELECT DISTINCT day FROM stale_days ORDER BY 1")]
        for start in range(0, len(stale), _DAYS_AT_ONCE):
            _repack(connection, stale[start : start + _DAYS_AT_ONCE])


def settle_hours(connection: Connection, days: Collection[date]) -> None:
    """Make the hourly packs that these days lack. Few days are ever asked for, so they are made on demand."""
    made = "SELECT day FROM packs WHERE kind = 'hour_effort' AND day = ANY(%s)"
    for day in sorted(set(days) - {row.day for row in connection.execute(made, [list(days)])}):
        zone = _take_turn(connection)
        if not connection.execute(made, [[day]]).fetchone():
            arguments = _bounds([day], zone)
            effort = (Series("hour_effort"), day, _hourly_effort(connection, arguments, zone))
            with joining_in_bulk(connection):
                _store(connection, [*_packed(connection, _HOURLY, arguments), effort])
        connection.commit()


def hold(connection: Connection) -> None:
    """Keep packers out until this transaction ends."""
    connection.execute("SELECT pg_advisory_xact_lock(%s)", [_PACK_LOCK])


def series_in(connection: Connection, kinds: Sequence[str], first: date, last: date) -> list[Series]:
    query = (
        "SELECT DISTINCT kind, model_id, taxon, sex FROM packs WHERE kind = ANY(%s) AND day BETWEEN %s AND %s"
    )
    return [Series(*row) for row in connection.execute(query, [list(kinds), first, last])]


def read(
    connection: Connection, wanted: Sequence[Series], first: date, last: date
) -> dict[Series, tuple[NDArray[np.int32], list[NDArray[Any]]]]:
    """For each series, its days since 1970 and their packs, in blocks of rows that share a type and a width.

    It is one statement, so counts and effort are of the same moment.
    """
    rows = connection.execute(
        f"""
        SELECT place, blocks.* FROM unnest(%s::text[], %s::integer[], %s::text[], %s::text[])
            WITH ORDINALITY AS w (kind, model_id, taxon, sex, place),
        LATERAL (
            SELECT dtype, string_agg(int4send(day - {_EPOCH_DAY}), '') AS days, string_agg(data, '') AS data
            FROM packs p WHERE (p.kind, p.taxon, p.sex, p.model_id) = (w.kind, w.taxon, w.sex, w.model_id)
                AND day BETWEEN %s AND %s
            GROUP BY dtype, octet_length(data)
        ) AS blocks
        """,
        [*map(list, zip(*wanted, strict=True)), first, last],
        binary=True,
    )
    found: dict[Series, tuple[NDArray[np.int32], list[NDArray[Any]]]] = {}
    for row in rows:
        days = np.frombuffer(row.days, ">i4").astype(np.int32)
        before, blocks = found.get(wanted[row.place - 1], (days[:0], []))
        block = np.frombuffer(row.data, row.dtype).reshape(len(days), -1)
        found[wanted[row.place - 1]] = (np.concatenate([before, days]), [*blocks, block])
    return found


def _take_turn(connection: Connection) -> ZoneInfo:
    hold(connection)
    # A pack that a crash loses is made again, since its day is then still noted as stale.
    connection.execute("SET LOCAL synchronous_commit = off")
    (programme,) = connection.execute("SELECT time_zone FROM programme")
    return ZoneInfo(programme.time_zone)


def _repack(connection: Connection, days: list[date]) -> None:
    zone = _take_turn(connection)
    # The notes go first: a writer that commits after this leaves a note of its own.
    noted = connection.execute(
        "WITH gone AS (DELETE FROM stale_days WHERE day = ANY(%s) RETURNING day) SELECT DISTINCT day FROM gone",
        [days],
    )
    if days := [row.day for row in noted]:
        arguments = _bounds(days, zone)
        connection.execute(_MERGE_LIFE, arguments)
        connection.execute("DELETE FROM packs WHERE day = ANY(%(days)s)", arguments)
        _store(connection, list(_packed(connection, _DAILY, arguments)))
    connection.commit()


def _bounds(days: list[date], zone: ZoneInfo) -> dict[str, Any]:
    return {"days": days, "zone": zone.key, **of_days(min(days), max(days), zone)}


def _packed(
    connection: Connection, query: str, arguments: dict[str, Any]
) -> Iterator[tuple[Series, date, NDArray[np.floating]]]:
    rows = connection.execute(
        f"""
        SELECT kind, model_id, taxon, sex, day, string_agg(int4send(place) || float8send(value), '') AS entries,
            (SELECT max(id) + 1 FROM traps) AS width
        FROM ({query}) AS q (kind, model_id, taxon, sex, day, place, value)
        WHERE day = ANY(%(days)s) GROUP BY 1, 2, 3, 4, 5
        """,
        arguments,
        binary=True,
    )
    for row in rows:
        entries = np.frombuffer(row.entries, _ENTRY)
        width = row.width * (HOURS if row.kind == "hour" else 1)
        yield Series(*row[:4]), row.day, np.bincount(entries["index"], entries["value"], width).astype(float)


def _hourly_effort(connection: Connection, arguments: dict[str, Any], zone: ZoneInfo) -> NDArray[np.floating]:
    rows = connection.execute(
        "SELECT trap_id, date_part('epoch', lower(span)) AS began, date_part('epoch', upper(span)) AS ended"
        " FROM trap_days, unnest(covered) AS span WHERE day = ANY(%(days)s)",
        arguments,
    ).fetchall()
    trap, began, ended = np.array(rows, float).reshape(-1, 3, 1).transpose(1, 0, 2)
    # Some zones change their clocks by half an hour.
    starts = np.arange(arguments["began"].timestamp(), arguments["ended"].timestamp(), 1_800)
    hours = np.array([datetime.fromtimestamp(start, zone).hour for start in starts])
    seconds = (np.minimum(ended, starts + 1_800) - np.maximum(began, starts)).clip(0)
    return np.bincount((trap.astype(int) * HOURS + hours).ravel(), seconds.ravel(), HOURS).astype(float)


def _store(connection: Connection, made: Iterable[tuple[Series, date, NDArray[np.floating]]]) -> None:
    with connection.cursor().copy("COPY packs FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["text", "integer", "text", "text", "date", "text", "bytea"])
        for series, day, values in made:
            whole = values.max() < 2**16 and (values == values.round()).all()
            dtype = "<f4" if not whole else "u1" if values.max() < 2**8 else "<u2"
            copy.write_row((*series, day, dtype, values.astype(dtype).tobytes()))
