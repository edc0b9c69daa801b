"""When in the day insects fly, and where a taxon has been found."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from trapnet.core.errors import BadInput
from trapnet.core.store import packs, places, programme, samples, tabulation, taxa
from trapnet.core.store.database import Connection
from trapnet.core.store.effort import local_day
from trapnet.core.store.packs import HOURS, Series
from trapnet.core.store.samples import IN_PLACES, Question
from trapnet.core.surveillance import estimates
from trapnet.core.surveillance.periods import Periods
from trapnet.v1 import surveillance_pb2 as pb

RECENT_DAYS = 28
MAX_ACTIVITY_DAYS = 366


def activity(connection: Connection, scope: pb.Scope) -> pb.GetActivityResponse:
    question = samples.recent(connection, Question.of(connection, scope), RECENT_DAYS)
    question = samples.real_unless_none(connection, question)
    query = "SELECT day FROM packs WHERE kind = 'effort' AND day BETWEEN %(first)s AND %(last)s ORDER BY 1"
    days = [row.day for row in connection.execute(query, question.arguments)]
    if len(days) > MAX_ACTIVITY_DAYS:
        raise BadInput(f"an activity curve takes at most {MAX_ACTIVITY_DAYS} days; ask for a shorter span")
    if not days or not (spots := samples.deployed(connection, question, samples.SENSOR)):
        return pb.GetActivityResponse()
    packs.settle_hours(connection, days)
    hourly = packs.series_in(connection, ["hour"], days[0], days[-1])
    counted = [series for series in hourly if question.target.has(series.taxon, series.sex)]
    grid = samples.Grid(connection, question, [Series("hour_effort"), *counted], spots, HOURS)
    covered_s = grid.total([Series("hour_effort")]) * grid.in_place
    # A flight proves the time before it, so a day of scattered flights would give the hours a false rate.
    by_day = covered_s.reshape(len(grid.days), len(spots), HOURS).sum(axis=2)
    valued = (by_day >= question.programme.min_coverage * 86_400).repeat(HOURS, axis=1)
    count, hours = (
        (part * valued).sum(axis=0, dtype=float) for part in (grid.total(counted), covered_s / 3_600)
    )
    hour = np.tile(np.arange(HOURS), len(spots))
    rates = tabulation.estimates_of(estimates.rates(hour, count, hours, HOURS))
    totals = (estimates.sums(hour, part, HOURS).tolist() for part in (count, hours))
    rows = [
        pb.HourActivity(hour=index, per_trap_hour=rate, count=flights, trap_hours=covered)
        for index, (rate, flights, covered) in enumerate(zip(rates, *totals, strict=True))
    ]
    return pb.GetActivityResponse(
        hours=rows, since=str(days[0]), until=str(days[-1]), simulated=bool(question.simulated)
    )


def warm_activity(connection: Connection) -> None:
    """Make the hourly packs of the usual question before it is asked. Today's would not last."""
    question = samples.recent(connection, Question.of(connection, pb.Scope()), RECENT_DAYS)
    query = "SELECT day FROM packs WHERE kind = 'effort' AND day >= %s AND day < %s"
    packs.settle_hours(
        connection,
        [row.day for row in connection.execute(query, [question.first, programme.today(connection)])],
    )


def first_records(connection: Connection, question: Question) -> list[Any]:
    """The first `day` on which a person found the target, by `zone` and `simulated`."""
    named = connection.execute("SELECT DISTINCT taxon FROM reviews UNION SELECT taxon FROM wing_reviews")
    names = {*taxa.counted_by_hand(connection), *(row.taxon for row in named)}
    return connection.execute(
        f"""
        SELECT coalesce(z.name, '') AS zone, simulated, min(day) AS day FROM (
            SELECT day, site_id, trap_id, simulated, taxon, sex
            FROM collections JOIN catches ON collection_id = id WHERE count > 0
            UNION ALL
            SELECT day, site_id, trap_id, simulated, taxon, sex FROM (
                SELECT {local_day("flown_at")} AS day, trap_id, taxon, sex FROM reviews r
                WHERE in_force AND (flown_at, digest) NOT IN (
                    SELECT flown_at, digest FROM flights WHERE doubtful_time IS NOT NULL
                )
                UNION ALL
                SELECT {local_day("uploaded_at")}, trap_id, r.taxon, r.sex
                FROM wings JOIN wing_reviews r ON r.id = review_id
            ) AS seen JOIN deployments d USING (trap_id) JOIN traps t ON t.id = trap_id
            WHERE day BETWEEN first_day AND last_day
        ) AS found JOIN sites s ON s.id = site_id LEFT JOIN zones z ON z.id = s.zone_id
        WHERE taxon = ANY(%(taxa)s) AND %(sex)s IN ('', sex) AND day BETWEEN %(first)s AND %(last)s
            AND simulated = coalesce(%(simulated)s, simulated) AND {IN_PLACES}
        GROUP BY 1, 2
        """,
        question.arguments
        | {"taxa": list(filter(question.target.has_taxon, names)), "sex": question.target.sex},
    ).fetchall()


def presence(connection: Connection, scope: pb.Scope) -> pb.GetPresenceResponse:
    question = replace(samples.real_unless_none(connection, Question.of(connection, scope)), methods=())
    found = {row.zone: str(row.day) for row in first_records(connection, question)}

    def tallies(series: Series) -> list[str]:
        return [series.kind] * (
            series.kind in ("count", "reviewed") and question.target.has(series.taxon, series.sex)
        )

    nights: Counter[str] = Counter()
    calls: Counter[str] = Counter()
    if made := tabulation.table(connection, question, Periods("all", "iso"), "zone", tallies):
        unreviewed = made.sum("count") + made.sum("uncovered") - made.sum("reviewed")
        for series, effort, count in zip(made.row_series, made.sum("nights"), unreviewed, strict=True):
            nights[made.series[series][2]] += effort
            calls[made.series[series][2]] += count
    wanted = question.places["zones"]
    names = {zone.name for zone in places.zones(connection) if not wanted or zone.id in wanted}
    zones = [
        pb.Presence(
            zone=name,
            state="found" if name in found else "not found" if nights[name] else "not sampled",
            first_record=found.get(name, ""),
            machine_calls=calls[name],
            trap_nights=nights[name],
        )
        for name in sorted({*names, *found, *nights})
    ]
    return pb.GetPresenceResponse(zones=zones, simulated=bool(question.simulated))
