"""The client's methods for hand-counted collections, and for exports."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from trapnet.client.paging import chunks, pages
from trapnet.v1 import collections_pb2 as pb
from trapnet.v1.collections_pb2_grpc import CollectionServiceStub
from trapnet.v1.surveillance_pb2 import ExportRecordsRequest, Scope
from trapnet.v1.surveillance_pb2_grpc import SurveillanceServiceStub


class RecordCalls:
    collection_api: CollectionServiceStub
    surveillance_api: SurveillanceServiceStub

    def add_collection(self, **fields: Any) -> pb.Collection:
        """`fields` are those of `Collection`."""
        return self.collection_api.CreateCollection(
            pb.CreateCollectionRequest(collection=pb.Collection(**fields))
        ).collection

    def import_collections(self, data: bytes, **options: Any) -> pb.ImportCollectionsResponse:
        """`options` are the fields of `ImportCollectionsRequest`."""
        parts = (pb.ImportCollectionsRequest(chunk=chunk) for chunk in chunks(data))
        return self.collection_api.ImportCollections(chain([pb.ImportCollectionsRequest(**options)], parts))

    def collections(self, **wanted: Any) -> Iterator[pb.Collection]:
        """Newest first. `wanted` are `trap`, `site`, `since` and `until`."""
        for page in pages(self.collection_api.ListCollections, pb.ListCollectionsRequest(**wanted)):
            yield from page.collections

    def bag_comparison(self, trap: str, **wanted: Any) -> pb.GetBagComparisonResponse:
        """`wanted` are `taxa` and `sex`."""
        return self.collection_api.GetBagComparison(pb.GetBagComparisonRequest(trap=trap, **wanted))

    def export(
        self, kind: str, *, exact_positions: bool = False, title: str = "", **scope: Any
    ) -> Iterator[bytes]:
        """The file, a part at a time. `scope` are the fields of `Scope`."""
        request = ExportRecordsRequest(
            kind=kind, scope=Scope(**scope), exact_positions=exact_positions, title=title
        )
        return (part.chunk for part in self.surveillance_api.ExportRecords(request))
