"""`IngestService`. The HTTP routes call it too."""

import asyncio
import time
from collections.abc import AsyncIterator

from trapnet.core.runtime import metrics
from trapnet.core.runtime.keys import SENDERS, Caller, Keyring, sender_for
from trapnet.core.runtime.pipelining import pipelined
from trapnet.core.runtime.polled import Polled
from trapnet.core.runtime.rpc import open_to
from trapnet.gateway.intake import Intake
from trapnet.gateway.outbox import Outbox
from trapnet.v1 import ingest_pb2 as pb

#: Requests of one stream that may be in hand at once. Beyond it, flow control slows the sender.
_STREAM_WINDOW = 256
_STREAM_WINDOW_BYTES = 8 * 2**20
#: A request within these takes a few milliseconds. A thread would double that, in passing the GIL to and fro.
_INLINE_ITEMS, _INLINE_BYTES = 500, 2**20


class Ingest:
    def __init__(self, keys: Polled[Keyring], outbox: Outbox) -> None:
        self.keys, self.outbox = keys, outbox
        # Decoding can expand an upload many times over, so few may be at it together.
        self._decoding = asyncio.Semaphore(2)

    @open_to(SENDERS, cached_keys=True)
    async def upload(self, request: pb.UploadRequest, caller: Caller) -> pb.UploadResponse:
        self.outbox.require_room()
        trap = await sender_for(self.keys, caller, request.trap)
        arguments = (request, trap, (await self.keys.current()).zone, time.time_ns() // 1_000)
        if _is_light(request):
            intake = Intake(*arguments)
        else:
            async with self._decoding:
                intake = await asyncio.to_thread(Intake, *arguments)
        if intake.batches:
            await self.outbox.put(intake.batches)
        metrics.UPLOADED_ITEMS.labels("accepted").inc(len(request.items) - intake.refused)
        metrics.UPLOADED_ITEMS.labels("refused").inc(intake.refused)
        return intake.response

    @open_to(SENDERS, cached_keys=True)
    async def upload_stream(
        self, requests: AsyncIterator[pb.UploadStreamRequest], caller: Caller
    ) -> AsyncIterator[pb.UploadStreamResponse]:
        def weigh(request: pb.UploadStreamRequest) -> int:
            return max(request.ByteSize(), _STREAM_WINDOW_BYTES // _STREAM_WINDOW)

        answers = pipelined(
            requests, lambda each: self.upload(each.upload, caller), weigh, _STREAM_WINDOW_BYTES
        )
        async for answer in answers:
            # The two have the same fields, and this way is several times faster than copying each result.
            yield pb.UploadStreamResponse.FromString(answer.SerializeToString())


def _is_light(request: pb.UploadRequest) -> bool:
    if len(request.items) > _INLINE_ITEMS or request.ByteSize() > _INLINE_BYTES:
        return False
    # Any other format may hold a thousand times its size.
    return all(item.recording.audio_file[:4] in (b"", b"RIFF") for item in request.items)
