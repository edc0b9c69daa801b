"""Files in, after a preview, and files out."""

from typing import Any

from trapnet.dashboard.drop import FileDrop
from trapnet.dashboard.figures import filtering
from trapnet.dashboard.tables import Cell, figure_cell, table
from trapnet.dashboard.visit import Panel, Visit, page
from trapnet.dashboard.widgets import box, button, card, choice, facts, field, heading, link, notice, text
from trapnet.dashboard.wording import amount, as_sentence, counted, day

_KINDS = {
    "collections": "Plain CSV or XLSX, VectorSurv's export, or Darwin Core. Importing twice changes nothing.",
    "traps": "CSV or XLSX with trap, latitude and longitude, and any of site, zone, first_day and last_day.",
    "zones": "GeoJSON polygons in WGS 84, each with a name.",
}
_DATE_ORDERS = {"": "As the file shows", "day": "Day first: 31/01/2024", "month": "Month first: 01/31/2024"}
_EXPORTS = {
    "detections": ("Detections", "CSV, a row for each flight"),
    "collections": ("Collections", "CSV, a row for each count"),
    "traps": ("Traps", "CSV"),
    "geojson": ("Zones and sites", "GeoJSON"),
    "dwca": ("Darwin Core archive", "Sampling events, for GBIF"),
}


@page("/data", "Data")
async def data(visit: Visit) -> None:
    heading("Data")
    if visit.edits:
        imports_card(visit)
    with card("Export", "Every record, with positions blurred."), box("items"):
        for kind, (name, remark) in _EXPORTS.items():
            with box("item"):
                with box("grow"):
                    text(name)
                    text(remark, "quiet")
                link("Download", f"/files/export/{kind}").props("download").props["aria-label"] = (
                    f"Download {name}"
                )


def imports_card(visit: Visit) -> None:
    held: list[tuple[str, bytes]] = []

    async def send(*, dry_run: bool) -> Any:
        (name, content), api = held[0], visit.api
        day_first = {"day": True, "month": False}.get(order.value)
        if kind.value == "zones":
            return await api.ImportZones(geojson=content, name_property=named_by.value, dry_run=dry_run)
        if kind.value == "traps":
            return await api.ImportTraps(table=content, day_first=day_first, dry_run=dry_run)
        return await api.send_file(
            "ImportCollections",
            content,
            file_name=name,
            day_first=day_first,
            method=method.value,
            dry_run=dry_run,
        )

    def fit_kind() -> None:
        advice.text = _KINDS[kind.value]
        order.visible, named_by.visible = kind.value != "zones", kind.value == "zones"
        method.visible = kind.value == "collections"

    async def preview() -> None:
        panel.body.clear()
        fit_kind()
        if held:
            draw = {"zones": _zones, "traps": _traps, "collections": _collections}[kind.value]
            found = await send(dry_run=True)
            text(f"Preview of {held[0][0]}. Nothing has been stored.", "strong")
            what = draw(found)
            with box("line end"):
                button("Discard", discard)
                if what:
                    button(f"Import {what}", lambda event: store(event.sender, what), main=True)

    async def take(name: str, content: bytes) -> None:
        held[:] = [(name, content)]
        await panel.refresh()

    async def discard() -> None:
        held.clear()
        await panel.refresh()

    async def store(pressed: Any, what: str) -> None:
        pressed.disable()
        with visit.acting():
            found = await send(dry_run=False)
            if not getattr(found, "stored", not getattr(found, "problems", ())):
                await panel.refresh()
                return
            await discard()
            with panel.body:
                notice(f"Imported {what}.", "good")
            return
        pressed.enable()

    with card("Import", "You see a preview before anything is stored."):
        with box("filters"):
            kinds = {name: name.capitalize() for name in _KINDS if visit.administers or name == "collections"}
            kind = choice("What", kinds, visit.get("kind") if visit.get("kind") in kinds else "collections")
            order = choice("Dates", _DATE_ORDERS, "")
            method, named_by = field("Method, if the file has none"), field("Name property", hint="name")
        advice = text("", "quiet")
        fit_kind()
        FileDrop("Drop a file here", visit.session, take)
        panel = Panel(visit, preview)
    filtering(visit, "kind", kind, panel.refresh)
    for option in (order, method.props("debounce=600"), named_by.props("debounce=600")):
        option.on_value_change(panel.refresh)


def _collections(found: Any) -> str:
    counts = {
        "Rows": found.rows,
        "New": found.added,
        "Replacing": found.changed,
        "Stored already": found.unchanged,
        "Rows left out": found.problem_count,
    }
    facts({"Format": found.format} | {name: f"{count:,}" for name, count in counts.items()})
    for note in found.notes:
        notice(as_sentence(note))
    _problems(found.problems)
    if found.preview:
        rows = [
            [
                Cell(day(each.day), order=each.day),
                each.site,
                each.method,
                figure_cell((each.traps or 1) * each.nights, amount),
                Cell(
                    "Empty" * (not each.catches),
                    lines=[(f"{amount(one.count)} ", one.taxon, f" {one.sex}") for one in each.catches],
                ),
            ]
            for each in found.preview
        ]
        table(
            ["Picked up", "Site", "Method", "Trap-nights", "Catch"],
            rows,
            numeric=["Trap-nights"],
            minor=["Method", "Trap-nights"],
            page_rows=5,
        )
    return counted(found.added + found.changed, "collection") if found.added + found.changed else ""


def _traps(found: Any) -> str:
    if found.problems:
        notice(
            "Traps are imported all together or not at all. Mend these rows, and drop the file again.", "warn"
        )
        _problems(found.problems)
        return ""
    facts({"New traps": f"{found.traps_added:,}", "Deployments": f"{found.deployments:,}"})
    return counted(found.deployments, "deployment")


def _zones(found: Any) -> str:
    table(
        ["Zone", "Sites"],
        [[zone.name, figure_cell(zone.sites, amount)] for zone in found.zones],
        numeric=["Sites"],
        page_rows=10,
    )
    return counted(len(found.zones), "zone")


def _problems(problems: Any) -> None:
    if problems:
        rows = [
            [Cell(str(each.line), order=each.line), Cell(as_sentence(each.problem), "trend bad")]
            for each in problems[:1_000]
        ]
        table(["Line", "Problem"], rows, page_rows=5)
