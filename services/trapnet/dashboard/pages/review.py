"""Where the entomologist looks at flights, and overrules the machine."""

import asyncio
from collections.abc import Sequence
from typing import Any

from trapnet.core.surveillance.taxa import split_label
from trapnet.dashboard.api import off_loop
from trapnet.dashboard.desk import Desk
from trapnet.dashboard.figures import filtering, known_taxa
from trapnet.dashboard.visit import Visit, address, page
from trapnet.dashboard.waveform import signal_cards, views_of
from trapnet.dashboard.widgets import (
    answer,
    box,
    choice,
    data_url,
    facts,
    heading,
    link,
    nothing,
    notice,
    pill,
    prose,
    share_bar,
    taxon_choice,
    text,
)
from trapnet.dashboard.wording import number
from trapnet.v1.detections_pb2 import Detection
from trapnet.v1.models_pb2 import Model

_LISTS = {
    "": "Needing review",
    "watched": "Watched taxa",
    "doubtful": "Doubtful calls",
    "sample": "A random sample",
    "reviewed": "Reviewed",
    "all": "All flights",
}


@page("/review", "Review")
async def review(visit: Visit) -> None:
    api = visit.api
    traps, known, models = await asyncio.gather(
        api.every("ListTraps", "traps"), api.ListMethods(), api.every("ListModels", "models")
    )
    heading("Review", "A review overrides the machine in every figure, and erases nothing.")
    with box("filters"):
        fields = {
            "show": choice("Show", _LISTS, visit.get("show")),
            "trap": choice(
                "Trap", {"": "All traps"} | {trap.name: trap.name for trap in traps}, visit.get("trap")
            ),
            "taxon": taxon_choice("Taxon", known_taxa(known), visit.get("taxon"), "any"),
        }
    desk = _Flights(visit, models)
    for name, element in fields.items():
        filtering(visit, name, element, desk.start_over)
    await desk.refresh()


class _Flights(Desk):
    noun, has_sexes = "flight", True

    def __init__(self, visit: Visit, models: Sequence[Model]) -> None:
        super().__init__(visit)
        self._models = {model.name: model for model in models}
        self._reasons: dict[str, str] = {}

    async def fetch(self, rows: int) -> Sequence[Detection]:
        api, show = self.visit.api, self.visit.get("show")
        wanted: dict[str, Any] = {"traps": self.visit.get_all("trap"), "taxa": self.visit.get_all("taxon")}
        if show == "all" and wanted["taxa"]:
            self._reasons = {}
            return await self._day_by_day(wanted, rows)
        if show in ("all", "reviewed"):
            wanted["reviewed"], self._reasons = show == "reviewed" or None, {}
            return list(
                (await api.ListDetections(filter=wanted, newest_first=True, page_size=rows)).detections
            )
        queue = (await api.ListReviewQueue(reason=show, filter=wanted, size=rows)).flights
        self._reasons = {each.detection.id: each.reason for each in queue}
        return [each.detection for each in queue]

    async def _day_by_day(self, wanted: dict[str, Any], rows: int) -> list[Detection]:
        """Only days that have the taxon are read, since looking for a rare one would read the whole history."""
        api, found = self.visit.api, list[Detection]()
        counts = (await api.CountDetections(filter=wanted, by="day")).counts
        for day in sorted(
            {str(each.start.ToDatetime(self.visit.zone).date()) for each in counts}, reverse=True
        ):
            within = wanted | {"since": day, "until": day}
            found += (await api.ListDetections(filter=within, newest_first=True, page_size=rows)).detections
            if len(found) >= rows:
                break
        return found

    async def record(self, ids: Sequence[str], **review: str) -> None:
        sampled = all(self._reasons.get(each) == "sample" for each in ids)
        await self.visit.api.ReviewDetections(ids=ids, sampled=sampled, **review)

    def draw_row(self, item: Detection) -> None:
        with box("grow"):
            shown = item.answer if item.review.verdict == "rejected" else item
            answer(shown.taxon, shown.sex)
            text(f"{item.trap} · {self._when(item)}", "quiet")
        if item.HasField("review"):
            pill(item.review.verdict.capitalize(), "good" * (item.review.verdict != "rejected"))
        elif self._reasons.get(item.id) == "watched":
            pill("Watched", "bad")
        elif item.answer.HasField("confidence"):
            text(f"{item.answer.confidence:.0%}", "quiet numeric")

    def draw_nothing(self) -> None:
        if self.visit.get("show") in ("all", "reviewed", "sample"):
            nothing("graphic_eq", "No flights match")
        else:
            with nothing(
                "task_alt",
                "Nothing needs review",
                "Reviewing a random sample measures the classifier's error, and corrects the counts.",
            ):
                link("Review a sample", "/review?show=sample")

    async def draw_detail(self, item_id: str) -> None:
        found = await self.visit.api.GetDetection(id=item_id)
        views = await off_loop(views_of, found.wav) if found.wav else None
        flight, called = found.detection, found.detection.answer
        model = self._models.get(called.model, Model())
        self.detail.body.clear()
        with box("card", "section").props("aria-label=Flight"):
            with box("heading"):
                with box():
                    answer(called.taxon, called.sex, "title", "h2")
                    with box("line quiet"):
                        link(flight.trap, address("/trap", name=flight.trap))
                        text(f"{self._when(flight)} · called by {called.model}")
                        if flight.simulated:
                            pill("Simulated", "warn")
                with box("line"):
                    self.verdict_buttons()
            for each in reversed(found.reviews):
                self.review_line(each)
            if flight.doubtful_time:
                notice(
                    f"Its trap gave the time {flight.doubtful_time}, which cannot be right. It enters no count.",
                    "warn",
                )
            with box("columns even"):
                with box("stack tight"):
                    likely = sorted(zip(called.probabilities, model.classes, strict=False), reverse=True)[:4]
                    for probability, label in likely:
                        share_bar(label, probability, split_label(label)[0])
                    if not likely and called.HasField("confidence"):
                        share_bar("Confidence", called.confidence)
                    for other in found.answers:
                        if other.model != called.model:
                            prose(f"{other.model} says {other.taxon} {other.sex}", other.taxon, "quiet")
                with box("stack tight"):
                    facts(_measures(flight))
                    if views:
                        box(tag="audio").props("controls aria-label=Sound").props["src"] = data_url(
                            views.sound_wav, "audio/wav"
                        )
            if model.note:
                text(model.note, "quiet")
        if views:
            signal_cards(views, called.f0_hz or None)
        else:
            nothing(
                "graphic_eq", "No waveform", "This flight came without one, or it has not been kept."
            ).classes("card")

    def _when(self, flight: Detection) -> str:
        return self.visit.clock(flight.time) if flight.HasField("time") else "Doubtful time"


def _measures(flight: Detection) -> dict[str, str]:
    called = flight.answer
    found = {
        "Wingbeat": called.HasField("f0_hz") and f"{called.f0_hz:.0f} ± {called.f0_uncertainty_hz:.0f} Hz",
        "Signal to noise": called.HasField("snr_db") and f"{called.snr_db:.0f} dB",
        "Air": flight.HasField("temperature_c") and f"{number(flight.temperature_c)} °C",
        "Quality": called.quality.replace("+", ", ").replace("_", " "),
    }
    return {name: value for name, value in found.items() if value}
