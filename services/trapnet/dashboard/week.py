"""One week's figures, as the overview and the report show them."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

from trapnet.core.surveillance.periods import Periods, day_number, read_day
from trapnet.dashboard import charts
from trapnet.dashboard.figures import (
    CARRIED,
    Subject,
    aligned,
    caveats,
    change,
    describe,
    estimates,
    period_starts,
    value_of,
)
from trapnet.dashboard.tables import Cell, figure_cell, spark_cell, table
from trapnet.dashboard.visit import Visit, address
from trapnet.dashboard.widgets import box, figure, notice, pill, prose, text
from trapnet.dashboard.wording import NO_VALUE, amount, counted, day, days, interval, number, zone_name
from trapnet.v1.registry_pb2 import Trap
from trapnet.v1.surveillance_pb2 import Abundance, Method

WEEK = timedelta(7)
YEAR_WEEKS = 52
LEAD_WEEKS = 7

_TONES = {"rising": "bad", "falling": "good"}
_ARROWS = {"rising": "▲ ", "falling": "▼ "}


@dataclass
class Week:
    visit: Visit
    subject: Subject
    start: date
    #: The last week with data.
    latest: date
    #: The 52 weeks that hold this one, and the seven before them.
    starts: list[date]
    city: list[Abundance | None]
    #: Each zone's last weeks, up to this one. The highest zone comes first.
    zones: dict[str, list[Abundance | None]]
    sites: dict[str, Abundance]

    @property
    def end(self) -> date:
        return self.start + timedelta(6)

    @cached_property
    def index(self) -> int:
        return self.starts.index(self.start)

    @property
    def name(self) -> str:
        calendar = self.visit.programme.calendar
        years, numbers = Periods("week", calendar).label([day_number(self.start)])
        return f"{calendar.upper()} week {numbers[0]}, {years[0]}"

    @property
    def dates(self) -> str:
        return days(self.start, self.end) + ", so far" * (self.start <= self.visit.today <= self.end)


async def read_week(visit: Visit, methods: Sequence[Method], start: date | None = None) -> Week:
    """The week in the address, or else the last that has a value."""
    subject, calendar = Subject.of(visit, methods), visit.programme.calendar

    def week_of(when: date) -> date:
        return period_starts("week", calendar, when, when)[0]

    latest = week_of(min(visit.today, date.fromisoformat(subject.method.last_day)))
    asked = start or (read_day(visit.get("week"), "week") if visit.get("week") else None)
    start = min(week_of(asked), latest) if asked else latest
    last = latest - (latest - start) // (YEAR_WEEKS * WEEK) * YEAR_WEEKS * WEEK
    starts = [last - back * WEEK for back in reversed(range(YEAR_WEEKS + LEAD_WEEKS))]
    recent = [start - back * WEEK for back in reversed(range(LEAD_WEEKS + 1))]
    end = start + timedelta(6)
    city, zones, sites = await asyncio.gather(
        visit.api.GetAbundance(scope=subject.scope(starts[0], last + timedelta(6)), anomaly=True),
        visit.api.GetAbundance(scope=subject.scope(recent[0], end), per="zone", anomaly=True),
        visit.api.GetAbundance(scope=subject.scope(start, end), per="site"),
    )
    valued = [row.period.first_day for row in city.rows if row.HasField("abundance")]
    if not asked and valued and valued[-1] != str(start):
        return await read_week(visit, methods, date.fromisoformat(valued[-1]))
    grouped = defaultdict(list)
    for row in zones.rows:
        grouped[row.group].append(row)
    series = {zone: aligned(rows, recent) for zone, rows in grouped.items()}
    order = sorted(series, key=lambda zone: 1 if (value := value_of(series[zone][-1])) is None else -value)
    ranked = {zone: series[zone] for zone in order}
    return Week(
        visit,
        subject,
        start,
        latest,
        starts,
        aligned(city.rows, starts),
        ranked,
        {row.group: row for row in sites.rows},
    )


def verdict(week: Week) -> None:
    """Which zone is worst, and whether it is getting worse."""
    subject = week.subject
    zone, rows = next(iter(week.zones.items()), ("", [None]))
    with box("verdict").props("role=status"):
        if (now := rows[-1]) is None or not now.HasField("abundance"):
            text("This week has no value.", "strong")
            text("No trap covered enough of a day, and no catch was counted. That is not a zero.", "quiet")
        elif not now.count:
            prose(f"No {f'{subject.taxon} {subject.insects}'.strip()} were counted.", subject.taxon, "strong")
            text(
                f"There were {amount(now.unresolved)} {subject.unresolved}."
                if now.unresolved
                else "Traps were working, so this is a true zero.",
                "quiet",
            )
        else:
            _highest(week, zone, now)
        if (row := week.city[week.index]) and (remarks := caveats(row)):
            text(f"Note: {'; '.join(remarks)}.", "caveat")
        if subject.method.simulated:
            pill("Simulated data", "warn")
    if week.start == week.latest and week.end < week.visit.today - WEEK:
        notice(f"This method has had no data since {day(subject.method.last_day)}.", "warn")


def _highest(week: Week, zone: str, now: Abundance) -> None:
    direction, size = change(week.zones[zone])
    if list(week.zones) == [""]:
        text(f"All sites together: {direction or 'a first value'}.", "strong")
    else:
        tied = sum(value_of(rows[-1]) == now.abundance.value for rows in week.zones.values()) > 1
        place = f"{zone} is the {'joint ' * tied}highest zone" if zone else "Sites in no zone are highest"
        trend = {
            "rising": ", and rising",
            "falling": ", but falling",
            "no clear change": ", with no clear change",
        }
        text(f"{place}{trend.get(direction, '')}.", "strong")
    parts = [f"{number(now.abundance.value)} {week.subject.unit}"]
    if size:
        parts.append(
            "up from none in the four weeks before"
            if size == "from zero"
            else f"{size} on the four weeks before"
        )
    if now.anomaly.HasField("percent"):
        parts.append(f"{now.anomaly.percent:,.0f}% of its mean for this week in earlier years")
    others = [
        zone_name(name) for name, rows in week.zones.items() if name != zone and change(rows)[0] == "rising"
    ]
    more = f" and {len(others) - 5} more" * (len(others) > 5)
    text("; ".join(parts) + "." + f" Also rising: {', '.join(others[:5])}{more}." * bool(others), "quiet")


def headline_figures(week: Week, traps: Sequence[Trap]) -> None:
    row, subject = week.city[week.index], week.subject
    if row and row.HasField("abundance"):
        direction, size = change(week.city[: week.index + 1])
        figure(
            subject.unit.capitalize(),
            number(row.abundance.value),
            f"95% interval {interval(row.abundance)}",
            f"{_ARROWS.get(direction, '')}{direction.capitalize()} ({size})" * bool(direction),
        )
        unresolved = f"and {amount(row.unresolved)} {subject.unresolved}" * bool(
            row.unresolved or subject.taxon
        )
        figure("Counted", amount(row.count), f"in {counted(row.trap_nights, 'trap-night')}", unresolved)
    else:
        figure(subject.unit.capitalize(), NO_VALUE, "No value")
        figure("Counted", NO_VALUE, "No effort")
    if row and row.anomaly.score:
        past = row.anomaly
        figure(
            "Against earlier years",
            f"{past.percent:,.0f}%" if past.HasField("percent") else NO_VALUE,
            f"of the {len(past.years)}-year mean, {number(past.mean)}"
            if past.mean
            else "None were counted then",
            f"Anomaly score {past.score} of 5",
        )
    else:
        figure("Against earlier years", NO_VALUE, "Nothing to compare")
    deployed = [
        trap for trap in traps if trap.health != "not deployed" and trap.simulated == subject.method.simulated
    ]
    if subject.method.name in ("sensor", "counter") and week.end >= week.visit.today:
        working = sum(trap.health == "ok" for trap in deployed)
        rest = (
            f"{len(deployed) - working} not heard lately" if working < len(deployed) else "All heard lately"
        )
        figure("Traps reporting now", f"{working:,}", rest, unit=f"of {len(deployed):,}")
    else:
        figure(
            "Sites with a value",
            f"{sum(row.HasField('abundance') for row in week.sites.values()):,}",
            "in this week",
        )


def band_chart(week: Week, height_px: int = 240) -> None:
    rows, starts = week.city[LEAD_WEEKS:], week.starts[LEAD_WEEKS:]
    tips = [
        f"{days(start, start + timedelta(6))}\n{describe(row, week.subject)}"
        for start, row in zip(starts, rows, strict=True)
    ]
    changes = {at: "" for at, row in enumerate(rows) if row and row.model_changed}
    key = [("These 52 weeks", "stroke", charts.BLUE)]
    if any(estimates(rows, "anomaly", "mean")):
        key += [("Five-year mean", "dashed", charts.GREY), ("Five-year range", "area", charts.GREY)]
    charts.chart(
        [f"{start.day} {start:%b}" for start in starts],
        [
            *charts.band(
                estimates(rows, "anomaly", "lowest"), estimates(rows, "anomaly", "highest"), charts.GREY, 0.22
            ),
            charts.line(estimates(rows, "anomaly", "mean"), charts.GREY, dash="dashed"),
            charts.line(
                estimates(rows, "abundance"),
                charts.BLUE,
                tips=tips,
                hollow=[bool(row and row.provisional) for row in rows],
            ),
            charts.marks({week.index - LEAD_WEEKS: ""}, charts.INK, "solid"),
            charts.marks(changes, charts.PURPLE, "dotted"),
        ],
        x_unit=f"Week beginning, {' to '.join(dict.fromkeys(str(start.year) for start in (starts[0], starts[-1])))}",
        y_unit=week.subject.unit.capitalize(),
        key=key + [("Model changed", "upright", charts.PURPLE)] * bool(changes),
        height_px=height_px,
    )


def zone_table(week: Week, *, full: bool = False) -> None:
    carried = {name: week.visit.get(name) for name in CARRIED}
    listed = []
    for zone, rows in week.zones.items():
        now = rows[-1] or Abundance()
        direction, size = change(rows)
        remarks = [interval(now.abundance), *["provisional"] * now.provisional, *["scaled"] * now.scaled]
        percent = now.anomaly.percent if now.anomaly.HasField("percent") else None
        cells = [
            Cell(zone_name(zone), href=address("/trends", zone=zone, **carried) if zone else ""),
            figure_cell(value_of(now), below=", ".join(remarks)),
            Cell(
                f"{_ARROWS.get(direction, '')}{size or NO_VALUE}",
                f"trend {_TONES.get(direction, '')}",
                below=direction,
            ),
            figure_cell(
                percent,
                "{:,.0f}%".format,
                f"score {now.anomaly.score}" + " †" * now.anomaly.model_changed,
            ),
            spark_cell([value_of(row) for row in rows]),
        ]
        if full:
            has_value = now.HasField("abundance")
            cells += [
                figure_cell(figure if has_value else None, amount)
                for figure in (now.count, now.unresolved, now.trap_nights)
            ]
        listed.append(cells)
    columns = ["Zone", "Per trap-night", "Change", "Of past years", "8 weeks"]
    columns += ["Count", "Less exact", "Trap-nights"] * full
    table(
        columns, listed, numeric=columns[1:4] + columns[5:], minor=columns[4:], page_rows=0 if full else 7
    ).classes("compact")
    remodelled = any(rows[-1] and rows[-1].anomaly.model_changed for rows in week.zones.values())
    text(
        "Change is on the four weeks before." + " † Other models answered in past years." * remodelled,
        "quiet",
    )
