"""Every trap's health, and a page for each trap."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from trapnet.core.errors import NotFound
from trapnet.dashboard import charts
from trapnet.dashboard.figures import aligned, filtering, period_starts
from trapnet.dashboard.pages.alerts import alert_entry
from trapnet.dashboard.pages.bags import bags_card, enter_bag
from trapnet.dashboard.pages.registry import add_trap, deployments_card, edit_trap
from trapnet.dashboard.tables import Cell, figure_cell, search_field, table
from trapnet.dashboard.visit import Panel, Visit, address, page
from trapnet.dashboard.widgets import box, button, card, choice, figure, heading, link, nothing, pill
from trapnet.dashboard.wording import NO_VALUE, amount, counted, day, number
from trapnet.v1.registry_pb2 import Trap

_TONES = {"silent": "bad", "never heard": "warn", "no heartbeats": "warn", "ok": "good", "not deployed": ""}
_DAYS = 60


@page("/traps", "Traps")
async def traps(visit: Visit) -> None:
    async def show() -> None:
        found = await visit.api.every("ListTraps", "traps")
        panel.body.clear()
        if not found:
            nothing(
                "sensors", "No traps yet", "An admin adds them one by one, or from a spreadsheet."
            ).classes("card")
            return
        rank = {health: at for at, health in enumerate(_TONES)}
        wanted = [trap for trap in found if visit.get("health") in ("", trap.health)]
        rows = [
            [
                Cell(trap.name, href=address("/trap", name=trap.name), below="Simulated" * trap.simulated),
                Cell(_health(trap), f"pill {_TONES.get(trap.health, '')}"),
                Cell(_last_heard(visit, trap), order=trap.last_seen_at.seconds),
                trap.zone or NO_VALUE,
                trap.site,
                figure_cell(trap.battery_v if trap.HasField("battery_v") else None),
            ]
            for trap in sorted(wanted, key=lambda trap: rank.get(trap.health, 0))
        ]
        working = sum(trap.health == "ok" for trap in found)
        with card(
            counted(len(found), "trap"), f"{working:,} reporting. Those that need a visit come first."
        ) as actions:
            columns = ["Trap", "Health", "Last heard", "Zone", "Site", "Battery (V)"]
            listing = table(columns, rows, numeric=columns[5:], minor=columns[3:], page_rows=25)
            listing.props["no-data-label"] = "No trap is in this state."
        with actions:
            states = {"": "Any"} | {health: _health(Trap(health=health)) for health in _TONES}
            filtering(visit, "health", choice("Health", states, visit.get("health")), panel.refresh)
            filtering(visit, "search", search_field(listing, visit.get("search")), lambda: None)

    with heading("Traps"):
        if visit.edits:
            button("Enter a bag", lambda: enter_bag(visit, "", panel.refresh), "edit_note")
        if visit.administers:
            button("Add a trap", lambda: add_trap(visit, panel.refresh), "add", main=True)
    panel = Panel(visit, show)
    await panel.refresh()


@page("/trap", "Traps")
async def one_trap(visit: Visit) -> None:
    api, name = visit.api, visit.get("name")

    async def show() -> None:
        everyone = await api.every("ListTraps", "traps")
        if (
            trap := next((trap for trap in everyone if trap.name.casefold() == name.casefold()), None)
        ) is None:
            raise NotFound(f"there is no trap named {name[:100]!r}; choose one under Traps")
        since = visit.today - timedelta(_DAYS - 1)
        daily, deployments, comparison, bags, alerts = await asyncio.gather(
            api.GetAbundance(
                scope={"traps": [name], "since": str(since), "until": str(visit.today)}, by="day"
            ),
            api.every("ListDeployments", "deployments", trap=name),
            api.GetBagComparison(trap=name),
            api.ListCollections(trap=name, page_size=200),
            api.ListAlerts(trap=name, states=["open", "acknowledged"], page_size=5),
        )
        panel.body.clear()
        place = (
            f"{trap.latitude:.2f}, {trap.longitude:.2f} (blurred)"
            if trap.blurred
            else f"{trap.latitude:.5f}, {trap.longitude:.5f}"
        )
        with heading(trap.name, " · ".join(filter(None, (trap.zone, f"Site {trap.site}", place)))):
            if trap.simulated:
                pill("Simulated data", "warn")
            link("Its flights", address("/review", show="all", trap=trap.name))
            if visit.administers:
                button("Settings", lambda: edit_trap(visit, trap, panel.refresh))
            if visit.edits:
                button(
                    "Enter a bag", lambda: enter_bag(visit, trap.name, panel.refresh), "edit_note", main=True
                )
        method = "sensor" if any(row.method == "sensor" for row in daily.rows) else "counter"
        starts = period_starts("day", visit.programme.calendar, since, visit.today)
        rows = aligned([row for row in daily.rows if row.method == method], starts)
        with box("figures"):
            _condition(visit, trap, rows)
        if alerts.alerts:
            with box("card items"):
                for alert in alerts.alerts:
                    alert_entry(visit, alert, panel.refresh)
        _daily_charts(visit, starts, rows)
        bags_card(visit, comparison, bags.collections, panel.refresh)
        deployments_card(visit, trap, deployments, panel.refresh)

    panel = Panel(visit, show)
    await panel.refresh()


def _health(trap: Trap) -> str:
    return "Reporting" if trap.health == "ok" else trap.health.capitalize()


def _last_heard(visit: Visit, trap: Trap) -> str:
    return visit.clock(trap.last_seen_at) if trap.HasField("last_seen_at") else "Never"


def _condition(visit: Visit, trap: Trap, rows: Sequence[Any]) -> None:
    figure("Health", _health(trap), f"Last heard: {_last_heard(visit, trap)}")
    nights = sum(row.trap_nights for row in rows if row)
    figure("Effort", amount(nights), f"in the last {_DAYS} days", unit="trap-nights")
    has_battery, has_air = trap.HasField("battery_v"), trap.HasField("temperature_c")
    fan = f"Fan {'on' if trap.fan_on else 'off'}" if trap.HasField("fan_on") else "At the last heartbeat"
    figure("Battery", number(trap.battery_v) if has_battery else NO_VALUE, fan, unit="V" * has_battery)
    every = f"Heartbeats are due every {amount(trap.heartbeat_interval_s / 60)} min"
    figure("Air temperature", number(trap.temperature_c) if has_air else NO_VALUE, every, unit="°C" * has_air)


def _daily_charts(visit: Visit, starts: Sequence[Any], rows: Sequence[Any]) -> None:
    if not any(rows):
        nothing(
            "sensors_off", f"Nothing was heard in the last {_DAYS} days", "That is no value, not a zero."
        ).classes("card")
        return
    labels = [f"{start.day} {start:%b}" for start in starts]
    counts = [row.count if row and row.HasField("abundance") else None for row in rows]
    hours = [24 * row.trap_nights if row and row.trap_nights else None for row in rows]
    tips = [
        f"{day(start)}\n"
        + ("No value" if count is None else f"{amount(count)} counted in {counted(covered or 0, 'hour')}")
        for start, count, covered in zip(starts, counts, hours, strict=True)
    ]
    with box("columns even"):
        with card("Mosquitoes", "Raw counts of both sexes"):
            charts.chart(
                labels,
                [charts.line(counts, charts.BLUE, tips=tips)],
                x_unit="Day",
                y_unit="Mosquitoes per day",
                height_px=230,
                y_axis={"minInterval": 1},
            )
        with card("Effort", f"A day that is under {visit.programme.min_coverage:.0%} covered has no value"):
            charts.chart(
                labels,
                [charts.bars(hours, charts.SKY, tips)],
                x_unit="Day",
                y_unit="Hours covered",
                height_px=230,
                y_axis={"interval": 6},
            )
