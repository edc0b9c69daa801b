"""The wing-image service's HTTP API."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import JSONResponse

from trapnet.core.errors import BadInput
from trapnet.core.runtime.http import NEEDS_KEY, admit, files_body, uploaded_files
from trapnet.core.runtime.keys import ENTOMOLOGISTS, Keyring
from trapnet.core.runtime.openapi import as_json, json_body
from trapnet.core.runtime.polled import Polled
from trapnet.core.runtime.rpc import measured
from trapnet.core.wings.photo import MAX_PHOTO_BYTES
from trapnet.v1 import wings_pb2 as pb
from trapnet.wing_image.photos import Photos

MAX_FORM_BYTES = 4 * 2**30
MAX_FORM_PHOTOS = 1_000

_RESULTS = json_body(pb.WingResult, as_list="results")
_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"description": "At least one photo is stored. Check each result.", **_RESULTS},
    422: {"description": "Every photo was refused. Each result says why.", **_RESULTS},
}


def routes(photos: Photos, keys: Polled[Keyring]) -> APIRouter:
    router = APIRouter(prefix="/v1", responses=_RESPONSES)

    @router.post("/wings", openapi_extra={**NEEDS_KEY, "requestBody": files_body("image/*")})
    async def post_wings(
        request: Request,
        file_name: Annotated[str, Query(description="For a photo sent as the body.")] = "",
        trap: str = "",
        collection: str = "",
        specimen: Annotated[str, Query(description="Every photo in the request is then one mosquito.")] = "",
    ) -> JSONResponse:
        """Upload a wing photo as the body, or up to 1,000 as a form."""

        async def uploads() -> AsyncIterator[pb.WingUpload]:
            files = uploaded_files(
                request, MAX_PHOTO_BYTES, form_bytes=MAX_FORM_BYTES, form_files=MAX_FORM_PHOTOS
            )
            async for name, data in files:
                yield pb.WingUpload(
                    photo=data,
                    file_name=name or file_name,
                    trap=trap,
                    collection=collection,
                    specimen=specimen,
                )

        with measured("POST /v1/wings"):
            await admit(request, keys, ENTOMOLOGISTS, fresh=True)
            results = [result async for result in photos.take_all(uploads())]
            if not results:
                raise BadInput("the form holds no photos")
            status = 422 if all(result.error for result in results) else 200
            return JSONResponse({"results": [as_json(result) for result in results]}, status)

    return router
