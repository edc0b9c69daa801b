"""`RegistryService`."""

from dataclasses import dataclass

from trapnet.core.runtime.keys import ADMINS, VIEWERS, Caller, new_secret
from trapnet.core.runtime.rpc import open_to
from trapnet.core.store import keys, programme, traps
from trapnet.core.store.database import Database
from trapnet.core.store.messages import as_message, id_after, next_token, page_size
from trapnet.query.places import placed
from trapnet.v1 import registry_pb2 as pb


@dataclass
class Registry:
    database: Database

    @open_to(VIEWERS)
    def get_programme(self, _request: pb.GetProgrammeRequest, caller: Caller) -> pb.GetProgrammeResponse:
        with self.database.transaction() as connection:
            settings = as_message(pb.Programme, programme.settings(connection))
            settings.today = str(programme.today(connection))
        key = pb.Key(id=caller.key_id, name=caller.name, role=caller.role)
        return pb.GetProgrammeResponse(programme=settings, caller=key)

    @open_to(ADMINS)
    def update_programme(
        self, request: pb.UpdateProgrammeRequest, caller: Caller
    ) -> pb.UpdateProgrammeResponse:
        with self.database.transaction() as connection:
            if request.programme.time_zone:
                programme.set_time_zone(connection, request.programme.time_zone)
            if request.programme.calendar:
                programme.set_calendar(connection, request.programme.calendar)
            if request.programme.min_coverage:
                programme.set_min_coverage(connection, request.programme.min_coverage)
        return pb.UpdateProgrammeResponse(
            programme=self.get_programme(pb.GetProgrammeRequest(), caller).programme
        )

    @open_to(ADMINS)
    def create_trap(self, request: pb.CreateTrapRequest, caller: Caller) -> pb.CreateTrapResponse:
        with self.database.transaction() as connection:
            return pb.CreateTrapResponse(trap=placed(pb.Trap, traps.create(connection, request.trap), caller))

    @open_to(ADMINS)
    def update_trap(self, request: pb.UpdateTrapRequest, caller: Caller) -> pb.UpdateTrapResponse:
        with self.database.transaction() as connection:
            return pb.UpdateTrapResponse(trap=placed(pb.Trap, traps.update(connection, request), caller))

    @open_to(VIEWERS)
    def list_traps(self, request: pb.ListTrapsRequest, caller: Caller) -> pb.ListTrapsResponse:
        size = page_size(request.page_size)
        with self.database.transaction() as connection:
            rows = traps.page(connection, request.page_token, size)
        token = next_token(rows, size, lambda row: row.folded_name)
        return pb.ListTrapsResponse(
            traps=[placed(pb.Trap, row, caller) for row in rows], next_page_token=token
        )

    @open_to(ADMINS)
    def create_key(self, request: pb.CreateKeyRequest, _caller: Caller) -> pb.CreateKeyResponse:
        secret = new_secret()
        with self.database.transaction() as connection:
            row = keys.create(connection, request.key, secret)
        return pb.CreateKeyResponse(key=as_message(pb.Key, row), secret=secret)

    @open_to(ADMINS)
    def list_keys(self, request: pb.ListKeysRequest, _caller: Caller) -> pb.ListKeysResponse:
        size = page_size(request.page_size)
        with self.database.transaction() as connection:
            rows = keys.page(connection, id_after(request.page_token), size)
        token = next_token(rows, size, lambda row: row.id)
        return pb.ListKeysResponse(keys=[as_message(pb.Key, row) for row in rows], next_page_token=token)

    @open_to(ADMINS)
    def rotate_key(self, request: pb.RotateKeyRequest, _caller: Caller) -> pb.RotateKeyResponse:
        secret = new_secret()
        row = self.database.call(keys.rotate, request.id, secret, request.grace_s)
        return pb.RotateKeyResponse(key=as_message(pb.Key, row), secret=secret)

    @open_to(ADMINS)
    def revoke_key(self, request: pb.RevokeKeyRequest, _caller: Caller) -> pb.RevokeKeyResponse:
        with self.database.transaction() as connection:
            return pb.RevokeKeyResponse(key=as_message(pb.Key, keys.revoke(connection, request.id)))
