"""An admin's dialogs for traps and their deployments."""

from collections.abc import Sequence

from trapnet.core.errors import BadInput
from trapnet.dashboard.forms import Action, ask, form, needed, show_secret
from trapnet.dashboard.tables import Cell, table
from trapnet.dashboard.visit import Visit
from trapnet.dashboard.widgets import button, card, field, number_field, text
from trapnet.dashboard.wording import NO_VALUE, day
from trapnet.v1.places_pb2 import Deployment
from trapnet.v1.registry_pb2 import Trap


def add_trap(visit: Visit, refresh: Action | None) -> None:
    async def save() -> None:
        trap = {
            "name": name.value,
            "latitude": needed(latitude),
            "longitude": needed(longitude),
            "sensor_type": sensor.value,
            "heartbeat_interval_s": _seconds(needed(minutes)),
        }
        await give_trap_key(visit, (await visit.api.CreateTrap(trap=trap)).trap.name)

    with form(visit, "Add a trap", "Add", save, refresh):
        name = field("Name").classes("whole").props("autofocus")
        latitude, longitude = number_field("Latitude (°)"), number_field("Longitude (°)")
        minutes, sensor = (
            number_field("Minutes between heartbeats", 30),
            field("Sensor type", hint="Optional"),
        )


async def give_trap_key(visit: Visit, name: str) -> None:
    made = await visit.api.CreateKey(key={"trap": name})
    show_secret(
        visit,
        f"The key of {name}",
        "Put it on the trap. It can send for this trap, and do nothing else.",
        made.secret,
    )


def edit_trap(visit: Visit, trap: Trap, refresh: Action) -> None:
    async def save() -> None:
        await visit.api.UpdateTrap(
            name=trap.name, sensor_type=sensor.value, heartbeat_interval_s=_seconds(needed(minutes))
        )

    with form(visit, f"Settings of {trap.name}", "Save", save, refresh):
        minutes = number_field("Minutes between heartbeats", trap.heartbeat_interval_s / 60)
        sensor = field("Sensor type", trap.sensor_type, hint="Optional")


def deployments_card(visit: Visit, trap: Trap, deployments: Sequence[Deployment], refresh: Action) -> None:
    def act(verb: str, index: int) -> None:
        chosen = deployments[index]
        if verb == "Edit":
            _correct(visit, chosen, refresh)
            return
        consequence = "What the trap saw in it leaves every figure."
        ask(
            visit,
            f"Delete the deployment at {chosen.site}?",
            consequence,
            verb,
            lambda: visit.api.DeleteDeployment(id=chosen.id),
            refresh,
        )

    with card("Deployments") as actions:
        rows = [
            [
                each.site,
                each.zone or NO_VALUE,
                Cell(day(each.first_day) if each.first_day else "The beginning", order=each.first_day),
                Cell(day(each.last_day) if each.last_day else "Ongoing", order=each.last_day or "9999"),
                Cell(verbs=["Edit", "Delete"] * visit.administers),
            ]
            for each in deployments
        ]
        if rows:
            table(["Site", "Zone", "From", "To", ""], rows, minor=["Zone"], page_rows=10, act=act)
        else:
            text("It stands nowhere, so its flights enter no figure.", "quiet")
    if visit.administers:
        with actions:
            button("Move the trap", lambda: _move(visit, trap, refresh))


def _move(visit: Visit, trap: Trap, refresh: Action) -> None:
    async def save() -> None:
        if not first.value:
            raise BadInput("the first day is empty; give the day on which the trap moved")
        position = {"latitude": latitude.value, "longitude": longitude.value}
        await visit.api.CreateDeployment(
            deployment={"trap": trap.name, "site": site.value, "first_day": first.value, **position}
        )

    with form(visit, f"Move {trap.name}", "Move", save, refresh):
        site, first = field("Site"), field("First day there", str(visit.today), kind="date")
        latitude, longitude = (
            number_field("Latitude (°), of a new site"),
            number_field("Longitude (°), of a new site"),
        )


def _correct(visit: Visit, deployment: Deployment, refresh: Action) -> None:
    async def save() -> None:
        changes = {
            name: element.value
            for name, element in fields.items()
            if element.value != getattr(deployment, name)
        }
        await visit.api.UpdateDeployment(id=deployment.id, **changes)

    with form(visit, "Correct the deployment", "Save", save, refresh):
        fields = {
            "site": field("Site", deployment.site).classes("whole"),
            "first_day": field("First day", deployment.first_day, kind="date"),
            "last_day": field("Last day", deployment.last_day, kind="date"),
        }
        text("Every past figure follows.", "quiet whole")


def _seconds(minutes: float) -> int:
    if not 1 <= minutes * 60 < 2**31:
        raise BadInput(f"heartbeats cannot be {minutes:g} minutes apart; give a time such as 30")
    return round(minutes * 60)
