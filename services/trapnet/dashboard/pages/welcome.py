"""What an installation with no data shows."""

from contextlib import suppress

from nicegui import ui

from trapnet.core.errors import Unavailable
from trapnet.dashboard.pages.registry import add_trap
from trapnet.dashboard.visit import Visit
from trapnet.dashboard.widgets import box, button, card, heading, link, pill, text

_HEARTBEAT = """curl -H "Authorization: Bearer $KEY" \\
  GATEWAY/v1/upload -d '{"items": [
  {"time": "'$(date +%s)'", "heartbeat": {}}]}'"""


async def welcome(visit: Visit, *, has_zones: bool) -> None:
    traps = (await visit.api.ListTraps(page_size=1)).traps

    async def watch() -> None:
        with visit.acting(), suppress(Unavailable):
            if (await visit.api.ListMethods()).methods and not visit.in_dialog:
                ui.navigate.reload()

    heading(
        "Welcome to trapnet", "No trap has reported yet. This page becomes the overview as soon as one does."
    )
    with box("columns"):
        with card("Connect your first trap"), box("steps", "ol"):
            with box(tag="li"):
                text("Register the trap", "strong")
                if traps:
                    pill("Done", "good")
                elif visit.administers:
                    text("It needs a name and a position, and is given a key of its own.", "quiet")
                    button("Add a trap", lambda: add_trap(visit, None), "add", main=True)
                else:
                    text("Ask an admin to add it, under Admin, Traps.", "quiet")
            with box(tag="li"):
                text("Send a heartbeat with its key", "strong")
                text("Heartbeats tell a night with no mosquitoes from a trap that is down.", "quiet")
                text(_HEARTBEAT.replace("GATEWAY", visit.settings.gateway_url or "$GATEWAY_URL"), tag="pre")
            with box(tag="li"):
                text("Send flights", "strong")
                text("From the trap itself, or from a folder of its recordings.", "quiet")
                text("trapnet send recordings/ --trap NAME", tag="pre")
        with box("stack"):
            with card("Have counts already?"):
                text(
                    "Import catches from a spreadsheet, VectorSurv or Darwin Core. No sensor is needed.",
                    "quiet",
                )
                if visit.edits:
                    link("Import collections", "/data")
            if not has_zones:
                with card("Draw your zones"):
                    text("With a GeoJSON file of districts, every figure is also given by zone.", "quiet")
                    if visit.administers:
                        link("Import zones", "/data?kind=zones")
            with card("Just looking?"):
                text("This runs a simulated city with five years of data, in a throwaway folder.", "quiet")
                text("trapnet demo", tag="pre")
    ui.timer(3, watch, immediate=False)
