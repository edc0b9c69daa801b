"""Counts of insects over time."""

from datetime import time
from typing import Any

from trapnet.core.errors import BadInput
from trapnet.core.store.database import Connection
from trapnet.core.store.filters import Selection
from trapnet.core.store.spans import DATED, DETECTIONS, DURING
from trapnet.core.store.tabulation import MAX_ROWS, too_many_rows

PERIODS = ("hour", "day", "week", "month")


def over_time(connection: Connection, chosen: Selection, by: str, *, per_trap: bool) -> list[Any]:
    if by not in PERIODS:
        raise BadInput(f"counts are by {', '.join(PERIODS)}, not {by[:20]!r}")
    arguments: dict[str, Any] = chosen.arguments | {"by": by, "zone": chosen.zone.key, "limit": MAX_ROWS + 1}
    if by == "hour":
        arguments |= chosen.span
        source = f"""
            SELECT date_trunc('hour', flown_at, %(zone)s) AS start, trap_id, taxon, sex, 1 AS count
            FROM ({DATED}) AS d WHERE {chosen.where} AND rank <> 'none'
        """
    else:
        conditions = list(chosen.kinds)
        for name, relation in (("since", ">="), ("until", "<")):
            if bound := arguments.get(name):
                # Where clocks go forward at midnight, a day starts at one o'clock.
                if bound.timestamp() != bound.combine(bound.date(), time(), chosen.zone).timestamp():
                    raise BadInput(f"{name} must be a date, with no time of day, to count by {by}")
                arguments[name] = bound.date()
                conditions.append(f"day {relation} %({name})s")
        source = f"""
            SELECT date_trunc(%(by)s, day::timestamp) AT TIME ZONE %(zone)s AS start, trap_id, taxon, sex, count
            FROM daily_counts WHERE {" AND ".join(conditions)}
        """
    rows = connection.execute(
        f"""
        SELECT start, {"t.name" if per_trap else "''"} AS trap, taxon, sex, simulated, sum(count) AS count
        FROM ({source}) AS counted JOIN traps t ON t.id = trap_id
        GROUP BY 1, 2, 3, 4, 5 HAVING sum(count) > 0 ORDER BY 1, 2, 3, 4, 5 LIMIT %(limit)s
        """,
        arguments,
    ).fetchall()
    if len(rows) > MAX_ROWS:
        raise too_many_rows()
    return rows


def agreement(connection: Connection, chosen: Selection, model_id: int) -> list[Any]:
    """How often each answer in force goes with each of a model's answers that do not count."""
    return connection.execute(
        f"""
        SELECT d.taxon, d.sex, review_id IS NOT NULL AS reviewed,
            a.taxon AS model_taxon, a.sex AS model_sex, count(*)
        FROM (SELECT * FROM ({DETECTIONS}) AS d WHERE {chosen.where}) AS d
        JOIN (SELECT * FROM answers WHERE {DURING}) AS a USING (flown_at, digest)
        WHERE a.model_id = %(model_id)s AND NOT a.counts
        GROUP BY 1, 2, 3, 4, 5 ORDER BY 6 DESC, 1, 2, 3, 4, 5 LIMIT {MAX_ROWS}
        """,
        chosen.arguments | chosen.span | {"model_id": model_id},
    ).fetchall()
