"""`SurveillanceService`."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

from trapnet.core.errors import Forbidden
from trapnet.core.runtime.keys import ADMINS, ENTOMOLOGISTS, VIEWERS, Caller
from trapnet.core.runtime.rpc import open_to
from trapnet.core.store import abundance, patterns, review_queue, samples, treatments
from trapnet.core.store.database import Database
from trapnet.core.store.exports import Export
from trapnet.core.store.messages import as_message
from trapnet.v1 import surveillance_pb2 as pb

_CHUNK_BYTES = 2**20


@dataclass
class Surveillance:
    database: Database

    @open_to(VIEWERS)
    def list_methods(self, _request: pb.ListMethodsRequest, _caller: Caller) -> pb.ListMethodsResponse:
        with self.database.transaction() as connection:
            taxa = abundance.taxa_seen(connection, samples.Question.of(connection, pb.Scope()))
            return pb.ListMethodsResponse(
                methods=[as_message(pb.Method, row) for row in samples.methods(connection)], taxa=taxa
            )

    @open_to(VIEWERS)
    def get_abundance(self, request: pb.GetAbundanceRequest, _caller: Caller) -> pb.GetAbundanceResponse:
        return pb.GetAbundanceResponse(rows=self.database.call(abundance.abundance, request))

    @open_to(VIEWERS)
    def get_sex_ratio(self, request: pb.GetSexRatioRequest, _caller: Caller) -> pb.GetSexRatioResponse:
        return pb.GetSexRatioResponse(rows=self.database.call(abundance.sex_ratio, request))

    @open_to(VIEWERS)
    def get_activity(self, request: pb.GetActivityRequest, _caller: Caller) -> pb.GetActivityResponse:
        return self.database.call(patterns.activity, request.scope)

    @open_to(VIEWERS)
    def get_presence(self, request: pb.GetPresenceRequest, _caller: Caller) -> pb.GetPresenceResponse:
        return self.database.call(patterns.presence, request.scope)

    @open_to(ENTOMOLOGISTS)
    def create_treatment(
        self, request: pb.CreateTreatmentRequest, _caller: Caller
    ) -> pb.CreateTreatmentResponse:
        return pb.CreateTreatmentResponse(
            treatment=as_message(pb.Treatment, self.database.call(treatments.create, request.treatment))
        )

    @open_to(VIEWERS)
    def list_treatments(
        self, _request: pb.ListTreatmentsRequest, _caller: Caller
    ) -> pb.ListTreatmentsResponse:
        return pb.ListTreatmentsResponse(
            treatments=[as_message(pb.Treatment, row) for row in self.database.call(treatments.every)]
        )

    @open_to(ENTOMOLOGISTS)
    def delete_treatment(
        self, request: pb.DeleteTreatmentRequest, _caller: Caller
    ) -> pb.DeleteTreatmentResponse:
        self.database.call(treatments.delete, request.id)
        return pb.DeleteTreatmentResponse()

    @open_to(VIEWERS)
    def get_treatment_effect(
        self, request: pb.GetTreatmentEffectRequest, _caller: Caller
    ) -> pb.GetTreatmentEffectResponse:
        return self.database.call(treatments.effect, request)

    @open_to(VIEWERS)
    def list_review_queue(
        self, request: pb.ListReviewQueueRequest, _caller: Caller
    ) -> pb.ListReviewQueueResponse:
        return self.database.call(review_queue.queue, request)

    @open_to(VIEWERS)
    async def export_records(
        self, request: pb.ExportRecordsRequest, caller: Caller
    ) -> AsyncIterator[pb.ExportRecordsResponse]:
        if request.exact_positions and caller.role not in ADMINS:
            raise Forbidden("only an admin may export exact positions")
        parts = await asyncio.to_thread(lambda: Export(self.database, request).parts())
        while (part := await asyncio.to_thread(next, parts, None)) is not None:
            for start in range(0, len(part), _CHUNK_BYTES):
                yield pb.ExportRecordsResponse(chunk=part[start : start + _CHUNK_BYTES])
