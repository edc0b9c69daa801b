"""`WingService`."""

import asyncio
import io
from collections.abc import AsyncIterator
from dataclasses import dataclass

from trapnet.core.runtime.keys import ENTOMOLOGISTS, VIEWERS, Caller
from trapnet.core.runtime.rpc import open_to
from trapnet.core.store import wings
from trapnet.core.store.database import Database
from trapnet.core.store.messages import as_message, id_after, next_token, page_size
from trapnet.v1 import wings_pb2 as pb

_CHUNK_BYTES = 2**20
_PREVIEW_PX = 800


@dataclass
class Wings:
    database: Database

    @open_to(VIEWERS)
    def list_wings(self, request: pb.ListWingsRequest, _caller: Caller) -> pb.ListWingsResponse:
        size, after = page_size(request.page_size), id_after(request.page_token)
        rows = self.database.call(wings.page, request.filter, after, size, newest_first=request.newest_first)
        return pb.ListWingsResponse(
            wings=map(wings.as_wing, rows),
            next_page_token=next_token(rows, size, lambda row: row.photo_id),
            model_notes={row.model: row.model_note for row in rows if row.model_note},
        )

    @open_to(VIEWERS)
    def get_wing(self, request: pb.GetWingRequest, _caller: Caller) -> pb.GetWingResponse:
        with self.database.transaction() as connection:
            row = wings.one(connection, request.id)
            pictures = wings.pictures(connection, row)
        return pb.GetWingResponse(
            wing=wings.as_wing(row),
            preview_jpeg=_preview(pictures.original),
            prepared_png=pictures.prepared_png,
            evidence=pb.WingEvidence.FromString(pictures.evidence) if pictures.evidence else None,
        )

    @open_to(ENTOMOLOGISTS)
    async def download_wing(
        self, request: pb.DownloadWingRequest, _caller: Caller
    ) -> AsyncIterator[pb.DownloadWingResponse]:
        row = await asyncio.to_thread(self.database.call, wings.one, request.id)
        original = (await asyncio.to_thread(self.database.call, wings.pictures, row)).original
        for start in range(0, len(original), _CHUNK_BYTES):
            yield pb.DownloadWingResponse(chunk=original[start : start + _CHUNK_BYTES])

    @open_to(VIEWERS)
    def list_specimens(self, request: pb.ListSpecimensRequest, _caller: Caller) -> pb.ListSpecimensResponse:
        size = page_size(request.page_size)
        rows = self.database.call(wings.specimens, request.filter, id_after(request.page_token), size)
        token = next_token(rows, size, lambda row: row.first_photo_id)
        return pb.ListSpecimensResponse(
            specimens=[as_message(pb.Specimen, row) for row in rows], next_page_token=token
        )

    @open_to(ENTOMOLOGISTS)
    def review_wings(self, request: pb.ReviewWingsRequest, caller: Caller) -> pb.ReviewWingsResponse:
        return pb.ReviewWingsResponse(
            reviewed=self.database.call(wings.review, request.review, caller.key_id)
        )


def _preview(original: bytes) -> bytes:
    # The image libraries take memory that a programme with no wings need not spend.
    from PIL import Image

    from trapnet.core.wings.photo import decode

    file = io.BytesIO()
    Image.fromarray(decode(original, long_side_px=_PREVIEW_PX).rgb).save(file, "JPEG", quality=85)
    return file.getvalue()
