"""Reads the detections of a span of time.

PostgreSQL does not carry a bound on time across a join, so the `detections` view would look in every chunk.
"""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from trapnet.core.runtime.flights import MICROSECOND
from trapnet.core.store.database import Connection
from trapnet.core.store.plans import joining_in_bulk

DURING = "flown_at >= %(began)s AND flown_at < %(ended)s"
#: The rows of the `detections` view that fall DURING a span. A change to that view must be made here too.
DETECTIONS = f"""
    SELECT f.*, model_id, confidence, f0_hz, r.id AS review_id, verdict, coalesce(r.taxon, a.taxon) AS taxon,
        coalesce(r.sex, a.sex) AS sex, coalesce(r.rank, a.rank) AS rank
    FROM (SELECT * FROM flights WHERE {DURING}) AS f
    JOIN (SELECT * FROM answers WHERE {DURING} AND counts) AS a USING (flown_at, digest)
    LEFT JOIN (SELECT * FROM reviews WHERE {DURING} AND in_force) AS r USING (flown_at, digest)
"""
#: Those whose time can be believed.
DATED = f"{DETECTIONS} WHERE doubtful_time IS NULL"
ALWAYS = {"began": datetime.min.replace(tzinfo=UTC), "ended": datetime.max.replace(tzinfo=UTC)}

Span = dict[str, datetime]

_WINDOW = timedelta(30)


def of_days(first: date, last: date, zone: ZoneInfo) -> Span:
    began, ended = (datetime.combine(day, time(), zone) for day in (first, last + timedelta(1)))
    return {"began": began, "ended": ended}


def windows(connection: Connection) -> Iterator[Span]:
    """Spans that hold every flight between them, each small enough for memory."""
    ended = ALWAYS["began"]
    while began := _time_of(connection, ended, 0):
        ended = began + _WINDOW
        with joining_in_bulk(connection):
            yield {"began": began, "ended": ended}


def first_part(connection: Connection, span: Span, flights: int) -> Span:
    """The start of a span, with about this many flights."""
    beyond = _time_of(connection, span["began"], flights) or span["ended"]
    return span | {"ended": min(max(beyond, span["began"] + MICROSECOND), span["ended"])}


def _time_of(connection: Connection, since: datetime, skipped: int) -> datetime | None:
    query = "SELECT flown_at FROM flights WHERE flown_at >= %s ORDER BY 1 OFFSET %s LIMIT 1"
    row = connection.execute(query, [since, skipped]).fetchone()
    return row.flown_at if row else None
