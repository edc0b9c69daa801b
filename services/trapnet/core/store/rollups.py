"""Keeps `daily_counts` and `life` equal to a recount of the detections.

Locks are always taken in one order, so that writers cannot deadlock: the rollup lock, then flights and their
answers by key, then counts by key.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from trapnet.core.store import effort, packs
from trapnet.core.store.database import Connection

Key = tuple[datetime, int]

_ROLLUP_LOCK = 0x7472_6170_0002

#: The columns that a change to the counts needs, in the order that `adding` takes them.
_COUNTED = "flown_at, trap_id, model_id, taxon, sex"
_IS_COUNTED = "rank <> 'none' AND doubtful_time IS NULL"
#: Matches the flights of `chosen(keys)`. The bounds let TimescaleDB skip the other chunks.
CHOSEN = """
    flown_at BETWEEN %(first)s AND %(last)s
    AND (flown_at, digest) IN (SELECT * FROM unnest(%(times)b::timestamptz[], %(digests)b::bigint[]))
"""


def chosen(keys: Sequence[Key]) -> dict[str, object]:
    times, digests = (list(column) for column in zip(*keys, strict=True))
    return {"times": times, "digests": digests, "first": min(times), "last": max(times)}


def adding(changes: str) -> str:
    """The statement that adds a query's `(flown_at, trap_id, model_id, taxon, sex, change)` to the counts."""
    return f"""
        INSERT INTO daily_counts
        SELECT (flown_at AT TIME ZONE (SELECT time_zone FROM programme))::date,
            trap_id, model_id, taxon, sex, sum(change)
        FROM ({changes}) AS changes ({_COUNTED}, change)
        GROUP BY 1, 2, 3, 4, 5 HAVING sum(change) <> 0
        ORDER BY 1, 2, 3, 4, 5
        ON CONFLICT (day, trap_id, model_id, taxon, sex) DO UPDATE SET count = daily_counts.count + excluded.count
    """


def join_writers(connection: Connection) -> None:
    """Call first in a transaction that changes what is counted. Waits while the counts are being rebuilt."""
    connection.execute("SELECT pg_advisory_xact_lock_shared(%s)", [_ROLLUP_LOCK])


def hold_writers(connection: Connection) -> None:
    connection.execute("SELECT pg_advisory_xact_lock(%s)", [_ROLLUP_LOCK])


def rebuild(connection: Connection) -> None:
    hold_writers(connection)
    packs.hold(connection)
    connection.execute("DELETE FROM daily_counts; DELETE FROM packs")
    effort.rebuild(connection)
    for window in effort.windows(connection):
        connection.execute(
            adding(f"SELECT {_COUNTED}, 1 FROM ({effort.DETECTED}) AS d WHERE rank <> 'none'"), window
        )


@contextmanager
def recounting(connection: Connection, keys: Sequence[Key]) -> Iterator[None]:
    """Lock these detections while the caller changes their answers or reviews, then move their counts."""
    join_writers(connection)
    arguments = chosen(keys)
    connection.execute(f"SELECT FROM flights WHERE {CHOSEN} ORDER BY flown_at, digest FOR UPDATE", arguments)
    connection.execute(
        "CREATE TEMP TABLE IF NOT EXISTS counted_before ON COMMIT DELETE ROWS"
        f" AS SELECT {_COUNTED} FROM detections WITH NO DATA"
    )
    counted = f"FROM detections WHERE {_IS_COUNTED} AND {CHOSEN}"
    connection.execute(f"INSERT INTO counted_before SELECT {_COUNTED} {counted}", arguments)
    yield
    changes = f"SELECT *, -1 FROM counted_before UNION ALL SELECT {_COUNTED}, 1 {counted}"
    connection.execute(adding(changes), arguments)
    # A confirmation moves no count, but its flight is no longer one to correct.
    days = f"SELECT DISTINCT {effort.local_day('flown_at')} FROM unnest(%(times)b::timestamptz[]) AS flown_at"
    connection.execute(f"INSERT INTO stale_days {days}", arguments)
