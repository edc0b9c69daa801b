"""Treatments, and whether they worked."""

from collections.abc import Mapping, Sequence
from typing import Any

from trapnet.dashboard.figures import Subject
from trapnet.dashboard.forms import Action, ask, form
from trapnet.dashboard.tables import Cell, table
from trapnet.dashboard.visit import Visit
from trapnet.dashboard.widgets import box, button, card, choice, facts, field, notice, prose, text
from trapnet.dashboard.wording import NO_VALUE, as_sentence, days, interval, number
from trapnet.v1.surveillance_pb2 import Treatment


def treatments_card(
    visit: Visit,
    treatments: Sequence[Treatment],
    zones: Sequence[str],
    scope: Mapping[str, Any],
    subject: Subject,
    refresh: Action,
) -> None:
    async def act(verb: str, index: int) -> None:
        chosen = treatments[index]
        if verb == "Delete":
            consequence = f"{chosen.product} in {chosen.zone} leaves every chart and report."
            ask(
                visit,
                "Delete this treatment?",
                consequence,
                verb,
                lambda: visit.api.DeleteTreatment(id=chosen.id),
                refresh,
            )
            return
        with visit.acting():
            compared = {name: scope[name] for name in ("taxa", "sex", "methods", "simulated")}
            found = await visit.api.GetTreatmentEffect(id=chosen.id, scope=compared)
            with effect.clear():
                _effect(chosen, found, subject)

    with card("Treatments", "In these dates and zones") as actions:
        if treatments:
            verbs = ["Did it work?", *["Delete"] * visit.edits]
            rows = [
                [
                    each.zone,
                    Cell(days(each.first_day, each.last_day), order=each.first_day),
                    Cell(each.product, below=each.note),
                    Cell(verbs=verbs),
                ]
                for each in treatments
            ]
            table(["Zone", "Dates", "Product", ""], rows, page_rows=8, act=act)
        else:
            text("None is recorded.", "quiet")
        effect = box("stack")
    if visit.edits and zones:
        with actions:
            button("Record a treatment", lambda: _record(visit, zones, refresh), "add")


def _effect(treatment: Treatment, found: Any, subject: Subject) -> None:
    if not found.effects:
        notice("There is no data from the 14 days before and after it.")
    for effect in found.effects:
        with box("verdict"):
            if effect.HasField("reduction_pct"):
                percent = effect.reduction_pct
                way = "fewer" if percent.value >= 0 else "more"
                text(
                    f"{treatment.zone}: {number(abs(percent.value))}% {way} than without treatment",
                    "strong",
                )
                prose(
                    f"Mulla's reduction, over 14 days before and after; 95% interval {interval(percent)}%. {subject}.",
                    subject.taxon,
                    "quiet",
                )
            else:
                text(f"{treatment.zone}: the effect cannot be given", "strong")
        if effect.remark:
            notice(as_sentence(effect.remark))
        names = ("treated_before", "treated_after", "control_before", "control_after")
        facts(
            {
                name.replace("_", ", ").capitalize(): f"{number(getattr(effect, name))} per trap-night"
                if effect.HasField(name)
                else NO_VALUE
                for name in names
            }
        )
        text(f"Controls: {', '.join(found.control_zones) or 'none'}.", "quiet")


def _record(visit: Visit, zones: Sequence[str], refresh: Action) -> None:
    async def save() -> None:
        await visit.api.CreateTreatment(
            treatment={name: element.value or "" for name, element in fields.items()}
        )

    with form(visit, "Record a treatment", "Record", save, refresh):
        fields: dict[str, Any] = {
            "zone": choice("Zone", zones, visit.get("zone", zones[0])),
            "product": field("Product or work"),
            "first_day": field("First day", str(visit.today), kind="date"),
            "last_day": field("Last day, if later", kind="date"),
            "note": field("Note").classes("whole"),
        }
