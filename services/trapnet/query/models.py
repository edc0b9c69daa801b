"""`ModelService`."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

from trapnet.core.errors import TooLarge
from trapnet.core.learning.onnx_file import MAX_MODEL_BYTES
from trapnet.core.runtime.keys import ADMINS, VIEWERS, Caller
from trapnet.core.runtime.rpc import open_to
from trapnet.core.store import counts, models
from trapnet.core.store.database import Database
from trapnet.core.store.filters import select
from trapnet.core.store.messages import as_message, id_after, next_token, page_size
from trapnet.query.reclassify import reclassify
from trapnet.v1 import models_pb2 as pb


@dataclass
class Models:
    database: Database

    @open_to(ADMINS)
    async def register_model(
        self, pieces: AsyncIterator[pb.RegisterModelRequest], _caller: Caller
    ) -> pb.RegisterModelResponse:
        name, data = "", bytearray()
        async for piece in pieces:
            name = name or piece.name
            data += piece.chunk
            if len(data) > MAX_MODEL_BYTES:
                raise TooLarge(f"the model file is over the limit of {MAX_MODEL_BYTES >> 20} MB")
        file = await asyncio.to_thread(models.opened, bytes(data))
        row = await asyncio.to_thread(self.database.call, models.register, file, name)
        return pb.RegisterModelResponse(model=as_message(pb.Model, row))

    @open_to(VIEWERS)
    def list_models(self, request: pb.ListModelsRequest, _caller: Caller) -> pb.ListModelsResponse:
        size = page_size(request.page_size)
        rows = self.database.call(models.page, id_after(request.page_token), size)
        token = next_token(rows, size, lambda row: row.id)
        return pb.ListModelsResponse(
            models=[as_message(pb.Model, row) for row in rows], next_page_token=token
        )

    @open_to(ADMINS)
    def activate_model(self, request: pb.ActivateModelRequest, _caller: Caller) -> pb.ActivateModelResponse:
        row = self.database.call(models.activate, request.name, request.sensor_type)
        return pb.ActivateModelResponse(model=as_message(pb.Model, row))

    @open_to(ADMINS)
    def roll_back_model(self, request: pb.RollBackModelRequest, _caller: Caller) -> pb.RollBackModelResponse:
        row = self.database.call(models.roll_back, request.kind or models.WINGBEAT, request.sensor_type)
        return pb.RollBackModelResponse(model=row and as_message(pb.Model, row))

    @open_to(ADMINS)
    def set_trial(self, request: pb.SetTrialRequest, _caller: Caller) -> pb.SetTrialResponse:
        self.database.call(models.set_trial, request.name, request.sensor_type)
        return pb.SetTrialResponse()

    @open_to(VIEWERS)
    def get_agreement(self, request: pb.GetAgreementRequest, _caller: Caller) -> pb.GetAgreementResponse:
        with self.database.transaction() as connection:
            model = models.named(connection, request.name)
            rows = counts.agreement(connection, select(connection, request.filter), model.id)
        return pb.GetAgreementResponse(pairs=[as_message(pb.AnswerPair, row) for row in rows])

    @open_to(ADMINS)
    def reclassify(
        self, request: pb.ReclassifyRequest, _caller: Caller
    ) -> AsyncIterator[pb.ReclassifyResponse]:
        return reclassify(self.database, request.filter)
