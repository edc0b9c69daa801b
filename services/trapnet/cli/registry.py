"""`trapnet traps`, `keys` and `programme`."""

from typing import TYPE_CHECKING, Any

import click

from trapnet.cli.connection import as_row, with_client
from trapnet.cli.output import format_option, print_rows, say

if TYPE_CHECKING:
    from trapnet.client import Client

_TRAP_COLUMNS = (
    "name",
    "site",
    "zone",
    "latitude",
    "longitude",
    "sensor_type",
    "heartbeat_interval_s",
    "simulated",
    "last_seen_at",
    "health",
    "battery_v",
)
_KEY_COLUMNS = ("id", "name", "role", "trap", "created_at", "revoked_at")
ID = click.IntRange(1, 2**31 - 1)

_sensor_type = click.option("--sensor-type", help="Models can be assigned by sensor type.")
_heartbeat = click.option(
    "--heartbeat-interval",
    "heartbeat_interval_s",
    type=click.IntRange(1, 86_400),
    metavar="SECONDS",
    help="The time between the trap's heartbeats.  [default: 1800]",
)


@click.group()
def traps() -> None:
    """Register and list traps."""


@traps.command("add")
@click.argument("name")
@click.option("--lat", "latitude", type=float, required=True, help="Latitude, in degrees.")
@click.option("--lon", "longitude", type=float, required=True, help="Longitude, in degrees.")
@_sensor_type
@_heartbeat
@click.option("--site", help="Where it stands.  [default: a site of its own name]")
@click.option("--simulated", is_flag=True, help="Mark all its data as simulated.")
@format_option
@with_client
def add_trap(
    client: "Client", name: str, latitude: float, longitude: float, output_format: str, **fields: object
) -> None:
    """Register a trap."""
    print_rows([as_row(client.add_trap(name, latitude, longitude, **fields))], _TRAP_COLUMNS, output_format)


@traps.command("set")
@click.argument("name")
@_sensor_type
@_heartbeat
@format_option
@with_client
def set_trap(
    client: "Client", name: str, sensor_type: str | None, heartbeat_interval_s: int | None, output_format: str
) -> None:
    """Change a trap."""
    from trapnet.v1.registry_pb2 import UpdateTrapRequest

    change = UpdateTrapRequest(name=name, sensor_type=sensor_type, heartbeat_interval_s=heartbeat_interval_s)
    print_rows([as_row(client.registry_api.UpdateTrap(change).trap)], _TRAP_COLUMNS, output_format)


@traps.command("list")
@format_option
@with_client
def list_traps(client: "Client", output_format: str) -> None:
    """List traps."""
    rows = map(as_row, client.traps())
    print_rows(
        (row | {"battery_v": row["battery_v"] and round(row["battery_v"], 2)} for row in rows),
        _TRAP_COLUMNS,
        output_format,
    )


@click.group()
def keys() -> None:
    """Make, list and revoke keys."""


@keys.command("add")
@click.argument("name", default="")
@click.option("--role", type=click.Choice(["viewer", "entomologist", "admin"], case_sensitive=False))
@click.option("--trap", metavar="NAME", help="Make the key for this trap, instead of for a person.")
@with_client
def add_key(client: "Client", name: str, role: str | None, trap: str | None) -> None:
    """Make a key for a trap, or for the person NAME, and print it. It cannot be shown again."""
    if bool(role) == bool(trap):
        raise click.UsageError("give --trap for a trap's key, or NAME and --role for a person's")
    made = client.add_key(name=name, role=role or "", trap=trap or "")
    say(f"Made key {made.key.id}. Keep it safe: it cannot be shown again.")
    click.echo(made.secret)


@keys.command("list")
@format_option
@with_client
def list_keys(client: "Client", output_format: str) -> None:
    """List keys, without their secrets."""
    print_rows(map(as_row, client.keys()), _KEY_COLUMNS, output_format)


@keys.command("rotate")
@click.argument("key_id", metavar="ID", type=ID)
@click.option(
    "--grace-hours",
    type=click.FloatRange(0, 8_760),
    default=24,
    show_default=True,
    help="How long the old key goes on working.",
)
@with_client
def rotate_key(client: "Client", key_id: int, grace_hours: float) -> None:
    """Make a key with the same rights as another, and print it."""
    from trapnet.v1.registry_pb2 import RotateKeyRequest

    made = client.registry_api.RotateKey(RotateKeyRequest(id=key_id, grace_s=round(grace_hours * 3_600)))
    say(f"Made key {made.key.id}. Key {key_id} stops working in {grace_hours:g} hours.")
    click.echo(made.secret)


@keys.command("revoke")
@click.argument("key_id", metavar="ID", type=ID)
@with_client
def revoke_key(client: "Client", key_id: int) -> None:
    """Revoke a key. Gateways follow within seconds."""
    from trapnet.v1.registry_pb2 import RevokeKeyRequest

    say(f"Revoked key {key_id}, {client.registry_api.RevokeKey(RevokeKeyRequest(id=key_id)).key.name!r}.")


@click.command()
@click.option("--time-zone", metavar="ZONE", help="Count days in this zone, such as Europe/Paris.")
@click.option(
    "--calendar", type=click.Choice(["iso", "mmwr"], case_sensitive=False), help="How weeks are numbered."
)
@click.option(
    "--min-coverage",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="SHARE",
    help="A trap's day with less of it covered has no value.",
)
@format_option
@with_client
def programme(client: "Client", output_format: str, **changes: Any) -> None:
    """Show or change the programme's settings."""
    from trapnet.v1 import registry_pb2 as pb

    if any(changes.values()):
        request = pb.UpdateProgrammeRequest(programme=pb.Programme(**changes))
        client.registry_api.UpdateProgramme(request, timeout=None)
    row = as_row(client.programme())
    print_rows([row], list(row), output_format)
