"""Catches that people count, beside what the sensor counted."""

import asyncio
from collections.abc import Sequence

from nicegui import ui

from trapnet.core.errors import BadInput
from trapnet.dashboard import charts
from trapnet.dashboard.forms import Action, ask, form, needed, whole
from trapnet.dashboard.tables import Cell, figure_cell, table
from trapnet.dashboard.visit import Visit
from trapnet.dashboard.widgets import (
    box,
    button,
    card,
    choice,
    field,
    nothing,
    number_field,
    taxon_choice,
    text,
)
from trapnet.dashboard.wording import amount, day, number
from trapnet.v1.collections_pb2 import Collection, GetBagComparisonResponse


def bags_card(
    visit: Visit, comparison: GetBagComparisonResponse, bags: Sequence[Collection], refresh: Action
) -> None:
    def delete(verb: str, index: int) -> None:
        bag = bags[index]
        ask(
            visit,
            f"Delete the bag of {day(bag.day)}?",
            "It leaves every figure.",
            verb,
            lambda: visit.api.DeleteCollection(id=bag.id),
            refresh,
        )

    ratio = f"The sensor counts {number(comparison.sensor_per_bag)} mosquitoes for each one in the bag"
    with card("Bag against sensor", ratio * comparison.HasField("sensor_per_bag")):
        if not bags:
            nothing(
                "edit_note", "No bags yet", "Counting a catch now and then shows how far to trust the sensor."
            )
            return
        if pairs := comparison.bags:
            sensed = [pair.sensor_count if pair.HasField("sensor_count") else None for pair in pairs]
            tips = [
                f"{day(pair.day)}\nBag: {amount(pair.bag_count)}\n"
                f"Sensor: {'no value' if count is None else amount(count)}, covering {pair.coverage:.0%}"
                for pair, count in zip(pairs, sensed, strict=True)
            ]
            charts.chart(
                [day(pair.day) for pair in pairs],
                [
                    charts.bars([pair.bag_count for pair in pairs], charts.ORANGE, tips),
                    charts.bars(sensed, charts.BLUE),
                ],
                x_unit="Pick-up date",
                y_unit="Mosquitoes per bag",
                key=[
                    ("Bag", "square", charts.ORANGE),
                    ("Sensor, over the same nights", "square", charts.BLUE),
                ],
                height_px=230,
            )
        rows = [
            [
                Cell(day(bag.day), order=bag.day, below="Trap failed: in no figure" * bag.problem),
                _catches(bag),
                figure_cell(bag.nights, amount),
                bag.method,
                bag.entered_by,
                Cell(verbs=["Delete"] * visit.edits),
            ]
            for bag in bags
        ]
        table(
            ["Picked up", "Catch", "Nights", "Method", "Entered by", ""],
            rows,
            numeric=["Nights"],
            minor=["Nights", "Method", "Entered by"],
            page_rows=5,
            act=delete,
        )


def _catches(bag: Collection) -> Cell:
    parts = [
        (
            f"{amount(each.count)} ",
            each.taxon,
            f" {each.sex}".rstrip() + f" (in {each.fraction:.0%} of the bag)" * (0 < each.fraction < 1),
        )
        for each in bag.catches
    ]
    return Cell("Empty" * (not parts), lines=parts)


async def enter_bag(visit: Visit, trap: str, refresh: Action) -> None:
    """With no trap, it is a catch at any site."""
    api, catches, warned = visit.api, list[tuple[ui.select, ui.select, ui.number]](), list[object]()

    async def save() -> None:
        if not 0 < (percent := needed(share)) <= 100 or needed(nights) <= 0:
            raise BadInput("nights must be above 0, and the share identified above 0 and at most 100%")
        found = []
        for taxon, sex, count in catches:
            if taxon.value:
                found.append(
                    {"taxon": taxon.value, "sex": sex.value, "count": whole(count), "fraction": percent / 100}
                )
            elif count.value is not None:
                raise BadInput(f"the count of {count.value:g} has no taxon; choose one")
        if not (found or empty.value or failed.value):
            raise BadInput("nothing is counted; add a count, or tick that the bag was empty")
        if found and empty.value:
            raise BadInput("the bag is ticked as empty, but has counts; remove one or the other")
        place = {"trap": trap} if trap else {"site": site.value or ""}
        same = (await api.ListCollections(**place, since=when.value, until=when.value)).collections
        identity = (place, when.value, method.value)
        if identity not in warned and any(
            each.method.casefold() == method.value.strip().casefold() and not each.reference for each in same
        ):
            warned.append(identity)
            raise BadInput("a bag with this day and method is stored already; save again to replace it")
        await api.CreateCollection(
            collection=place
            | {
                "day": when.value,
                "picked_up": time.value,
                "method": method.value,
                "nights": nights.value,
                "problem": failed.value,
                "catches": found,
            }
        )
        visit.say("The bag is saved.")

    def add_row() -> None:
        with listing, box("catch"):
            taxon = taxon_choice("Taxon", names, None, takes_new=True)
            sex = choice("Sex", {"female": "Female", "male": "Male", "": "Unknown"}, "female")
            catches.append((taxon, sex, number_field("Count")))

    with visit.acting():
        taxa, known, latest, sites = await asyncio.gather(
            api.ListTaxa(),
            api.ListMethods(),
            api.ListCollections(trap=trap, page_size=1),
            api.every("ListSites", "sites"),
        )
        names = list(dict.fromkeys([*known.taxa, *(taxon.name for taxon in taxa.taxa)]))
        with form(visit, f"Enter a bag from {trap}" if trap else "Enter a bag", "Save", save, refresh):
            if not trap:
                site = choice("Site", [each.name for each in sites]).classes("whole")
            when, time = (
                field("Pick-up date", str(visit.today), kind="date"),
                field("Time, if known", kind="time"),
            )
            nights = number_field("Nights", 1)
            method = field("Method", next((each.method for each in latest.collections), "bag"))
            text("Catch", "strong whole")
            listing = box("stack tight whole")
            add_row()
            button("Add a taxon", add_row, "add")
            share = number_field("Share identified (%)", 100)
            empty, failed = ui.checkbox("The bag was empty"), ui.checkbox("The trap failed")
