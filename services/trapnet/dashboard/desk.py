"""A list to work through, beside the item in hand. Flights and wings are both reviewed at one."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from nicegui import ui
from nicegui.events import KeyEventArguments

from trapnet.core.errors import BadInput
from trapnet.dashboard.forms import form
from trapnet.dashboard.visit import Panel, Visit
from trapnet.dashboard.widgets import box, button, choice, field, prose, taxon_choice, text
from trapnet.dashboard.wording import counted
from trapnet.v1.detections_pb2 import Review

PAGE_ROWS = 50

_VERDICT_KEYS = {"c": "confirmed", "x": "rejected", "e": "corrected"}
_STEP_KEYS = {"j": 1, "k": -1}
_KEEP_IN_VIEW = """setTimeout(() => {
  const row = document.querySelector('.queue [aria-current=true]'), rows = row?.parentElement;
  if (!row) return;
  const lowest = row.offsetTop + row.offsetHeight - rows.clientHeight;
  rows.scrollTop = Math.min(row.offsetTop, Math.max(rows.scrollTop, lowest));
})"""


class Desk(ABC):
    noun: str
    has_sexes = False

    def __init__(self, visit: Visit) -> None:
        self.visit = visit
        self.items: list[Any] = []
        self._rows: dict[str, tuple[ui.element, ui.checkbox | None]] = {}
        self._ticked: set[str] = set()
        #: The item whose evidence is on the screen. A verdict never falls on another.
        self._in_hand = ""
        self._deciding = False
        self._rows_wanted = PAGE_ROWS
        with box("desk") as self._desk:
            self.listing = Panel(visit, self._show_list, "card queue")
            self.detail = Panel(visit, self._show_detail)
        ui.keyboard(self._pressed, repeating=False, ignore=["input", "select", "textarea"])

    @abstractmethod
    async def fetch(self, rows: int) -> Sequence[Any]:
        """The items that the filters ask for. Each has an `id`, a `taxon` and a `review`."""

    @abstractmethod
    def draw_row(self, item: Any) -> None: ...

    @abstractmethod
    def draw_nothing(self) -> None: ...

    @abstractmethod
    async def draw_detail(self, item_id: str) -> None:
        """Fetch, clear `self.detail.body`, and draw."""

    @abstractmethod
    async def record(self, ids: Sequence[str], **review: str) -> None: ...

    async def refresh(self) -> None:
        await self.listing.refresh()
        await self.detail.refresh()

    async def start_over(self) -> None:
        self.visit.put(id="")
        self._rows_wanted = PAGE_ROWS
        await self.refresh()

    def verdict_buttons(self) -> None:
        if self.visit.edits:
            button("Confirm", lambda: self.decide("confirmed", [self._in_hand]), main=True, key="C")
            button("Correct", lambda: self.decide("corrected", [self._in_hand]), key="E")
            button("Reject", lambda: self.decide("rejected", [self._in_hand]), key="X")

    def review_line(self, review: Review) -> None:
        what = f" to {review.taxon} {review.sex}".rstrip() * (review.verdict == "corrected")
        line = f"{review.verdict.capitalize()}{what} by {review.reviewer} · {self.visit.clock(review.reviewed_at)}"
        prose(line + f" · {review.note}" * bool(review.note), review.taxon, "notice good")

    async def decide(self, verdict: str, ids: Sequence[str], **correction: str) -> None:
        if self._deciding or not (self.visit.edits and all(ids)):
            return
        if verdict == "corrected" and not correction:
            await self._ask_correction(ids)
            return
        self._deciding = True
        try:
            with self.visit.acting():
                await self._apply(ids, verdict=verdict, **correction)
        finally:
            self._deciding = False

    async def _apply(self, ids: Sequence[str], **review: str) -> None:
        await self.record(ids, **review)
        self.visit.say(f"{counted(len(ids), self.noun)} {review['verdict']}")
        self._ticked -= set(ids)
        if self._in_hand in ids and self._in_hand in self._rows:
            order = list(self._rows)
            self.visit.put(
                id=next((each for each in order[order.index(self._in_hand) :] if each not in ids), "")
            )
        await self.refresh()

    async def _ask_correction(self, ids: Sequence[str]) -> None:
        async def save() -> None:
            if not taxon.value:
                raise BadInput("no taxon is chosen; choose one")
            await self._apply(
                ids, verdict="corrected", taxon=taxon.value, sex=sex.value or "", note=note.value
            )

        with self.visit.acting():
            taxa, known = await asyncio.gather(self.visit.api.ListTaxa(), self.visit.api.ListMethods())
            names = [*known.taxa, *(each.name for each in taxa.taxa), "mosquito", "other insect"]
            with form(self.visit, f"Correct {counted(len(ids), self.noun)}", "Correct", save):
                taxon = taxon_choice("Taxon", names, None, takes_new=True).props("autofocus")
                now = {getattr(item, "sex", "") for item in self.items if item.id in ids}
                sex = choice(
                    "Sex",
                    {"female": "Female", "male": "Male", "": "Unknown"},
                    now.pop() if len(now) == 1 else "",
                )
                sex.visible = self.has_sexes
                note = field("Note").classes("whole")

    async def _show_list(self) -> None:
        self.items, self._rows = [], {}
        found = await self.fetch(self._rows_wanted + 1)
        self.items = list(found[: self._rows_wanted])
        self._ticked &= {item.id for item in self.items}
        self.listing.body.clear()
        self._desk.classes(**{"remove" if found or self.visit.get("id") else "add": "bare"})
        if not found:
            self.draw_nothing()
            return
        more = len(found) > len(self.items)
        with box("queue-head"):
            if self.visit.edits:
                every = ui.checkbox(value=False, on_change=lambda event: self._tick_all(event.value))
                every.props("dense size=sm").props["aria-label"] = "Select all"
            text(f"{'The first ' * more}{counted(len(self.items), self.noun)}", "strong grow")
            with box("line bulk") as self._bulk:
                self._tally = text("", "quiet")
                for verb, verdict in (
                    ("Confirm", "confirmed"),
                    ("Correct", "corrected"),
                    ("Reject", "rejected"),
                ):
                    if self.visit.edits:
                        button(
                            f"{verb} these",
                            lambda verdict=verdict: self.decide(verdict, sorted(self._ticked) or [""]),
                        )
        with box("queue-rows"):
            for item in self.items:
                self._add_row(item)
            if more and self._rows_wanted < 10 * PAGE_ROWS:
                button("Show more", self._show_more)
        self._count_ticks()

    def _add_row(self, item: Any) -> None:
        def ticked(event: Any) -> None:
            (self._ticked.add if event.value else self._ticked.discard)(item.id)
            self._count_ticks()

        with box("item") as row:
            tick = None
            if self.visit.edits:
                tick = ui.checkbox(value=item.id in self._ticked, on_change=ticked).props(
                    "dense size=sm aria-label=Select"
                )
            with box("line grow", "button").on("click", lambda: self._open(item.id), []):
                self.draw_row(item)
        self._rows[item.id] = (row, tick)

    async def _show_detail(self) -> None:
        self._in_hand = ""
        wanted = self.visit.get("id") or next(iter(self._rows), "")
        for item_id, (row, _) in self._rows.items():
            if row.props.get("aria-current", False) != (item_id == wanted):
                row.props["aria-current"] = item_id == wanted
        if not wanted:
            self.detail.body.clear()
            return
        await self.draw_detail(wanted)
        if self.visit.edits:
            text(
                "Keys: J and K move, S selects, C confirms, E corrects, X rejects"
                + ", P plays" * self.has_sexes,
                "quiet wide-only",
            )
        self._in_hand = wanted
        if wanted in self._rows and self.visit.client.has_socket_connection:
            self.visit.client.run_javascript(_KEEP_IN_VIEW)

    async def _open(self, item_id: str) -> None:
        self.visit.put(id=item_id)
        await self.detail.refresh()

    async def _show_more(self) -> None:
        self._rows_wanted += PAGE_ROWS
        await self.refresh()

    def _tick_all(self, value: bool) -> None:
        for _, tick in self._rows.values():
            if tick:
                tick.value = value

    def _count_ticks(self) -> None:
        self._tally.text, self._bulk.visible = f"{len(self._ticked)} selected", bool(self._ticked)

    async def _pressed(self, event: KeyEventArguments) -> None:
        held, key = event.modifiers, event.key.name.lower()
        if not event.action.keydown or held.ctrl or held.meta or held.alt or self.visit.in_dialog:
            return
        order, current = list(self._rows), self.visit.get("id") or self._in_hand
        if key in _STEP_KEYS and order:
            at = order.index(current) + _STEP_KEYS[key] if current in order else 0
            await self._open(order[min(max(at, 0), len(order) - 1)])
        elif key in _VERDICT_KEYS:
            await self.decide(_VERDICT_KEYS[key], sorted(self._ticked) or [self._in_hand])
        elif key == "s" and current in self._rows and (tick := self._rows[current][1]):
            tick.value = not tick.value
        elif key == "p":
            self.visit.client.run_javascript("document.querySelector('audio')?.play()")
