"""`PlaceService`."""

from dataclasses import dataclass
from typing import Any, TypeVar

from trapnet.core.errors import NotFound
from trapnet.core.runtime.keys import ADMINS, ENTOMOLOGISTS, VIEWERS, Caller
from trapnet.core.runtime.rpc import open_to
from trapnet.core.store import places, taxa, trap_import, traps
from trapnet.core.store.database import Database
from trapnet.core.store.messages import as_message, id_after, next_token, page_size
from trapnet.core.surveillance.taxonomy import Taxon
from trapnet.core.surveillance.zones import blurred, read_zones
from trapnet.v1 import places_pb2 as pb
from trapnet.v1.registry_pb2 import Trap

Placed = TypeVar("Placed", Trap, pb.Site, pb.Deployment)


def placed(kind: type[Placed], row: Any, caller: Caller) -> Placed:
    """Every message with a position is made here, so that no viewer gets an exact one."""
    message = as_message(kind, row)
    if caller.role not in ENTOMOLOGISTS and row.latitude is not None:
        message.latitude, message.longitude, message.blurred = (
            blurred(row.latitude),
            blurred(row.longitude),
            True,
        )
    return message


@dataclass
class Places:
    database: Database

    @open_to(ADMINS)
    def import_zones(self, request: pb.ImportZonesRequest, _caller: Caller) -> pb.ImportZonesResponse:
        geometries = read_zones(request.geojson, request.name_property)
        with self.database.transaction() as connection:
            places.put_zones(connection, geometries)
            ids = set(places.ids_of(connection, "zone", geometries))
            zones = [as_message(pb.Zone, row) for row in places.zones(connection) if row.id in ids]
            if request.dry_run:
                connection.rollback()
        return pb.ImportZonesResponse(zones=zones)

    @open_to(VIEWERS)
    def list_zones(self, _request: pb.ListZonesRequest, _caller: Caller) -> pb.ListZonesResponse:
        return pb.ListZonesResponse(
            zones=[as_message(pb.Zone, row) for row in self.database.call(places.zones)]
        )

    @open_to(ADMINS)
    def delete_zone(self, request: pb.DeleteZoneRequest, _caller: Caller) -> pb.DeleteZoneResponse:
        self.database.call(places.delete_zone, request.name)
        return pb.DeleteZoneResponse()

    @open_to(ADMINS)
    def update_site(self, request: pb.UpdateSiteRequest, _caller: Caller) -> pb.UpdateSiteResponse:
        site = places.Site(request.site.name, *_given(request.site, "latitude", "longitude"))
        self.database.call(places.put_sites, [site._replace(zone=request.site.zone)], replace=True)
        return pb.UpdateSiteResponse()

    @open_to(VIEWERS)
    def list_sites(self, request: pb.ListSitesRequest, caller: Caller) -> pb.ListSitesResponse:
        size = page_size(request.page_size)
        rows = self.database.call(places.sites, request.page_token, size)
        token = next_token(rows, size, lambda row: row.folded_name)
        return pb.ListSitesResponse(
            sites=[placed(pb.Site, row, caller) for row in rows], next_page_token=token
        )

    @open_to(ADMINS)
    def create_deployment(
        self, request: pb.CreateDeploymentRequest, caller: Caller
    ) -> pb.CreateDeploymentResponse:
        given = request.deployment
        site = places.Site(given.site, *_given(given, "latitude", "longitude"))
        with self.database.transaction() as connection:
            (trap_id,) = traps.ids_of(connection, [given.trap])
            if site.latitude is None and not places.known(connection, "site", [site.name]):
                raise NotFound(f"there is no site named {site.name[:100]!r}; give its position to add it")
            (site_id,) = places.put_sites(connection, [site], replace=False).values()
            row = places.deployment(
                connection, places.deploy(connection, trap_id, site_id, given.first_day, given.last_day)
            )
        return pb.CreateDeploymentResponse(deployment=placed(pb.Deployment, row, caller))

    @open_to(ADMINS)
    def update_deployment(
        self, request: pb.UpdateDeploymentRequest, caller: Caller
    ) -> pb.UpdateDeploymentResponse:
        with self.database.transaction() as connection:
            places.correct_deployment(
                connection, request.id, *_given(request, "site", "first_day", "last_day")
            )
            row = places.deployment(connection, request.id)
        return pb.UpdateDeploymentResponse(deployment=placed(pb.Deployment, row, caller))

    @open_to(ADMINS)
    def delete_deployment(
        self, request: pb.DeleteDeploymentRequest, _caller: Caller
    ) -> pb.DeleteDeploymentResponse:
        self.database.call(places.delete_deployment, request.id)
        return pb.DeleteDeploymentResponse()

    @open_to(VIEWERS)
    def list_deployments(
        self, request: pb.ListDeploymentsRequest, caller: Caller
    ) -> pb.ListDeploymentsResponse:
        size = page_size(request.page_size)
        with self.database.transaction() as connection:
            trap_id = traps.ids_of(connection, [request.trap])[0] if request.trap else None
            rows = places.deployments(connection, trap_id, id_after(request.page_token), size)
        return pb.ListDeploymentsResponse(
            deployments=[placed(pb.Deployment, row, caller) for row in rows],
            next_page_token=next_token(rows, size, lambda row: row.id),
        )

    @open_to(ADMINS)
    def import_traps(self, request: pb.ImportTrapsRequest, _caller: Caller) -> pb.ImportTrapsResponse:
        return self.database.call(trap_import.load, request)

    @open_to(VIEWERS)
    def list_taxa(self, _request: pb.ListTaxaRequest, _caller: Caller) -> pb.ListTaxaResponse:
        return pb.ListTaxaResponse(taxa=map(_taxon, sorted(self.database.call(taxa.taxonomy).taxa.values())))

    @open_to(ENTOMOLOGISTS)
    def update_taxon(self, request: pb.UpdateTaxonRequest, _caller: Caller) -> pb.UpdateTaxonResponse:
        given = request.taxon
        taxon = Taxon(given.name, given.parent, tuple(given.aliases), given.watched)
        return pb.UpdateTaxonResponse(taxon=_taxon(self.database.call(taxa.put, taxon)))


def _given(message: Any, *names: str) -> list[Any]:
    return [getattr(message, name) if message.HasField(name) else None for name in names]


def _taxon(taxon: Taxon) -> pb.Taxon:
    return pb.Taxon(rank=taxon.rank, **taxon._asdict())
