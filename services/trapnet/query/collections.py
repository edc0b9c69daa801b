"""`CollectionService`."""

import asyncio
import gc
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from trapnet.core.errors import TooLarge
from trapnet.core.runtime.keys import ENTOMOLOGISTS, VIEWERS, Caller
from trapnet.core.runtime.rpc import open_to
from trapnet.core.store import collections, programme
from trapnet.core.store.database import Database
from trapnet.core.store.messages import id_after, next_token, page_size
from trapnet.core.surveillance.collection_files import read_collections
from trapnet.core.surveillance.table import MAX_TABLE_BYTES
from trapnet.v1 import collections_pb2 as pb


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Python's cycle collector would go over a large file's rows again and again, and find nothing to free."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@dataclass
class Collections:
    database: Database

    @open_to(ENTOMOLOGISTS)
    def create_collection(
        self, request: pb.CreateCollectionRequest, caller: Caller
    ) -> pb.CreateCollectionResponse:
        return pb.CreateCollectionResponse(
            collection=self.database.call(collections.create, request.collection, caller.key_id)
        )

    @open_to(ENTOMOLOGISTS)
    async def import_collections(
        self, requests: AsyncIterator[pb.ImportCollectionsRequest], caller: Caller
    ) -> pb.ImportCollectionsResponse:
        options, data = None, bytearray()
        async for request in requests:
            options = options or request
            data += request.chunk
            if len(data) > MAX_TABLE_BYTES:
                raise TooLarge(f"the file is over {MAX_TABLE_BYTES >> 20} MB; split it")
        return await asyncio.to_thread(
            self._import, bytes(data), options or pb.ImportCollectionsRequest(), caller
        )

    @open_to(VIEWERS)
    def list_collections(
        self, request: pb.ListCollectionsRequest, _caller: Caller
    ) -> pb.ListCollectionsResponse:
        size = page_size(request.page_size)
        rows = self.database.call(collections.page, request, id_after(request.page_token), size)
        token = next_token(rows, size, lambda row: row.id)
        return pb.ListCollectionsResponse(
            collections=map(collections.as_collection, rows), next_page_token=token
        )

    @open_to(ENTOMOLOGISTS)
    def delete_collection(
        self, request: pb.DeleteCollectionRequest, _caller: Caller
    ) -> pb.DeleteCollectionResponse:
        self.database.call(collections.delete, request.id)
        return pb.DeleteCollectionResponse()

    @open_to(VIEWERS)
    def get_bag_comparison(
        self, request: pb.GetBagComparisonRequest, _caller: Caller
    ) -> pb.GetBagComparisonResponse:
        return self.database.call(collections.against_sensor, request)

    @_collector_paused()
    def _import(
        self, data: bytes, options: pb.ImportCollectionsRequest, caller: Caller
    ) -> pb.ImportCollectionsResponse:
        reading = read_collections(
            data,
            self.database.call(programme.time_zone),
            name=options.file_name[:200],
            day_first=options.day_first if options.HasField("day_first") else None,
            method=options.method,
        )
        return self.database.call(collections.load, reading, options, caller.key_id)
