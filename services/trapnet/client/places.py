"""The client's methods for zones, sites, deployments and taxa."""

from collections.abc import Iterator, Sequence
from typing import Any

from trapnet.client.paging import pages
from trapnet.v1 import places_pb2 as pb
from trapnet.v1.places_pb2_grpc import PlaceServiceStub


class PlaceCalls:
    place_api: PlaceServiceStub

    def import_zones(
        self, geojson: bytes, *, name_property: str = "", dry_run: bool = False
    ) -> Sequence[pb.Zone]:
        request = pb.ImportZonesRequest(geojson=geojson, name_property=name_property, dry_run=dry_run)
        return self.place_api.ImportZones(request).zones

    def zones(self) -> Sequence[pb.Zone]:
        return self.place_api.ListZones(pb.ListZonesRequest()).zones

    def set_site(self, name: str, **fields: Any) -> None:
        """`fields` are `latitude`, `longitude` and `zone`."""
        self.place_api.UpdateSite(pb.UpdateSiteRequest(site=pb.Site(name=name, **fields)))

    def sites(self) -> Iterator[pb.Site]:
        for page in pages(self.place_api.ListSites, pb.ListSitesRequest()):
            yield from page.sites

    def deploy(self, trap: str, site: str, **fields: Any) -> pb.Deployment:
        """`fields` are the other fields of `Deployment`."""
        request = pb.CreateDeploymentRequest(deployment=pb.Deployment(trap=trap, site=site, **fields))
        return self.place_api.CreateDeployment(request).deployment

    def correct_deployment(self, deployment_id: int, **fields: Any) -> pb.Deployment:
        """`fields` are `site`, `first_day` and `last_day`."""
        return self.place_api.UpdateDeployment(
            pb.UpdateDeploymentRequest(id=deployment_id, **fields)
        ).deployment

    def deployments(self, trap: str = "") -> Iterator[pb.Deployment]:
        for page in pages(self.place_api.ListDeployments, pb.ListDeploymentsRequest(trap=trap)):
            yield from page.deployments

    def import_traps(
        self, table: bytes, *, dry_run: bool = False, day_first: bool | None = None
    ) -> pb.ImportTrapsResponse:
        return self.place_api.ImportTraps(
            pb.ImportTrapsRequest(table=table, dry_run=dry_run, day_first=day_first), timeout=None
        )

    def taxa(self) -> Sequence[pb.Taxon]:
        return self.place_api.ListTaxa(pb.ListTaxaRequest()).taxa

    def set_taxon(self, name: str, **fields: Any) -> pb.Taxon:
        """`fields` are `parent`, `aliases` and `watched`."""
        return self.place_api.UpdateTaxon(pb.UpdateTaxonRequest(taxon=pb.Taxon(name=name, **fields))).taxon
