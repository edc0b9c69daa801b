"""`DetectionService`."""

import asyncio
import io
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

import soundfile

from trapnet.core.errors import BadInput
from trapnet.core.runtime.keys import ENTOMOLOGISTS, VIEWERS, Caller
from trapnet.core.runtime.rpc import open_to
from trapnet.core.store import counts, detections, reviews
from trapnet.core.store.database import Database
from trapnet.core.store.filters import Selection, select
from trapnet.core.store.messages import DEFAULT_PAGE_SIZE, as_message, next_token, page_size
from trapnet.core.store.rollups import Key
from trapnet.core.wingbeat.audio import Recording
from trapnet.v1 import detections_pb2 as pb

_WATCH_POLL_S = 0.1
#: A quiet watch still gets a fresh token this often, so that it can always be resumed.
_POLLS_PER_TOKEN = 100


@dataclass
class Detections:
    database: Database
    stopping: asyncio.Event

    @open_to(VIEWERS)
    def list_detections(
        self, request: pb.ListDetectionsRequest, _caller: Caller
    ) -> pb.ListDetectionsResponse:
        size = page_size(request.page_size)
        with self.database.transaction() as connection:
            chosen = select(connection, request.filter)
            rows = detections.page(
                connection, chosen, request.page_token, size, newest_first=request.newest_first
            )
            found, notes = detections.as_messages(connection, rows)
        token = next_token(rows, size, detections.id_of)
        return pb.ListDetectionsResponse(detections=found, next_page_token=token, model_notes=notes)

    @open_to(VIEWERS)
    def get_detection(self, request: pb.GetDetectionRequest, _caller: Caller) -> pb.GetDetectionResponse:
        with self.database.transaction() as connection:
            row = detections.one(connection, request.id)
            recording = detections.recording_of(connection, row)
            return pb.GetDetectionResponse(
                detection=detections.as_messages(connection, [row])[0][0],
                answers=detections.answers_of(connection, row),
                reviews=detections.reviews_of(connection, row),
                wav=_wav(recording) if recording else b"",
            )

    @open_to(VIEWERS)
    async def watch_detections(
        self, request: pb.WatchDetectionsRequest, _caller: Caller
    ) -> AsyncIterator[pb.WatchDetectionsResponse]:
        chosen = await asyncio.to_thread(self.database.call, select, request.filter)
        token, polls = request.resume_token, 0
        while not self.stopping.is_set():
            keys, token = await asyncio.to_thread(self.database.call, detections.arrivals_since, token)
            starts = range(0, max(len(keys), polls % _POLLS_PER_TOKEN == 0), DEFAULT_PAGE_SIZE)
            for start in starts:
                response = await asyncio.to_thread(
                    self._arrived, chosen, keys[start : start + DEFAULT_PAGE_SIZE]
                )
                response.resume_token = token if start == starts[-1] else ""
                yield response
            polls += 1
            await asyncio.sleep(_WATCH_POLL_S)

    @open_to(VIEWERS)
    def count_detections(
        self, request: pb.CountDetectionsRequest, _caller: Caller
    ) -> pb.CountDetectionsResponse:
        if request.filter.HasField("reviewed"):
            raise BadInput("counts always take in reviewed and unreviewed detections together")
        with self.database.transaction() as connection:
            chosen = select(connection, request.filter)
            rows = counts.over_time(connection, chosen, request.by or "day", per_trap=request.per_trap)
        return pb.CountDetectionsResponse(counts=[as_message(pb.Count, row) for row in rows])

    @open_to(ENTOMOLOGISTS)
    def review_detections(
        self, request: pb.ReviewDetectionsRequest, caller: Caller
    ) -> pb.ReviewDetectionsResponse:
        return pb.ReviewDetectionsResponse(reviewed=self.database.call(reviews.add, request, caller.key_id))

    def _arrived(self, chosen: Selection, keys: Sequence[Key]) -> pb.WatchDetectionsResponse:
        with self.database.transaction() as connection:
            found, notes = detections.as_messages(connection, detections.among(connection, chosen, keys))
        return pb.WatchDetectionsResponse(detections=found, model_notes=notes)


def _wav(recording: Recording) -> bytes:
    file = io.BytesIO()
    subtype = "PCM_16" if recording.samples.itemsize == 2 else "FLOAT"
    soundfile.write(file, recording.samples, recording.sample_rate_hz, subtype, format="WAV")
    return file.getvalue()
