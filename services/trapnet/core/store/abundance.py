"""Abundance, its anomaly, corrected counts and the sex ratio, from sampling units."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import numpy as np

from trapnet.core.errors import BadInput
from trapnet.core.store import packs, samples, taxa
from trapnet.core.store.database import Connection
from trapnet.core.store.packs import Series
from trapnet.core.store.samples import PLACES, Question
from trapnet.core.store.tabulation import (
    COUNTS,
    MAX_ROWS,
    Table,
    counting,
    estimates_of,
    table,
    too_many_rows,
)
from trapnet.core.surveillance import correction, estimates
from trapnet.core.surveillance.correction import Confusion, Label
from trapnet.core.surveillance.periods import EARLIEST, Periods, day_number, day_of
from trapnet.core.surveillance.taxonomy import Target
from trapnet.v1 import surveillance_pb2 as pb

ANOMALY_YEARS = 5


def abundance(connection: Connection, request: pb.GetAbundanceRequest) -> list[pb.Abundance]:
    question = Question.of(connection, request.scope)
    samples.require_methods(connection, question)
    periods = Periods(request.by or "week", request.calendar or question.programme.calendar)
    if request.per not in ("", *PLACES, "taxon", "sex"):
        raise BadInput(f"rows are split by zone, site, trap, taxon or sex, not {request.per[:20]!r}")
    if request.anomaly and periods.by == "all":
        raise BadInput("an anomaly compares periods of the year; count by week, biweek or month")
    per = request.per if request.per in PLACES else ""
    rows: list[pb.Abundance] = []
    for group, target in _targets(connection, question, request).items():
        own = replace(question, target=target)
        series = rows_of(connection, own, periods, per, corrected=request.corrected)
        if request.anomaly and series:
            _compare(connection, own, periods, per, series)
        for each in series:
            each.row.group = group or each.row.group
            rows.append(each.row)
        if len(rows) > MAX_ROWS:
            raise too_many_rows()
    return sorted(rows, key=lambda row: (row.simulated, row.method))


@dataclass
class Answered:
    row: pb.Abundance
    #: The ids of the models that answered in its period.
    models: frozenset[int]

    @property
    def series(self) -> tuple[bool, str, str]:
        return self.row.simulated, self.row.method, self.row.group


def rows_of(
    connection: Connection,
    question: Question,
    periods: Periods,
    per: str,
    *,
    corrected: bool = False,
    daily: bool = False,
) -> list[Answered]:
    target = question.target
    confusions = _confusions(connection, target) if corrected else {}

    def tallies(series: Series) -> list[Any]:
        label = (series.taxon, series.sex)
        names: list[Any] = [*counting(target)(series)]
        names += ["unresolved"] * (series.kind in COUNTS and target.may_have(*label))
        if corrected and series.kind in ("count", "reviewed", "overridden"):
            if confusion := confusions.get((series.model_id, False)) or confusions.get(
                (series.model_id, True)
            ):
                if (outcome := confusion.outcome(label)) is not None:
                    names.append(("outcome", series.model_id, series.kind, outcome))
                names += [("inside", series.model_id, series.kind)] * target.has(*label)
            elif series.kind != "overridden":
                names.append(("unmeasured", series.kind))
        return names

    if not (made := table(connection, question, periods, per, tallies, daily=daily)):
        return []
    count, provisional = made.sum("count"), made.sum("provisional") > 0
    rates = estimates.rates(made.row, made["count"], made["nights"], made.size)
    rates.value[provisional & (count == 0)] = np.nan
    columns = {
        "count": count.tolist(),
        "trap_nights": made.sum("nights").tolist(),
        "abundance": estimates_of(rates),
        "unresolved": made.sum("unresolved").tolist(),
        "uncovered_count": made.sum("uncovered").tolist(),
        "provisional": provisional.tolist(),
        "scaled": (made.sum("scaled") > 0).tolist(),
    }
    if corrected:
        columns["corrected_count"], columns["correction"] = _corrected(
            made, confusions, np.isnan(rates.value)
        )
    models = _models(connection, question, periods)
    answered: list[Answered] = []
    values = zip(*columns.values(), strict=True)
    for head, start, own in zip(made.heads(question, periods), made.row_start.tolist(), values, strict=True):
        sensed = samples.SENSOR in head["method"].split("+")
        row = pb.Abundance(**head, **dict(zip(columns, own, strict=True)))
        this = Answered(row, models.get(start, frozenset()) if sensed else frozenset())
        if answered and answered[-1].series == this.series:
            # A period with no flights at all is under the models of the one before.
            this.models = this.models or answered[-1].models
            row.model_changed = bool(answered[-1].models and this.models - answered[-1].models)
        answered.append(this)
    return answered


def sex_ratio(connection: Connection, request: pb.GetSexRatioRequest) -> list[pb.SexRatio]:
    question = Question.of(connection, request.scope)
    samples.require_methods(connection, question)
    periods = Periods(request.by or "week", request.calendar or question.programme.calendar)
    if request.per not in ("", *PLACES):
        raise BadInput(f"rows are split by zone, site or trap, not {request.per[:20]!r}")
    target = Target(question.target.taxonomy, question.target.taxa, "female")

    def tallies(series: Series) -> list[str]:
        return [series.sex] * bool(series.kind in COUNTS and series.sex and target.has_taxon(series.taxon))

    if not (made := table(connection, replace(question, target=target), periods, request.per, tallies)):
        return []
    ratios = estimates_of(estimates.sex_ratios(made.row, made["male"], made["female"], made.size))
    columns = (made.sum(name).tolist() for name in ("male", "female", "provisional"))
    return [
        pb.SexRatio(**head, males=males, females=females, males_per_female=ratio, provisional=awaiting > 0)
        for head, ratio, males, females, awaiting in zip(
            made.heads(question, periods), ratios, *columns, strict=True
        )
    ]


def taxa_seen(connection: Connection, question: Question) -> list[str]:
    sensed = packs.series_in(connection, ["count"], question.first, question.last)
    names = {*(series.taxon for series in sensed), *taxa.counted_by_hand(connection)}
    return sorted({question.target.taxonomy.accepted(name) for name in names})


class _Exactly(Target):
    """A taxon without those under it, so that rows split by taxon add up."""

    def has_taxon(self, taxon: str) -> bool:
        return self.taxonomy.accepted(taxon) in self.taxa


def _targets(
    connection: Connection, question: Question, request: pb.GetAbundanceRequest
) -> dict[str, Target]:
    target = question.target
    if request.per == "sex":
        return {
            sex: Target(target.taxonomy, target.taxa, sex)
            for sex in ([target.sex] if target.sex else ["female", "male"])
        }
    if request.per != "taxon":
        return {"": target}
    if request.scope.taxa:
        return {name: Target(target.taxonomy, [name], target.sex) for name in target.taxa}
    seen = filter(target.has_taxon, taxa_seen(connection, question))
    return {name: _Exactly(target.taxonomy, [name], target.sex) for name in seen}


def _models(connection: Connection, question: Question, periods: Periods) -> dict[int, frozenset[int]]:
    """The models that answered in each period, by its first day."""
    rows = connection.execute(
        "SELECT model_id, string_agg(int4send(day - DATE '1970-01-01'), '') AS days FROM packs"
        " WHERE kind = 'count' AND day BETWEEN %(first)s AND %(last)s GROUP BY 1",
        question.arguments,
        binary=True,
    )
    models: dict[int, frozenset[int]] = {}
    for row in rows:
        for start in np.unique(periods.start(np.frombuffer(row.days, ">i4"))).tolist():
            models[start] = models.get(start, frozenset()) | {row.model_id}
    return models


def _compare(
    connection: Connection, question: Question, periods: Periods, per: str, rows: list[Answered]
) -> None:
    """Give each row its anomaly."""
    past = rows
    if question.first > EARLIEST:
        # Whole periods, even where the question cuts one; a year of weeks may have 371 days.
        def back(day: int, years: int, slack: int) -> int:
            return max(day - round(365.25 * years) + slack, day_number(EARLIEST))

        first, last = (day_number(edge) for edge in (question.first, question.last))
        spans = [(back(first, years, -14), back(last, years, 14)) for years in range(1, ANOMALY_YEARS + 1)]
        if question.last - question.first > timedelta(200) or periods.by == "year":
            spans = [(spans[-1][0], spans[0][1])]
        past = []
        for span in spans:
            since, until = periods.start(span)
            earlier = replace(question, first=day_of(since), last=day_of(periods.end(np.array([until]))[0]))
            past += rows_of(connection, earlier, periods, per)
    valued = {
        (each.series, each.row.period.year, each.row.period.number): each
        for each in past
        if each.row.HasField("abundance")
    }
    # Most years have no 53rd week, so their last one stands in for it.
    extra = {"week": 53, "biweek": 27, "day": 366}.get(periods.by)
    for this in rows:
        row, series, number = this.row, this.series, this.row.period.number
        same = [
            found
            for year in range(row.period.year - ANOMALY_YEARS, row.period.year)
            if (
                found := valued.get((series, year, number))
                or (number == extra and valued.get((series, year, number - 1)))
            )
        ]
        if same:
            values = [each.row.abundance.value for each in same]
            anomaly, mean = row.anomaly, sum(values) / len(values)
            anomaly.mean, anomaly.lowest, anomaly.highest = mean, min(values), max(values)
            anomaly.years.extend(each.row.period.year for each in same)
            anomaly.model_changed = any(
                this.models and each.models and each.models != this.models for each in same
            )
            if row.HasField("abundance"):
                anomaly.score = estimates.anomaly_score(row.abundance.value, mean)
                if mean:
                    anomaly.percent = 100 * row.abundance.value / mean


def _confusions(connection: Connection, target: Target) -> dict[tuple[int, bool], Confusion]:
    """By model, and whether it was measured on simulated flights, which says nothing of real ones."""
    sampled: dict[tuple[int, bool], dict[tuple[Label, Label], int]] = {}
    for row in connection.execute(
        """
        SELECT model_id, simulated, r.taxon, r.sex, a.taxon AS called, a.sex AS called_sex, count(*) AS flights
        FROM reviews r JOIN traps t ON t.id = trap_id, LATERAL (
            SELECT * FROM answers WHERE (flown_at, digest) = (r.flown_at, r.digest) AND counts LIMIT 1
        ) AS a
        WHERE in_force AND sampled AND a.rank <> 'none' GROUP BY 1, 2, 3, 4, 5, 6
        """
    ):
        labels = ((row.taxon, row.sex), (row.called, row.called_sex))
        sampled.setdefault((row.model_id, row.simulated), {})[labels] = row.flights
    found = {key: Confusion.of_reviews(tallies, target) for key, tallies in sampled.items()}
    for row in connection.execute(
        "SELECT id, simulated, scores -> 'answers' AS answers FROM models WHERE kind = 'wingbeat'"
    ):
        if isinstance(row.answers, dict) and not any(
            found.get((row.id, each)) for each in (False, row.simulated)
        ):
            found[row.id, row.simulated] = Confusion.of_model(row.answers, target)
    return {key: confusion for key, confusion in found.items() if confusion}


def _corrected(
    made: Table, confusions: dict[tuple[int, bool], Confusion], valueless: Any
) -> tuple[list[pb.Estimate | None], list[str]]:
    simulated, methods, _ = (np.array(part)[made.row_series] for part in zip(*made.series, strict=True))
    certain, estimate, variance = np.zeros((3, made.size))
    sources = np.full(made.size, "", object)
    refusals = np.full(made.size, "", object)
    refusals[made.sum(("unmeasured", "count")) > 0] = correction.UNKNOWN_ERROR
    for model_id in sorted({name[1] for name in made.names("outcome")}):
        confusion = confusions.get((model_id, False)) or confusions[model_id, True]
        counted, reviewed, overridden = (
            np.stack(
                [made.sum(("outcome", model_id, kind, j)) for j in range(confusion.tallies.shape[1])], axis=1
            )
            for kind in ("count", "reviewed", "overridden")
        )
        used = counted.any(axis=1)
        if (model_id, False) not in confusions:
            refusals[used & ~simulated] = correction.UNKNOWN_ERROR
        if result := correction.correct(confusion, counted - reviewed + overridden, counted - reviewed):
            certain += made.sum(("inside", model_id, "reviewed"))
            estimate += result[0]
            variance += result[1]
            sources[used] = confusion.source
        else:
            refusals[used] = correction.TOO_LARGE_ERROR
    refusals[(sources == "") & (refusals == "")] = "no flights were classified"
    refusals[valueless] = "there is no value to correct"
    refusals[methods != samples.SENSOR] = "only the sensors' own counts are corrected"
    interval = correction.corrected_interval(certain, estimate, variance)
    interval.value[refusals != ""] = np.nan
    return estimates_of(interval), np.where(refusals == "", sources, refusals).tolist()
