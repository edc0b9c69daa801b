"""Wing photos: upload, see why the machine answered as it did, and confirm or correct."""

from collections.abc import Sequence
from typing import Any

from trapnet.core.wings.photo import PHOTO_SUFFIXES
from trapnet.dashboard.desk import Desk
from trapnet.dashboard.drop import Drop
from trapnet.dashboard.figures import filtering
from trapnet.dashboard.files import download_csv
from trapnet.dashboard.visit import Visit, address, page
from trapnet.dashboard.widgets import (
    answer,
    box,
    button,
    card,
    choice,
    field,
    heading,
    nothing,
    notice,
    picture,
    pill,
    share_bar,
    text,
)
from trapnet.v1.wings_pb2 import Wing

_LISTS = {"": "All wings", "waiting": "Not reviewed", "reviewed": "Reviewed"}
_OWN_COLUMNS = ("file_name", "trap", "collection", "specimen", "quality", "taxon")
_ANSWER_COLUMNS = ("best_taxon", "confidence", "runner_up", "runner_up_confidence", "model")


@page("/wings", "Wings")
async def wings(visit: Visit) -> None:
    names = {trap.name: trap.name for trap in await visit.api.every("ListTraps", "traps")}

    async def download() -> None:
        with visit.acting():
            found = await visit.api.every("ListWings", "wings", filter=desk.wanted, newest_first=True)
            download_csv(
                "trapnet-wings.csv",
                (*_OWN_COLUMNS, "review", "reviewer", *_ANSWER_COLUMNS, "id"),
                map(_row, found),
            )

    def aim() -> None:
        drop.props["url"] = address(
            "/files/wing", trap=visit.get("trap"), collection=visit.get("collection").strip()
        )

    with heading("Wings", "Microscope photos, one wing in each."):
        button("Download CSV", download, "download")
    with box("filters"):
        fields: dict[str, Any] = {
            "show": choice("Show", _LISTS, visit.get("show")),
            "trap": choice("Trap", {"": "Any"} | names, visit.get("trap")),
            "collection": field("Collection", visit.get("collection"), hint="Any").props("debounce=400"),
        }
        if visit.edits:
            text("New photos are tied to this trap and collection.", "quiet")
    if visit.edits:
        drop: Drop = Drop("Drop photos or a folder here", "", PHOTO_SUFFIXES).on(
            "done", lambda: desk.start_over()
        )
    desk: _Wings = _Wings(visit)
    for name, element in fields.items():
        filtering(visit, name, element, desk.start_over)
        if visit.edits:
            element.on_value_change(aim)
            aim()
    await desk.refresh()


class _Wings(Desk):
    noun = "wing"

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self._notes: dict[str, str] = {}

    @property
    def wanted(self) -> dict[str, Any]:
        get = self.visit.get
        return {
            "trap": get("trap"),
            "collection": get("collection").strip(),
            "reviewed": {"waiting": False, "reviewed": True}.get(get("show")),
        }

    async def fetch(self, rows: int) -> Sequence[Wing]:
        found = await self.visit.api.ListWings(filter=self.wanted, newest_first=True, page_size=rows)
        self._notes.update(found.model_notes)
        return list(found.wings)

    async def record(self, ids: Sequence[str], **review: str) -> None:
        await self.visit.api.ReviewWings(review={"ids": ids, **review})

    def draw_row(self, item: Wing) -> None:
        with box("grow"):
            answer(item.taxon or "not identified")
            text(item.file_name, "quiet")
        if item.HasField("review"):
            pill(item.review.verdict.capitalize(), "good" * (item.review.verdict != "rejected"))
        elif item.quality != "ok":
            pill("Check photo", "warn")
        elif item.HasField("answer") and item.taxon != "unknown":
            text(f"{item.answer.confidence:.0%}", "quiet numeric")

    def draw_nothing(self) -> None:
        nothing(
            "biotech",
            "No wings here",
            "Photos may be JPEG, PNG, TIFF, HEIC, WebP or BMP. Uploading one twice is harmless.",
        )

    async def draw_detail(self, item_id: str) -> None:
        found = await self.visit.api.GetWing(id=item_id)
        wing, called, evidence = found.wing, found.wing.answer, found.evidence
        self.detail.body.clear()
        with box("card", "section").props("aria-label=Wing"):
            with box("heading"):
                with box():
                    answer(called.taxon or "not identified", "", "title", "h2")
                    ties = (
                        wing.file_name,
                        wing.trap,
                        wing.collection,
                        wing.specimen,
                        self.visit.clock(wing.uploaded_at),
                    )
                    text(" · ".join(filter(None, ties)), "quiet")
                with box("line"):
                    self.verdict_buttons()
            if wing.HasField("review"):
                self.review_line(wing.review)
            if wing.quality != "ok":
                notice(f"The photo: {wing.quality.replace('+', ', ')}.", "warn")
            with box("pictures"):
                picture(found.preview_jpeg, "image/jpeg", "Original")
                if found.prepared_png:
                    picture(found.prepared_png, "image/png", "Prepared wing")
                if evidence.heat_map_png:
                    picture(
                        evidence.heat_map_png,
                        "image/png",
                        f"What spoke for {called.best_taxon}",
                        called.best_taxon,
                    )
            if not wing.HasField("answer"):
                notice(
                    "No wing model was active, so this photo waits for a person. Identify it with Correct."
                )
                return
            with box("stack tight"):
                share_bar(called.best_taxon, called.confidence, called.best_taxon)
                share_bar(called.runner_up, called.runner_up_confidence, called.runner_up)
            text(f"Called by {called.model}. {self._notes.get(called.model, '')}", "quiet")
        if evidence.references:
            with card("Nearest references", "The training wings most like this one"), box("pictures small"):
                for each in evidence.references:
                    picture(
                        each.thumbnail_png,
                        "image/png",
                        f"{each.taxon}\n{each.name}\nSimilarity {each.similarity:.2f}",
                        each.taxon,
                    )


def _row(wing: Wing) -> list[Any]:
    called = [getattr(wing.answer, name) if wing.HasField("answer") else None for name in _ANSWER_COLUMNS]
    rounded = [round(each, 4) if isinstance(each, float) else each for each in called]
    return [
        *(getattr(wing, name) for name in _OWN_COLUMNS),
        wing.review.verdict,
        wing.review.reviewer,
        *rounded,
        wing.id,
    ]
