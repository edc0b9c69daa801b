"""Abundance, sex ratio and activity over time."""

import asyncio
import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from trapnet.core.errors import BadInput
from trapnet.core.surveillance.periods import read_day
from trapnet.dashboard import charts
from trapnet.dashboard.figures import (
    Subject,
    aligned,
    describe,
    estimates,
    filtering,
    period_starts,
    subject_filters,
    value_of,
)
from trapnet.dashboard.files import download_csv
from trapnet.dashboard.pages.treatments import treatments_card
from trapnet.dashboard.visit import Panel, Visit, page
from trapnet.dashboard.widgets import box, button, card, choice, choices, field, heading, nothing, text
from trapnet.dashboard.wording import NO_VALUE, amount, day, days, number, with_interval, zone_name
from trapnet.v1.surveillance_pb2 import Abundance, Treatment

_PERIODS = {"day": "Day", "week": "Week", "biweek": "Two weeks", "month": "Month", "year": "Year"}
_MAX_PERIODS = 4_000
_COLUMNS = (
    *(
        "zone",
        "taxon",
        "sex",
        "method",
        "simulated",
        "first_day",
        "last_day",
        "year",
        "period",
        "count",
        "trap_nights",
    ),
    *("abundance", "low", "high", "corrected_count", "corrected_low", "corrected_high", "unresolved"),
    *("five_year_mean", "provisional", "scaled", "model_changed"),
)


@dataclass
class _Trend:
    subject: Subject
    by: str
    starts: list[date]
    #: Each series' rows, one to a period.
    series: dict[str, list[Any]]
    treatments: list[Treatment]

    @property
    def axis(self) -> dict[str, Any]:
        long = self.starts[-1] - self.starts[0] > timedelta(400)
        pattern = (
            "{0.year}"
            if self.by == "year"
            else "{0:%b %Y}"
            if long or self.by == "month"
            else "{0.day} {0:%b}"
        )
        years = " to ".join(dict.fromkeys(str(start.year) for start in (self.starts[0], self.starts[-1])))
        return {
            "labels": [pattern.format(start) for start in self.starts],
            "x_unit": f"{_PERIODS[self.by]}{' beginning' * ('week' in self.by)}, {years}",
        }

    def title(self, at: int) -> str:
        return f"{_PERIODS[self.by]} from " * (self.by != "day") + day(self.starts[at])


@page("/trends", "Trends")
async def trends(visit: Visit) -> None:
    api = visit.api
    known, zones = await asyncio.gather(api.ListMethods(), api.ListZones())
    actions = heading("Trends")
    if not known.methods:
        nothing(
            "show_chart", "No data yet", "Trends appear once a trap reports, or a catch is entered."
        ).classes("card")
        return
    shown: list[_Trend] = []

    async def show() -> None:
        shown.clear()
        subject, places, split = (
            Subject.of(visit, known.methods),
            visit.get_all("zone"),
            visit.get("per") == "zone",
        )
        by, since, until = _span(visit, subject)
        scope = subject.scope(since, until, zones=places)
        starts = period_starts(by, visit.programme.calendar, since, until)
        if len(starts) > _MAX_PERIODS:
            raise BadInput(f"that is over {_MAX_PERIODS:,} periods; choose longer ones, or fewer dates")
        by_sensor = subject.method.name == "sensor"
        lately = subject.scope(max(since, until - timedelta(27)), until, zones=places)
        abundance, ratio, done, *activity = await asyncio.gather(
            api.GetAbundance(
                scope=scope, by=by, per="zone" * split, anomaly=not split, corrected=by_sensor and not split
            ),
            api.GetSexRatio(scope=scope, by=by),
            api.ListTreatments(),
            *([api.GetActivity(scope=lately)] if by_sensor else []),
        )
        grouped = defaultdict(list)
        for row in abundance.rows:
            grouped[zone_name(row.group) if split else " + ".join(places) or "All zones"].append(row)
        treatments = [each for each in done.treatments if not places or each.zone in places]
        within = [each for each in treatments if each.last_day >= str(since) and each.first_day <= str(until)]
        trend = _Trend(
            subject, by, starts, {name: aligned(rows, starts) for name, rows in grouped.items()}, within
        )
        shown[:] = [trend]
        panel.body.clear()
        with card("Abundance", f"{subject}. {days(since, until)}.", taxon=subject.taxon):
            if not any(row.HasField("abundance") for row in abundance.rows):
                nothing(
                    "show_chart",
                    "No value in these dates",
                    "No trap covered enough of a day, which is not a zero.",
                )
            else:
                _abundance(trend, split)
        with box("columns even"):
            with card("Sex ratio", "With its 95% interval"):
                _sex_ratio(trend, aligned(ratio.rows, starts))
            with card("Activity by hour", f"{days(lately['since'], until)}, with 95% intervals" * by_sensor):
                _activity(visit, activity[0].hours if activity else [])
        treatments_card(visit, within, [zone.name for zone in zones.zones], scope, subject, panel.refresh)

    async def download() -> None:
        if not shown:  # The filters have just changed.
            await panel.refresh()
        if shown:
            download_csv("trapnet-trends.csv", _COLUMNS, _rows(shown[0]))

    def refresh() -> Any:
        return panel.refresh()

    with actions:
        button(
            "Download CSV",
            download,
            "download",
        )
    with box("filters spread"):
        names = [zone.name for zone in zones.zones]
        filtering(visit, "zone", choices("Zones", names, visit.get_all("zone"), "All zones"), refresh)
        subject_filters(visit, known, refresh)
        filtering(visit, "by", choice("Period", _PERIODS, visit.get("by", "week")), refresh)
        filtering(
            visit,
            "per",
            choice("Lines", {"": "Zones together", "zone": "One for each zone"}, visit.get("per")),
            refresh,
        )
        _, since, until = _span(visit, Subject.of(visit, known.methods))
        for name, label, value in (("since", "From", since), ("until", "To", until)):
            filtering(visit, name, field(label, str(value), kind="date").props("debounce=600"), refresh)
    panel = Panel(visit, show)
    await panel.refresh()


def _span(visit: Visit, subject: Subject) -> tuple[str, date, date]:
    """By default, the whole periods of the year up to the method's last day."""
    by = visit.get("by", "week")
    if by not in _PERIODS:
        raise BadInput(f"a period is {', '.join(_PERIODS)}, not {by[:20]!r}")
    until = read_day(visit.get("until", min(subject.method.last_day, str(visit.today))), "To")
    first = min(until, max(until - timedelta(364), date.fromisoformat(subject.method.first_day)))
    since = read_day(
        visit.get("since", str(period_starts(by, visit.programme.calendar, first, first)[0])), "From"
    )
    if since > until:
        raise BadInput(f"the dates run backwards, from {day(since)} to {day(until)}; swap them")
    return by, since, until


def _abundance(trend: _Trend, split: bool) -> None:
    notes: dict[int, str] = defaultdict(str)
    for each in trend.treatments:
        at = max(0, bisect.bisect(trend.starts, date.fromisoformat(each.first_day)) - 1)
        notes[at] += f"\nTreated: {each.zone}, {each.product}"
    treated = list(notes)
    changed = {
        at for rows in trend.series.values() for at, row in enumerate(rows) if row and row.model_changed
    }
    series, key, remark = _zone_lines(trend, notes) if split else _one_line(trend, notes)
    series += [
        charts.marks(dict.fromkeys(treated, "Treated" * (len(treated) < 4)), charts.GREEN),
        charts.marks(dict.fromkeys(changed, ""), charts.PURPLE, "dotted"),
    ]
    key += [("Treatment", "upright", charts.GREEN)] * bool(treated) + [
        ("Model changed", "upright", charts.PURPLE)
    ] * bool(changed)
    key += [("Provisional", "dot", "#ffffff")] * any(
        row and row.provisional for rows in trend.series.values() for row in rows
    )
    charts.chart(series=series, y_unit=trend.subject.unit.capitalize(), key=key, height_px=350, **trend.axis)
    text(f"A gap is a time with no value, never a zero. {remark}", "quiet")


_Drawn = tuple[list[charts.Series], list[tuple[str, str, str]], str]


def _one_line(trend: _Trend, notes: dict[int, str]) -> _Drawn:
    (rows,), subject = trend.series.values(), trend.subject

    def per_night(counts: Sequence[float | None]) -> list[float | None]:
        return [
            None if count is None or value_of(row) is None else count / row.trap_nights
            for count, row in zip(counts, rows, strict=True)
        ]

    tips = [f"{trend.title(at)}\n{describe(row, subject)}{notes[at]}" for at, row in enumerate(rows)]
    series = [
        *charts.band(estimates(rows, "abundance", "low"), estimates(rows, "abundance", "high"), charts.BLUE),
        charts.line(
            estimates(rows, "abundance"),
            charts.BLUE,
            tips=tips,
            hollow=[bool(row and row.provisional) for row in rows],
        ),
    ]
    key, remark = [("Raw count", "stroke", charts.BLUE)], "Shading is the 95% interval. "
    value, low, high = (
        per_night(estimates(rows, "corrected_count", part)) for part in ("value", "low", "high")
    )
    sources = {row.correction for row in rows if row and row.correction}
    if any(each is not None for each in value):
        series += [
            *charts.band(low, high, charts.VERMILION, 0.13),
            charts.line(value, charts.VERMILION, dash="dashed"),
        ]
        key.append(("Corrected for classifier error", "dashed", charts.VERMILION))
        named = {"reviews": "a random sample of reviews", "model": "the model's own test"}
        remark += f"Error rates come from {' and '.join(named[each] for each in named if each in sources)}."
    elif sources:
        remark += f"There is no corrected count: {min(sources).rstrip('.')}."
    if any(unresolved := per_night([row and row.unresolved for row in rows])):
        series.append(charts.line(unresolved, charts.INK, dash="dotted"))
        key.append((subject.unresolved.capitalize(), "dotted", charts.INK))
    if any(means := estimates(rows, "anomaly", "mean")):
        series.append(charts.line(means, charts.GREY) | {"lineStyle": {"width": 1}, "z": 3})
        key.append(("Five-year mean", "stroke", charts.GREY))
    return series, key, remark


def _zone_lines(trend: _Trend, notes: dict[int, str]) -> _Drawn:
    series, key = [], []
    for index, (name, rows) in enumerate(trend.series.items()):
        lap, shade = divmod(index, len(charts.PALETTE))
        colour, dash = charts.PALETTE[shade], ("solid", "dashed", "dotted")[lap % 3]
        tips = [
            f"{trend.title(at)}{notes[at]}\n" * (not index)
            + f"{name}: {NO_VALUE if value_of(row) is None else with_interval(row.abundance)}"
            for at, row in enumerate(rows)
        ]
        hollow = [bool(row and row.provisional) for row in rows]
        series.append(charts.line(estimates(rows, "abundance"), colour, dash=dash, tips=tips, hollow=hollow))
        key.append((name, "stroke" if dash == "solid" else dash, colour))
    return series, key, "These are raw counts; put the zones together to see corrected ones."


def _sex_ratio(trend: _Trend, rows: Sequence[Any]) -> None:
    values, lows, highs = (estimates(rows, "males_per_female", part) for part in ("value", "low", "high"))
    if all(value is None for value in values):
        nothing("balance", "No ratio", "It needs insects of known sex, and at least one female.")
        return
    tips = [
        f"{trend.title(at)}\n"
        + (
            "No value"
            if values[at] is None
            else f"{with_interval(row.males_per_female)}\n{amount(row.males)} males, {amount(row.females)} females"
        )
        for at, row in enumerate(rows)
    ]
    series = [*charts.band(lows, highs, charts.BLUE), charts.line(values, charts.BLUE, tips=tips)]
    charts.chart(series=series, y_unit="Males per female", **trend.axis)


def _activity(visit: Visit, hours: Sequence[Any]) -> None:
    if not hours:
        nothing("schedule", "No hourly data", "Only sensors record the time of each flight.")
        return
    values, lows, highs = (estimates(hours, "per_trap_hour", part) for part in ("value", "low", "high"))
    tips = [
        f"{hour.hour:02}:00 to {hour.hour + 1:02}:00\n"
        + (
            "No value"
            if value is None
            else f"{with_interval(hour.per_trap_hour)}\n{amount(hour.count)} in {number(hour.trap_hours)} trap-hours"
        )
        for hour, value in zip(hours, values, strict=True)
    ]
    charts.chart(
        [f"{hour.hour:02}:00" for hour in hours],
        [*charts.band(lows, highs, charts.BLUE), charts.line(values, charts.BLUE, tips=tips)],
        x_unit=f"Hour of the day, {visit.programme.time_zone}",
        y_unit="Flights per trap-hour",
    )


def _rows(trend: _Trend) -> Iterator[list[Any]]:
    """A period with no value has a row too, with empty figures."""
    subject = trend.subject
    for name, rows in trend.series.items():
        for start, found in zip(trend.starts, rows, strict=True):
            row = found or Abundance()
            figures = [
                *((row.count, row.trap_nights) if row.HasField("abundance") else (None, None)),
                *(
                    estimates([row], field, part)[0]
                    for field in ("abundance", "corrected_count")
                    for part in ("value", "low", "high")
                ),
                row.unresolved if row.HasField("abundance") else None,
                *estimates([row], "anomaly", "mean"),
            ]
            yield [
                *(
                    name,
                    subject.taxon or "all mosquitoes",
                    subject.sex,
                    subject.method.name,
                    subject.method.simulated,
                ),
                *(str(start), row.period.last_day, row.period.year or None, row.period.number or None),
                *(None if figure is None else f"{round(figure, 6):.12g}" for figure in figures),
                *(row.provisional, row.scaled, row.model_changed),
            ]
