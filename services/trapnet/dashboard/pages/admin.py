"""Traps, people, keys and the programme's settings."""

import asyncio
from zoneinfo import available_timezones

from trapnet.core.errors import BadInput
from trapnet.dashboard.figures import filtering
from trapnet.dashboard.forms import ask, form, needed, show_secret
from trapnet.dashboard.pages.data import imports_card
from trapnet.dashboard.pages.registry import add_trap, edit_trap, give_trap_key
from trapnet.dashboard.tables import Cell, figure_cell, search_field, table, taxon_cell
from trapnet.dashboard.visit import Panel, Visit, address, page
from trapnet.dashboard.widgets import (
    box,
    button,
    card,
    choice,
    facts,
    field,
    heading,
    nothing,
    number_field,
    tabs,
    taxon_choice,
    text,
)
from trapnet.dashboard.wording import NO_VALUE, amount

_TABS = {
    "traps": "Traps",
    "people": "People",
    "keys": "Trap keys",
    "imports": "Imports",
    "programme": "Programme",
}
_ROLES = {
    "viewer": "Viewer: reads, with blurred positions",
    "entomologist": "Entomologist: also reviews, and enters catches",
    "admin": "Admin: everything",
}
_CALENDARS = {"iso": "ISO, from Monday", "mmwr": "MMWR, from Sunday"}


@page("/admin", "Admin")
async def admin(visit: Visit) -> None:
    async def show() -> None:
        if chosen.value == "imports":
            with panel.body.clear():
                imports_card(visit)
        elif chosen.value in ("people", "keys"):
            await _keys(visit, panel, of_people=chosen.value == "people")
        else:
            await (_programme if chosen.value == "programme" else _traps)(visit, panel)

    heading("Admin")
    chosen = tabs(_TABS, visit.get("show"))
    panel = Panel(visit, show)
    filtering(visit, "show", chosen, panel.refresh)
    await panel.refresh()


async def _traps(visit: Visit, panel: Panel) -> None:
    traps = await visit.api.every("ListTraps", "traps")

    async def act(verb: str, index: int) -> None:
        if verb == "Settings":
            edit_trap(visit, traps[index], panel.refresh)
            return
        with visit.acting():
            await give_trap_key(visit, traps[index].name)

    rows = [
        [
            Cell(trap.name, href=address("/trap", name=trap.name)),
            trap.zone or NO_VALUE,
            f"{trap.latitude:.5f}, {trap.longitude:.5f}",
            trap.sensor_type or NO_VALUE,
            figure_cell(trap.heartbeat_interval_s / 60, amount),
            Cell(verbs=["Settings", "New key"]),
        ]
        for trap in traps
    ]
    with panel.body.clear(), card("Traps") as actions:
        if traps:
            columns = ["Trap", "Zone", "Position (°)", "Sensor type", "Heartbeat (min)", ""]
            listing = table(columns, rows, numeric=columns[4:], minor=columns[1:5], page_rows=15, act=act)
            with actions:
                search_field(listing)
        else:
            nothing("sensors", "No traps yet", "Add one here, or many from a spreadsheet under Imports.")
    with actions:
        button("Add a trap", lambda: add_trap(visit, panel.refresh), "add", main=True)


async def _keys(visit: Visit, panel: Panel, *, of_people: bool) -> None:
    found = [key for key in await visit.api.every("ListKeys", "keys") if (key.role != "trap") == of_people]
    keys = sorted(found, key=lambda key: key.HasField("revoked_at"))

    def revoke(verb: str, index: int) -> None:
        key = keys[index]
        consequence = (
            "They are signed out at once." if of_people else "The trap can send nothing until it has another."
        )
        ask(
            visit,
            f"Revoke the key of {key.trap or key.name}?",
            consequence,
            verb,
            lambda: visit.api.RevokeKey(id=key.id),
            panel.refresh,
        )

    def add_person() -> None:
        async def save() -> None:
            made = await visit.api.CreateKey(key={"name": name.value, "role": role.value})
            show_secret(
                visit,
                f"The key of {made.key.name}",
                "They sign in with it. Pass it on in private.",
                made.secret,
            )

        with form(visit, "Add a person", "Add", save, panel.refresh):
            name = field("Name").classes("whole").props("autofocus")
            role = choice("Role", _ROLES, "viewer").classes("whole")

    rows = [
        [
            key.name,
            key.role.capitalize() if of_people else key.trap,
            Cell(visit.clock(key.created_at), order=key.created_at.seconds),
            Cell("Revoked", "pill") if key.HasField("revoked_at") else Cell(verbs=["Revoke"]),
        ]
        for key in keys
    ]
    remark = (
        "Each signs in with a key of their own."
        if of_people
        else "Each can send for one trap, and do nothing else."
    )
    with panel.body.clear(), card("People" if of_people else "Trap keys", remark) as actions:
        if not keys:
            nothing("key", "No trap has a key", "Make one under Traps.")
            return
        listing = table(
            ["Name", "Role" if of_people else "Trap", "Made", ""],
            rows,
            minor=["Made"],
            page_rows=15,
            act=revoke,
        )
    with actions:
        search_field(listing)
        if of_people:
            button("Add a person", add_person, "add", main=True)


async def _programme(visit: Visit, panel: Panel) -> None:
    api = visit.api
    _, zones, taxa = await asyncio.gather(visit.identify(), api.ListZones(), api.ListTaxa())
    programme, watched = visit.programme, [taxon for taxon in taxa.taxa if taxon.watched]

    def edit() -> None:
        async def save() -> None:
            if not 0 < needed(coverage) <= 100:
                raise BadInput("the coverage must be above 0 and at most 100%")
            await api.UpdateProgramme(
                programme={
                    "time_zone": zone.value,
                    "calendar": weeks.value,
                    "min_coverage": needed(coverage) / 100,
                }
            )

        with form(visit, "The programme", "Save", save, panel.refresh):
            zone = choice("Time zone", sorted(available_timezones()), programme.time_zone).classes("whole")
            weeks = choice("Weeks", _CALENDARS, programme.calendar)
            coverage = number_field("Coverage that a day needs (%)", round(100 * programme.min_coverage, 3))
            text("A new time zone recounts every day, which can take minutes.", "quiet whole")

    async def set_watched(name: str | None, is_watched: bool) -> None:
        entry = next((taxon for taxon in taxa.taxa if taxon.name == name), None)
        if entry is None:
            raise BadInput("no taxon is chosen; choose one")
        await api.UpdateTaxon(
            taxon={"name": name, "parent": entry.parent, "aliases": entry.aliases, "watched": is_watched}
        )

    def watch() -> None:
        with form(visit, "Watch a taxon", "Watch", lambda: set_watched(taxon.value, True), panel.refresh):
            taxon = taxon_choice(
                "Taxon", [each.name for each in taxa.taxa if not each.watched], None
            ).classes("whole")

    def unwatch(verb: str, index: int) -> None:
        consequence = "Its calls no longer go to review, and a first record opens no alert."
        ask(
            visit,
            "Stop watching this taxon?",
            consequence,
            verb,
            lambda: set_watched(watched[index].name, False),
            panel.refresh,
        )

    def delete_zone(verb: str, index: int) -> None:
        name = zones.zones[index].name
        ask(
            visit,
            f"Delete the zone {name}?",
            "Its sites stay.",
            verb,
            lambda: api.DeleteZone(name=name),
            panel.refresh,
        )

    panel.body.clear()
    with card("Programme") as actions:
        facts(
            {
                "Time zone": programme.time_zone,
                "Weeks": _CALENDARS[programme.calendar],
                "Coverage that a day needs": f"{programme.min_coverage:.0%}",
            }
        )
    with actions:
        button("Edit", edit)
    with box("columns even"):
        with card("Zones"):
            rows = [
                [zone.name, figure_cell(zone.sites, amount), Cell(verbs=["Delete"])] for zone in zones.zones
            ]
            if rows:
                table(["Zone", "Sites", ""], rows, numeric=["Sites"], page_rows=10, act=delete_zone)
            else:
                nothing("grid_view", "No zones yet", "Import a GeoJSON file under Imports.")
        with card("Watched taxa", "Their calls go to review.") as actions:
            if watched:
                table(
                    ["Taxon", ""],
                    [[taxon_cell(each.name), Cell(verbs=["Stop watching"])] for each in watched],
                    page_rows=10,
                    act=unwatch,
                )
        with actions:
            button("Watch a taxon", watch, "add")
