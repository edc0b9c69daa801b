"""Keeps `life` equal to what the stored heartbeats and flights prove."""

from trapnet.core.store.database import Connection
from trapnet.core.store.spans import DATED, DURING, windows

_ZONE = "(SELECT time_zone FROM programme)"


def local_day(column: str) -> str:
    return f"({column} AT TIME ZONE {_ZONE})::date"


def proving(signs: str) -> str:
    """The statement that records a query's signs of life: `(trap_id, time, flights, fan_on)`.

    A sign covers the trap's declared interval before it, which may reach back into earlier days.
    """
    return f"""
        INSERT INTO life (day, trap_id, flights, alive, fan_off)
        SELECT day - back, trap_id, CASE back WHEN 0 THEN flights ELSE 0 END, alive * whole, fan_off * whole
        FROM (
            SELECT {local_day("time")} AS day, trap_id, sum(flights) AS flights, range_agg(span) AS alive,
                coalesce(range_agg(span) FILTER (WHERE NOT fan_on), '{{}}') AS fan_off
            FROM ({signs}) AS signs (trap_id, time, flights, fan_on) JOIN traps t ON t.id = trap_id,
            LATERAL (SELECT tstzrange(time - heartbeat_interval_s * INTERVAL '1 second', time)) AS s (span)
            GROUP BY 1, 2
        ) AS proved,
        LATERAL (SELECT generate_series(0, day - {local_day("lower(alive)")})) AS b (back),
        LATERAL (SELECT multirange(day_span(day - back, {_ZONE}))) AS w (whole)
    """


def of_flights(source: str) -> str:
    """`source` holds only flights whose time can be believed."""
    return f"SELECT trap_id, flown_at, 1, true FROM {source}"


def of_heartbeats(source: str) -> str:
    return f"SELECT trap_id, sent_at, 0, fan_on FROM {source}"


def answering(source: str) -> str:
    """The statement that records that these `(day, trap_id, flights)` no longer await an answer."""
    return f"INSERT INTO life (day, trap_id, answered) SELECT day, trap_id, sum(flights) FROM {source} GROUP BY 1, 2"


def noting_spans(spans: str) -> str:
    """The statement that marks as stale each day that a query's `(started_at, ended_at)` touch."""
    return f"""
        INSERT INTO stale_days SELECT DISTINCT first + generate_series(0, last - first)
        FROM (SELECT DISTINCT {local_day("started_at")}, {local_day("ended_at")} FROM ({spans}) AS spans)
            AS days (first, last)
    """


def rebuild(connection: Connection, trap_id: int | None = None) -> None:
    """Work out one trap's life again, or every trap's. The caller holds the writers."""
    where = "true" if trap_id is None else f"trap_id = {trap_id:d}"
    connection.execute(
        f"WITH gone AS (DELETE FROM life WHERE {where} RETURNING day)"
        " INSERT INTO stale_days SELECT DISTINCT day FROM gone"
    )
    detected = f"SELECT {local_day('flown_at')} AS day, trap_id, 1 AS flights FROM ({DATED}) d WHERE {where}"
    dated = f"flights WHERE doubtful_time IS NULL AND {DURING} AND {where}"
    for window in windows(connection):
        connection.execute(proving(of_flights(dated)), window)
        connection.execute(answering(f"({detected}) AS detected"), window)
    connection.execute(proving(f"{of_heartbeats('heartbeats')} WHERE {where}"))
    connection.execute(noting_spans(f"SELECT started_at, ended_at FROM interval_counts WHERE {where}"))
