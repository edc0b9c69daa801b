"""The gateway's HTTP API."""

import re
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request
from fastapi.responses import JSONResponse
from google.protobuf import json_format

from trapnet.core.errors import BadInput
from trapnet.core.runtime.http import NEEDS_KEY, admit, files_body, read_body, uploaded_files
from trapnet.core.runtime.keys import SENDERS, Caller
from trapnet.core.runtime.openapi import as_json, json_body
from trapnet.core.runtime.rpc import measured
from trapnet.core.runtime.status import MAX_MESSAGE_BYTES
from trapnet.core.surveillance.file_time import time_in_name
from trapnet.gateway.ingest import Ingest
from trapnet.gateway.intake import MAX_ITEMS
from trapnet.v1 import ingest_pb2 as pb

_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"description": "At least one item is durable. Check each result.", **json_body(pb.UploadResponse)},
    422: {"description": "Every item was refused. Each result says why.", **json_body(pb.UploadResponse)},
}


def routes(ingest: Ingest) -> APIRouter:
    router = APIRouter(prefix="/v1", responses=_RESPONSES)

    async def admitted(request: Request) -> Caller:
        caller = await admit(request, ingest.keys, SENDERS)
        ingest.outbox.require_room()
        return caller

    async def answer(upload: pb.UploadRequest, caller: Caller) -> JSONResponse:
        response = await ingest.upload(upload, caller)
        return JSONResponse(as_json(response), 200 if any(r.accepted for r in response.results) else 422)

    @router.post("/recordings", openapi_extra={**NEEDS_KEY, "requestBody": files_body("audio/wav")})
    async def post_recordings(
        request: Request,
        trap: Annotated[str, Query(description="Needed with an admin's key.")] = "",
        time: Annotated[
            str, Query(description="ISO 8601 or Unix seconds. Default: from the file's name.")
        ] = "",
        temperature_c: float | None = None,
        humidity_pct: float | None = None,
        kind: Annotated[
            Literal["triggered", "continuous"] | None, Query(description="Default: triggered up to 2 s.")
        ] = None,
        own_from_s: Annotated[
            float, Query(description="Start of the span that a continuous upload owns.")
        ] = 0,
        own_to_s: Annotated[float | None, Query(description="Its end.")] = None,
    ) -> JSONResponse:
        """Upload an audio file as the body, or several as a form."""
        with measured("POST /v1/recordings"):
            caller = await admitted(request)
            # An offset's plus sign reaches us as a space unless the sender escaped it.
            time = re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", time)
            upload = pb.UploadRequest(trap=trap)
            files = uploaded_files(
                request, MAX_MESSAGE_BYTES, form_bytes=MAX_MESSAGE_BYTES, form_files=MAX_ITEMS
            )
            async for name, data in files:
                named = time_in_name(name)
                item = upload.items.add(
                    time=time or (named.isoformat() if named else ""),
                    temperature_c=temperature_c,
                    humidity_pct=humidity_pct,
                )
                wire_kind = pb.RecordingKind.Value(f"RECORDING_KIND_{(kind or 'unspecified').upper()}")
                item.recording.CopyFrom(
                    pb.Recording(audio_file=data, kind=wire_kind, own_from_s=own_from_s, own_to_s=own_to_s)
                )
            return await answer(upload, caller)

    @router.post("/upload", openapi_extra={**NEEDS_KEY, "requestBody": json_body(pb.UploadRequest)})
    async def post_upload(request: Request) -> JSONResponse:
        """Upload any items, as the JSON form of `trapnet.v1.UploadRequest`."""
        with measured("POST /v1/upload"):
            caller = await admitted(request)
            body = await read_body(request, MAX_MESSAGE_BYTES)
            try:
                upload = json_format.Parse(body, pb.UploadRequest())
            except (json_format.ParseError, UnicodeDecodeError) as error:
                raise BadInput(f"the body is not an UploadRequest: {str(error)[:500]}") from None
            return await answer(upload, caller)

    return router
