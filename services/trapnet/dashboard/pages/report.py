"""The weekly report, laid out for paper."""

import asyncio

from trapnet.dashboard.figures import subject_filters
from trapnet.dashboard.site_map import SiteMap
from trapnet.dashboard.tables import figure_cell, table, taxon_cell
from trapnet.dashboard.visit import Panel, Visit, page
from trapnet.dashboard.week import WEEK, Week, band_chart, headline_figures, read_week, verdict, zone_table
from trapnet.dashboard.widgets import box, button, card, heading, icon_button, legend, nothing, prose, text
from trapnet.dashboard.wording import amount, day, days, interval

_LISTED = 12


@page("/report", "Report")
async def report(visit: Visit) -> None:
    api = visit.api
    known, zones = await asyncio.gather(api.ListMethods(), api.ListZones())
    with box("no-print"):
        actions = heading("Weekly report")
    if not known.methods:
        nothing(
            "article", "Nothing to report yet", "The first report is ready once a trap has covered a day."
        ).classes("card")
        return
    shown: list[Week] = []

    async def show() -> None:
        week, traps, treatments, alerts = await asyncio.gather(
            read_week(visit, known.methods),
            api.every("ListTraps", "traps"),
            api.ListTreatments(),
            api.every("ListAlerts", "alerts"),
        )
        subject, shown[:] = week.subject, [week]
        taxa = await api.GetAbundance(scope=subject.scope(week.start, week.end), per="taxon")
        panel.body.clear()
        with box("heading"):
            with box():
                text(f"Mosquito surveillance, {week.name}", "title", "h2")
                prose(f"{week.dates}. {subject}.", subject.taxon, "quiet")
            text("trapnet", "brand")
        verdict(week)
        with box("figures"):
            headline_figures(week, traps)
        if any(zone.geometry_json for zone in zones.zones):
            with card("Map", subject.unit.capitalize()):
                # A report is passed on, so it shows zones and never where the traps stand.
                key = SiteMap(visit, zones.zones).show_abundance(week, [], [])
                legend(("No value", "blank", ""), *key[1:])
        with card("Against the five years before"):
            band_chart(week, 210)
        if week.zones:
            with card("Zones", "Highest first, with 95% intervals", classes="long"):
                zone_table(week, full=True)
        if caught := sorted(
            (row for row in taxa.rows if row.count and row.HasField("abundance")), key=lambda row: -row.count
        ):
            with card("Taxa"):
                rows = [
                    [
                        taxon_cell(row.group),
                        figure_cell(row.count, amount),
                        figure_cell(row.abundance.value),
                        interval(row.abundance),
                    ]
                    for row in caught
                ]
                columns = ["Taxon", "Count", "Per trap-night", "95% interval"]
                table(columns, rows, numeric=columns[1:]).classes("compact")
        with card("Alerts opened in this week"):
            opened = [
                alert
                for alert in alerts
                if week.start <= alert.opened_at.ToDatetime(visit.zone).date() <= week.end
                and (alert.simulated == subject.method.simulated or alert.kind == "platform")
            ]
            for alert in opened[:_LISTED]:
                prose(f"{alert.summary} ({alert.state.capitalize()})", alert.taxon)
            if not opened or len(opened) > _LISTED:
                text(f"And {len(opened) - _LISTED:,} more." if opened else "None.", "quiet")
        with card("Treatments in the last four weeks"):
            since, until = str(week.start - 3 * WEEK), str(week.end)
            done = [
                each for each in treatments.treatments if each.first_day <= until and each.last_day >= since
            ]
            for each in done:
                text(f"{each.zone}, {days(each.first_day, each.last_day)}: {each.product}")
            if not done:
                text("None.", "quiet")
        text(
            "Abundance is the raw count over trap-nights. A sensor's trap-night is 24 hours in which it was alive; "
            "silence is no value, never a zero. A change is called rising or falling only when, "
            "against the four weeks before, it is beyond chance "
            ""
            f"at 95%. Days are those of {visit.programme.time_zone}. Made on {day(visit.today)}.",
            "quiet",
        )

    async def step(weeks: int) -> None:
        if shown:
            visit.put(week=str(shown[0].start + weeks * WEEK))
            await panel.refresh()

    with actions:
        icon_button("Week before", "chevron_left", lambda: step(-1))
        icon_button("Week after", "chevron_right", lambda: step(1))
        button("Print", icon="print", main=True).on("click", js_handler="() => window.print()")
    with box("filters no-print"):
        subject_filters(visit, known, lambda: panel.refresh())
    panel = Panel(visit, show, "paper stack")
    await panel.refresh()
