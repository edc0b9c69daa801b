"""Keeps `daily_counts` and `life` equal to a recount of the detections.

Locks are always taken in one order, so that writers cannot deadlock: the rollup lock, then flights and their
answers by key, then counts by key.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trapnet.core.runtime.flights import MICROSECOND, to_us
from trapnet.core.store import effort, packs, spans
from trapnet.core.store.columns import timestamps
from trapnet.core.store.database import Connection

Key = tuple[datetime, int]

_ROLLUP_LOCK = 0x7472_6170_0002

#: Matches the flights that `chosen` was given. The bounds let TimescaleDB skip the other chunks.
CHOSEN = f"""
    {spans.DURING}
    AND (flown_at, digest) IN (SELECT unnest(%(flown_at)s::timestamptz[]), unnest(%(digest)s::bigint[]))
"""


def chosen(times: NDArray[np.datetime64], digests: NDArray[np.int64]) -> dict[str, Any]:
    began, last = (time.item().replace(tzinfo=UTC) for time in (times.min(), times.max()))
    return {"flown_at": times, "digest": digests, "began": began, "ended": last + MICROSECOND}


def chosen_keys(keys: Sequence[Key]) -> dict[str, Any]:
    times_us, digests = np.array([(to_us(time), digest) for time, digest in keys], np.int64).T
    return chosen(timestamps(times_us), digests)


def tally(detections: str) -> str:
    """The query for what these dated detections add to the counts."""
    return f"""
        SELECT {effort.local_day("flown_at")} AS day, trap_id, model_id, taxon, sex, count(*)
        FROM ({detections}) AS detected WHERE rank <> 'none' GROUP BY 1, 2, 3, 4, 5
    """


def adding(changes: str) -> str:
    """The statement that adds a query's `(day, trap_id, model_id, taxon, sex, change)` to the counts."""
    return f"""
        INSERT INTO daily_counts
        SELECT day, trap_id, model_id, taxon, sex, sum(change)
        FROM ({changes}) AS changes (day, trap_id, model_id, taxon, sex, change)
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
    for window in spans.windows(connection):
        connection.execute(adding(tally(spans.DATED)), window)


@contextmanager
def recounting(connection: Connection, flights: Mapping[str, Any]) -> Iterator[None]:
    """Lock the `chosen` flights while the caller changes their answers or reviews, then move their counts."""
    join_writers(connection)
    connection.execute(
        f"SELECT count(*) FROM (SELECT FROM flights WHERE {CHOSEN} ORDER BY flown_at, digest FOR UPDATE) AS f",
        flights,
    )
    counted = tally(f"SELECT * FROM ({spans.DATED}) AS d WHERE {CHOSEN}")
    connection.execute(f"CREATE TEMP TABLE counted_before AS {counted}", flights)
    yield
    before = "SELECT day, trap_id, model_id, taxon, sex, -count FROM counted_before"
    connection.execute(adding(f"{before} UNION ALL {counted}"), flights)
    connection.execute("DROP TABLE counted_before")
    # A confirmation moves no count, but its flight is no longer one to correct.
    days = (
        f"SELECT DISTINCT {effort.local_day('flown_at')} FROM unnest(%(flown_at)s::timestamptz[]) AS flown_at"
    )
    connection.execute(f"INSERT INTO stale_days {days}", flights)
