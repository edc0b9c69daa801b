"""The first page: where the mosquitoes are this week."""

import asyncio
from contextlib import suppress
from datetime import date
from typing import Any

from nicegui import ui

from trapnet.core.errors import Unavailable
from trapnet.dashboard.figures import CARRIED, filtering, subject_filters
from trapnet.dashboard.pages.alerts import alert_entry
from trapnet.dashboard.pages.welcome import welcome
from trapnet.dashboard.site_map import SiteMap
from trapnet.dashboard.visit import Panel, Visit, address, page
from trapnet.dashboard.week import (
    LEAD_WEEKS,
    WEEK,
    YEAR_WEEKS,
    band_chart,
    headline_figures,
    read_week,
    verdict,
    zone_table,
)
from trapnet.dashboard.widgets import (
    answer,
    box,
    button,
    card,
    heading,
    icon_button,
    legend,
    link,
    nothing,
    prose,
    text,
)

_LIVE_S = 3
_FIGURES_S = 300
_LIVE_ROWS = 6
_ALERT_ROWS = 3


@page("/", "Overview")
async def overview(visit: Visit) -> None:
    api = visit.api
    known, zones, sites = await asyncio.gather(
        api.ListMethods(), api.ListZones(), api.every("ListSites", "sites")
    )
    if not known.methods:
        await welcome(visit, has_zones=bool(zones.zones))
        return
    shown: list[date] = []

    async def show() -> None:
        week, traps = await asyncio.gather(read_week(visit, known.methods), api.every("ListTraps", "traps"))
        subject = week.subject
        if subject.taxon and visit.get("map") == "presence":
            scope = subject.scope(week.start - (YEAR_WEEKS - 1) * WEEK, week.end) | {"methods": [], "sex": ""}
            found = await api.GetPresence(scope=scope)
            key = site_map.show_presence({zone.zone: zone for zone in found.zones})
            caption = f"{subject.taxon}, by any method, in the 52 weeks up to this one"
        else:
            key, caption = site_map.show_abundance(week, sites, traps), subject.unit.capitalize()
        shown[:] = [week.start, *week.starts[LEAD_WEEKS:]]
        name.text, dates.text = week.name, week.dates
        slider.value = week.index - LEAD_WEEKS + 1
        later.enabled, layer.visible = week.start < week.latest, bool(subject.taxon)
        with map_key.clear():
            prose(caption, subject.taxon, "label")
            legend(*key)
        with summary.clear():
            verdict(week)
        with figures.clear():
            headline_figures(week, traps)
        with ranking.clear(), card("Zones", "Highest first, with 95% intervals"):
            if week.zones:
                zone_table(week)
            else:
                nothing(
                    "grid_view", "No zone has a value", "Nothing was heard or collected in these eight weeks."
                )
        with season.clear(), card("Against the five years before", str(subject), taxon=subject.taxon):
            band_chart(week)

    async def go_to(start: date) -> None:
        shown[0] = start
        visit.put(week=str(start))
        await panel.refresh()

    async def renew() -> None:
        with visit.acting(), suppress(Unavailable):
            known.CopyFrom(await api.ListMethods())
            await asyncio.gather(panel.refresh(), alerts.refresh())

    with heading("Overview"):
        button(
            "Weekly report", lambda: ui.navigate.to(visit.carried_to("/report", "week", *CARRIED)), "article"
        )
    with box("filters"):
        subject_filters(visit, known, lambda: panel.refresh())
        with box("weeks"):
            icon_button("Week before", "chevron_left", lambda: shown and go_to(shown[0] - WEEK))
            with box("week"):
                name, dates = text("", "strong"), text("", "quiet")
            later = icon_button("Week after", "chevron_right", lambda: shown and go_to(shown[0] + WEEK))
            slider = ui.slider(min=1, max=YEAR_WEEKS, value=YEAR_WEEKS).props("aria-label=Week")
            slider.on("change", lambda event: shown and go_to(shown[int(event.args)]))
    panel = Panel(visit, show)
    with panel.body:
        summary, figures = box("stack"), box("figures")
        with box("columns"):
            with card("Map") as actions:
                site_map, map_key = SiteMap(visit, zones.zones), box("map-key")
            with actions:
                layers = {"": "Abundance", "presence": "Presence"}
                layer = ui.toggle(layers, value="presence" * (visit.get("map") == "presence")).props(
                    "no-caps unelevated dense"
                )
                filtering(visit, "map", layer, panel.refresh)
            ranking = box("fill")
        season = box("fill")
    with box("columns even"):
        alerts, live = _open_alerts(visit), _live_detections(visit)
    await asyncio.gather(panel.refresh(), alerts.refresh(), live())
    # A timer made any earlier would have NiceGUI send the page half built.
    ui.timer(_LIVE_S, live, immediate=False)
    ui.timer(_FIGURES_S, renew, immediate=False)


def _open_alerts(visit: Visit) -> Panel:
    async def show() -> None:
        found = await visit.api.ListAlerts(states=["open"], page_size=_ALERT_ROWS + 1)
        panel.body.clear()
        for alert in found.alerts[:_ALERT_ROWS]:
            alert_entry(visit, alert, panel.refresh, brief=True)
        if len(found.alerts) > _ALERT_ROWS:
            text("More are open.", "item quiet")
        if not found.alerts:
            nothing("task_alt", "No open alerts")

    with card("Open alerts") as actions:
        panel = Panel(visit, show, "items")
    with actions:
        link("All alerts", "/alerts")
    return panel


def _live_detections(visit: Visit) -> Any:
    """The newest few are asked for again and again, which costs the same however fast flights arrive."""
    last: list[Any] = [None]

    async def poll() -> None:
        with visit.acting():
            try:
                found = (await visit.api.ListDetections(newest_first=True, page_size=_LIVE_ROWS)).detections
            except Unavailable:
                state.text = "Not connected"
                return
            state.text = "Live"
            if list(found) == last[0]:
                return
            last[0] = list(found)
            with items.clear():
                for flight in found:
                    with link("", address("/review", show="all", id=flight.id), "item"):
                        with box("grow"):
                            answer(
                                "rejected" if flight.review.verdict == "rejected" else flight.taxon,
                                flight.sex,
                            )
                            text(flight.trap + " (simulated)" * flight.simulated, "quiet")
                        text(
                            visit.clock(flight.time, seconds=True)
                            if flight.HasField("time")
                            else "Doubtful time",
                            "quiet numeric",
                        )
                if not found:
                    nothing("graphic_eq", "No flights yet", "They appear here as traps send them.")

    with card("Live detections") as actions:
        items = box("items")
    with actions:
        state = text("Live", "pill good", "span")
    return poll
