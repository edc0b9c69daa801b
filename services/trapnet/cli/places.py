"""`trapnet zones`, `sites`, `deployments` and `taxa`."""

from typing import TYPE_CHECKING, Any

import click

from trapnet.cli.connection import as_row, with_client
from trapnet.cli.output import format_option, print_rows, say
from trapnet.cli.registry import ID

if TYPE_CHECKING:
    from trapnet.client import Client

_DEPLOYMENT_COLUMNS = ("id", "trap", "site", "zone", "first_day", "last_day")
_TAXON_COLUMNS = ("name", "rank", "parent", "aliases", "watched")

_latitude = click.option("--lat", "latitude", type=float, help="Latitude, in degrees.")
_longitude = click.option("--lon", "longitude", type=float, help="Longitude, in degrees.")
_last_day = click.option("--until", "last_day", metavar="DATE", help="Its last day there.")


@click.group()
def zones() -> None:
    """List and delete zones. `trapnet import zones` adds them."""


@zones.command("list")
@format_option
@with_client
def list_zones(client: "Client", output_format: str) -> None:
    """List zones."""
    rows = (as_row(zone) | {"has_shape": bool(zone.geometry_json)} for zone in client.zones())
    print_rows(rows, ("name", "sites", "has_shape"), output_format)


@zones.command("delete")
@click.argument("name")
@with_client
def delete_zone(client: "Client", name: str) -> None:
    """Delete a zone. Its sites stay."""
    from trapnet.v1.places_pb2 import DeleteZoneRequest

    client.place_api.DeleteZone(DeleteZoneRequest(name=name))
    say(f"Deleted the zone {name!r}.")


@click.group()
def sites() -> None:
    """Add, correct and list sites."""


@sites.command("set")
@click.argument("name")
@_latitude
@_longitude
@click.option("--zone", help="[default: the zone that holds its position]")
@with_client
def set_site(client: "Client", name: str, **fields: Any) -> None:
    """Add a site, or correct one. To move a trap, use `trapnet deployments add`."""
    client.set_site(name, **fields)
    say(f"Saved the site {name!r}.")


@sites.command("list")
@format_option
@with_client
def list_sites(client: "Client", output_format: str) -> None:
    """List sites."""
    print_rows(
        map(as_row, client.sites()), ("name", "zone", "latitude", "longitude", "blurred"), output_format
    )


@click.group()
def deployments() -> None:
    """Say where each trap stood, and when."""


@deployments.command("add")
@click.argument("trap")
@click.argument("site")
@click.option("--from", "first_day", required=True, metavar="DATE", help="Its first day there.")
@_last_day
@_latitude
@_longitude
@format_option
@with_client
def add_deployment(client: "Client", output_format: str, **fields: Any) -> None:
    """Move a trap to a site. A new site needs --lat and --lon."""
    print_rows([as_row(client.deploy(**fields))], _DEPLOYMENT_COLUMNS, output_format)


@deployments.command("set")
@click.argument("deployment_id", metavar="ID", type=ID)
@click.option("--site")
@click.option("--from", "first_day", metavar="DATE", help="Its first day there.")
@_last_day
@format_option
@with_client
def set_deployment(client: "Client", output_format: str, **fields: Any) -> None:
    """Correct or end a deployment. Past figures follow."""
    print_rows([as_row(client.correct_deployment(**fields))], _DEPLOYMENT_COLUMNS, output_format)


@deployments.command("delete")
@click.argument("deployment_id", metavar="ID", type=ID)
@with_client
def delete_deployment(client: "Client", deployment_id: int) -> None:
    """Delete a deployment. What the trap saw in it leaves every figure."""
    from trapnet.v1.places_pb2 import DeleteDeploymentRequest

    client.place_api.DeleteDeployment(DeleteDeploymentRequest(id=deployment_id))
    say(f"Deleted deployment {deployment_id}.")


@deployments.command("list")
@click.option("--trap", default="", metavar="NAME")
@format_option
@with_client
def list_deployments(client: "Client", trap: str, output_format: str) -> None:
    """List deployments."""
    print_rows(map(as_row, client.deployments(trap)), _DEPLOYMENT_COLUMNS, output_format)


@click.group()
def taxa() -> None:
    """List and extend the taxon list."""


@taxa.command("list")
@click.option("--seen", is_flag=True, help="Only the names that have been counted.")
@format_option
@with_client
def list_taxa(client: "Client", seen: bool, output_format: str) -> None:
    """List taxa."""
    if seen:
        print_rows(({"name": name} for name in client.methods().taxa), ["name"], output_format)
    else:
        print_rows(map(as_row, client.taxa()), _TAXON_COLUMNS, output_format)


@taxa.command("set")
@click.argument("name")
@click.option("--parent", help="The complex or group that it belongs to.")
@click.option("--alias", "aliases", multiple=True, help="Another name for it. May be repeated.")
@click.option("--watched/--not-watched", default=None, help="Review its calls, and alert on a first record.")
@format_option
@with_client
def set_taxon(
    client: "Client",
    name: str,
    parent: str | None,
    aliases: tuple[str, ...],
    watched: bool | None,
    output_format: str,
) -> None:
    """Add a taxon, or change one."""
    from trapnet.core.surveillance.taxa import canonical
    from trapnet.v1.places_pb2 import Taxon

    old = next((taxon for taxon in client.taxa() if canonical(name) in (taxon.name, *taxon.aliases)), Taxon())
    fields = {
        "parent": old.parent if parent is None else parent,
        "watched": old.watched if watched is None else watched,
    }
    print_rows(
        [as_row(client.set_taxon(name, aliases=[*old.aliases, *aliases], **fields))],
        _TAXON_COLUMNS,
        output_format,
    )
