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
_STREAM_WINDOW = 64
_STREAM_WINDOW_BYTES = 4 * 2**20
#: Below this, a thread would cost more than the work.
_INLINE_BYTES = 32_000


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
        accepted = sum(result.accepted for result in intake.response.results)
        metrics.UPLOADED_ITEMS.labels("accepted").inc(accepted)
        metrics.UPLOADED_ITEMS.labels("refused").inc(len(request.items) - accepted)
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
            yield pb.UploadStreamResponse(results=answer.results)


def _is_light(request: pb.UploadRequest) -> bool:
    if len(request.items) > 8 or request.ByteSize() > _INLINE_BYTES:
        return False
    return not any(item.recording.HasField("audio_file") for item in request.items)
