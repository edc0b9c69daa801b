"""Files on their way in and out. They go by HTTP, being too large for a page's socket."""

import csv
import io
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any, Literal

from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse
from nicegui import ui

from trapnet.client import Client
from trapnet.core.errors import Forbidden
from trapnet.core.runtime.http import read_body
from trapnet.core.runtime.keys import ENTOMOLOGISTS
from trapnet.core.surveillance.spreadsheet import inert
from trapnet.dashboard.api import Api, api_for, off_loop
from trapnet.dashboard.drop import deliver
from trapnet.v1.wings_pb2 import WingUpload

MAX_FILE_BYTES = 128 * 2**20

_EXPORT_NAMES = {"geojson": "places.geojson", "dwca": "darwin-core.zip"}

routes = APIRouter(prefix="/files")


def download_csv(name: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([columns, *([inert(cell) for cell in row] for row in rows)])
    # The mark tells Excel that this is UTF-8.
    ui.download.content(text.getvalue().encode("utf-8-sig"), name, "text/csv")


@routes.post("/wing")
async def upload_wing(request: Request, name: str, trap: str = "", collection: str = "") -> dict[str, str]:
    photo = await _file(request)
    upload = WingUpload(photo=photo, file_name=name[-200:], trap=trap, collection=collection)
    settings = request.state.settings
    with Client(settings.wing_image or settings.server, request.state.session.key, retry_s=5) as client:
        (result,) = await off_loop(lambda: list(client.upload_wings([upload])))
    return {"error": result.error}


@routes.post("/held/{slot}")
async def hold_file(request: Request, slot: str, name: str) -> dict[str, str]:
    """Hands a file to the open page that asked for it."""
    await deliver(slot, request.state.session, name, await _file(request))
    return {}


@routes.get("/export/{kind}")
async def export(
    request: Request, kind: Literal["detections", "collections", "traps", "geojson", "dwca"]
) -> StreamingResponse:
    answers = _api(request).stream("ExportRecords", kind=kind)
    # A refusal comes with the first answer, and must not be saved as the file.
    first = await off_loop(next, answers, None)

    async def chunks(answer: Any) -> AsyncIterator[bytes]:
        while answer is not None:
            yield answer.chunk
            answer = await off_loop(next, answers, None)

    name = _EXPORT_NAMES.get(kind, f"{kind}.csv")
    saved_as = f'attachment; filename="trapnet-{name}"'
    return StreamingResponse(
        chunks(first), 200, {"Content-Disposition": saved_as}, "application/octet-stream"
    )


def _api(request: Request) -> Api:
    return api_for(request.state.settings.server, request.state.session.key)


async def _file(request: Request) -> bytes:
    """The body, which is not read until its sender is known to be allowed to send one."""
    if (role := (await _api(request).GetProgramme()).caller.role) not in ENTOMOLOGISTS:
        raise Forbidden(f"uploading needs an entomologist, and this key's role is {role}")
    return await read_body(request, MAX_FILE_BYTES)
