"""`WingImageService`. The HTTP route calls it too."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from hashlib import sha256

from trapnet.core.errors import BadInput, NotFound, Overloaded
from trapnet.core.runtime import metrics
from trapnet.core.runtime.batches import Batch, IdentificationBatch
from trapnet.core.runtime.keys import ENTOMOLOGISTS, Caller
from trapnet.core.runtime.pipelining import pipelined
from trapnet.core.runtime.rpc import open_to
from trapnet.core.store import wings
from trapnet.core.store.database import Database
from trapnet.core.store.models import ActiveWingModel, polled_wing_model
from trapnet.core.wings.identify import WingAnswer, examine
from trapnet.core.wings.photo import MAX_PHOTO_BYTES
from trapnet.v1 import wings_pb2 as pb
from trapnet.v1.topics_pb2 import Identification

MAX_TEXT_LENGTH = 200
#: Photos that are decoded at once. Each may take some hundreds of megabytes.
AT_ONCE = 2
_HELD_BYTES = 3 * MAX_PHOTO_BYTES


class Photos:
    def __init__(self, database: Database, publish: Callable[[Sequence[Batch]], Awaitable[None]]) -> None:
        self._database, self._publish = database, publish
        self._model = polled_wing_model(database)
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._held_bytes = 0

    @open_to(ENTOMOLOGISTS)
    async def upload_wing(self, request: pb.UploadWingRequest, _caller: Caller) -> pb.UploadWingResponse:
        return pb.UploadWingResponse(result=await self.take(request.upload))

    @open_to(ENTOMOLOGISTS)
    async def upload_wings(
        self, pieces: AsyncIterator[pb.UploadWingsRequest], _caller: Caller
    ) -> AsyncIterator[pb.UploadWingsResponse]:
        async for result in self.take_all(_whole(pieces)):
            yield pb.UploadWingsResponse(result=result)

    @open_to(ENTOMOLOGISTS)
    async def reidentify(
        self, _request: pb.ReidentifyRequest, _caller: Caller
    ) -> AsyncIterator[pb.ReidentifyResponse]:
        if (active := await self._model.fresh()).model is None:
            raise BadInput("no wing model is active; see `trapnet models activate`")
        rows = await asyncio.to_thread(self._database.call, wings.outdated, active.id)

        async def stored() -> AsyncIterator[pb.WingUpload]:
            for row in rows:
                pictures = await asyncio.to_thread(self._database.call, wings.pictures, row)
                yield pb.WingUpload(photo=pictures.original, file_name=row.file_name)

        async for result in self.take_all(stored()):
            yield pb.ReidentifyResponse(total=len(rows), result=result)

    def take_all(self, uploads: AsyncIterator[pb.WingUpload]) -> AsyncIterator[pb.WingResult]:
        return pipelined(
            uploads, self.take, lambda upload: max(len(upload.photo), 2**25), (AT_ONCE + 1) * 2**25
        )

    async def take(self, upload: pb.WingUpload) -> pb.WingResult:
        """Returns once the photo is committed and its answer is durable, or with the reason that it is not."""
        with self._holding(len(upload.photo)):
            active = await self._model.fresh()
            try:
                async with self._turns:
                    result, answers = await asyncio.to_thread(self._keep, upload, active)
            except (BadInput, NotFound) as error:
                metrics.WINGS.labels("refused").inc()
                return pb.WingResult(file_name=upload.file_name[:MAX_TEXT_LENGTH], error=str(error))
        if answers:
            await self._publish([IdentificationBatch(answers)])
        metrics.WINGS.labels("accepted").inc()
        return result

    def _keep(
        self, upload: pb.WingUpload, active: ActiveWingModel
    ) -> tuple[pb.WingResult, list[Identification]]:
        for name in ("file_name", "collection", "specimen"):
            if len(text := getattr(upload, name)) > MAX_TEXT_LENGTH or re.search(r"[\x00-\x1f]", text):
                raise BadInput(f"{name} may have at most {MAX_TEXT_LENGTH} characters, on one line")
        digest = sha256(upload.photo).digest()
        result = pb.WingResult(file_name=upload.file_name, id=digest.hex())
        stored = self._database.call(wings.tie, digest, upload)
        if stored and (active.model is None or stored.model_id == active.id):
            result.quality = stored.quality
            if stored.model_id:
                result.answer.CopyFrom(wings.as_wing(stored).answer)
            return result, []
        found = examine(upload.photo, active.model)
        if not stored:
            self._database.call(
                wings.add_photo, digest, upload, found.quality, found.media_type, found.prepared_png
            )
        result.quality = found.quality
        if found.answer is None:
            return result, []
        identification = _identification(digest, active, found.answer)
        result.answer.CopyFrom(identification.answer)
        return result, [identification]

    @contextmanager
    def _holding(self, size: int) -> Iterator[None]:
        if self._held_bytes >= _HELD_BYTES:
            raise Overloaded("the service is full; send the photo again in a moment")
        self._held_bytes += size
        try:
            yield
        finally:
            self._held_bytes -= size


async def _whole(pieces: AsyncIterator[pb.UploadWingsRequest]) -> AsyncIterator[pb.WingUpload]:
    first, data = None, bytearray()
    async for piece in pieces:
        first = first or piece.upload
        # Past the limit, only enough is kept for the photo to be refused.
        if len(data) <= MAX_PHOTO_BYTES:
            data += piece.upload.photo
        if not piece.more:
            first.photo = bytes(data)
            yield first
            first, data = None, bytearray()
    if first:
        raise BadInput("the stream ended in the middle of a photo")


def _identification(digest: bytes, active: ActiveWingModel, answer: WingAnswer) -> Identification:
    fields = asdict(answer)
    evidence = pb.WingEvidence(heat_map_png=fields.pop("heat_map_png"), references=fields.pop("references"))
    return Identification(
        photo_sha256=digest,
        model_id=active.id,
        identified_us=time.time_ns() // 1_000,
        answer=pb.WingAnswer(model=active.name, **fields),
        evidence=evidence,
    )
