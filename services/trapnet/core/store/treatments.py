"""Treatments, and their effect."""

from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import numpy as np

from trapnet.core.errors import BadInput, NotFound
from trapnet.core.store import packs, places, samples, tabulation
from trapnet.core.store.database import Connection
from trapnet.core.store.reviews import MAX_NOTE_LENGTH
from trapnet.core.store.samples import Question
from trapnet.core.surveillance import estimates
from trapnet.core.surveillance.periods import Periods, read_day
from trapnet.v1 import surveillance_pb2 as pb

DEFAULT_DAYS, MAX_DAYS = 14, 366

_LISTING = """
    SELECT t.id, zone_id, z.name AS zone, first_day::text, last_day::text, product, note
    FROM treatments t JOIN zones z ON z.id = zone_id
"""


def create(connection: Connection, treatment: pb.Treatment) -> Any:
    first = read_day(treatment.first_day, "the first day")
    last = read_day(treatment.last_day or treatment.first_day, "the last day")
    if last < first:
        raise BadInput(f"the treatment would end on {last}, before it starts on {first}")
    if len(treatment.note) > MAX_NOTE_LENGTH or len(treatment.product) > 200:
        raise BadInput(f"a product may have 200 characters, and a note {MAX_NOTE_LENGTH:,}")
    (row,) = connection.execute(
        "INSERT INTO treatments (zone_id, first_day, last_day, product, note) VALUES (%s, %s, %s, %s, %s)"
        " ON CONFLICT (zone_id, first_day, product) DO UPDATE SET last_day = excluded.last_day, note = excluded.note"
        " RETURNING id",
        [
            *places.ids_of(connection, "zone", [treatment.zone]),
            first,
            last,
            treatment.product.strip(),
            treatment.note,
        ],
    )
    return _one(connection, row.id)


def every(connection: Connection) -> list[Any]:
    return connection.execute(f"{_LISTING} ORDER BY t.first_day DESC, t.id DESC").fetchall()


def delete(connection: Connection, treatment_id: int) -> None:
    connection.execute("DELETE FROM treatments WHERE id = %s", [_one(connection, treatment_id).id])


def effect(connection: Connection, request: pb.GetTreatmentEffectRequest) -> pb.GetTreatmentEffectResponse:
    question = Question.of(connection, request.scope)
    samples.require_methods(connection, question)
    treatment = _one(connection, request.id)
    if request.days > MAX_DAYS:
        raise BadInput(f"at most {MAX_DAYS} days before and after can be compared")
    span, day = timedelta(request.days or DEFAULT_DAYS), timedelta(1)
    first, last = date.fromisoformat(treatment.first_day), date.fromisoformat(treatment.last_day)
    query = "SELECT zone_id FROM treatments WHERE first_day <= %s AND last_day >= %s"
    busy = {row.zone_id for row in connection.execute(query, [last + span, first - span])}
    named = question.places["zones"]
    if named and treatment.zone_id in named:
        raise BadInput(f"{treatment.zone} is the treated zone, so it cannot be a control")
    controls = {
        zone.id: zone.name
        for zone in places.zones(connection)
        if (zone.id in named if named else zone.id not in busy)
    }

    # By series, then by whether treated and the site: count and nights before, then after.
    sites: dict[tuple[bool, str], dict[tuple[bool, str], Any]] = {}
    remark = ""
    question = replace(question, places=question.places | {"zones": [treatment.zone_id, *controls]})
    for column, since, until in ((0, first - span, first - day), (2, last + day, last + span)):
        window = replace(question, first=since, last=until)
        if made := tabulation.table(
            connection, window, Periods("all", "iso"), "site", tabulation.counting(question.target)
        ):
            treated = {spot.site for spot in made.places if spot.zone == treatment.zone}
            for series, *totals in zip(made.row_series, made.sum("count"), made.sum("nights"), strict=True):
                simulated, method, site = made.series[series]
                own = sites.setdefault((simulated, method), {}).setdefault(
                    (site in treated, site), np.zeros(4)
                )
                own[column : column + 2] = totals
            if made.sum("provisional").any():
                remark = "flights still await the classifier"
    if (
        len({series.model_id for series in packs.series_in(connection, ["count"], first - span, last + span)})
        > 1
    ):
        remark = "more than one model answered in these days"
    effects = [
        _effect(
            pb.TreatmentEffect(
                simulated=simulated, method=method, remark=remark * (samples.SENSOR in method)
            ),
            own,
        )
        for (simulated, method), own in sorted(sites.items())
    ]
    return pb.GetTreatmentEffectResponse(effects=effects, control_zones=controls.values())


def _effect(result: pb.TreatmentEffect, sites: dict[tuple[bool, str], Any]) -> pb.TreatmentEffect:
    groups = []
    for name, wanted in (("treated", True), ("control", False)):
        rows = np.array([row for (treated, _), row in sites.items() if treated == wanted]).reshape(-1, 4)
        groups.append(rows)
        for when, (count, nights) in zip(("before", "after"), rows.sum(axis=0).reshape(2, 2), strict=True):
            if nights:
                setattr(result, f"{name}_{when}", count / nights)
            if not nights or not (count or (wanted and when == "after")):
                lack = "caught nothing" if nights else "have no effort"
                result.remark = f"no figure: the {name} traps {lack} {when} the treatment"
    if not result.remark.startswith("no figure"):
        estimate = result.reduction_pct
        estimate.value, estimate.low, estimate.high = estimates.mulla(*groups)
    return result


def _one(connection: Connection, treatment_id: int) -> Any:
    if (row := connection.execute(f"{_LISTING} WHERE t.id = %s", [treatment_id]).fetchone()) is None:
        raise NotFound(f"there is no treatment {treatment_id}; `trapnet treatments list` shows them")
    return row
