"""The options that client commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from google.protobuf.message import Message

Command = Callable[..., None]

data_option = click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="TRAPNET_DATA",
    metavar="DIR",
    help="The standalone instance's folder.  [default: the user's data folder]",
)


def with_client(command: Command, *, server_variable: str = "TRAPNET_SERVER") -> Command:
    """Add `--data`, `--server` and `--key`, and pass the command a `Client` first.

    Without `--server`, the address is in `server_variable`, or else in TRAPNET_SERVER.
    """
    variables = [server_variable, "TRAPNET_SERVER"]

    @data_option
    @click.option("--server", envvar=variables, metavar="HOST:PORT", help="Any instance's gRPC address.")
    @click.option(
        "--key", envvar="TRAPNET_KEY", help="The key to use. TRAPNET_KEY keeps it out of process lists."
    )
    @wraps(command)
    def connected(data: Path | None, server: str | None, key: str | None, **options: Any) -> None:
        from trapnet.client import Client

        source = click.get_current_context().get_parameter_source
        typed = {
            name
            for name in ("data", "server", "key")
            if source(name) == click.core.ParameterSource.COMMANDLINE
        }
        if {"data", "server"} <= typed:
            raise click.UsageError("give --data or --server, not both")
        if "data" in typed:
            server, key = None, key if "key" in typed else None
        if server and not key:
            raise click.UsageError("--server needs a key; set TRAPNET_KEY or give --key")
        with Client(server, key) if server and key else Client.local(data, key=key) as client:
            command(client, **options)

    return connected


def with_filter(command: Command) -> Command:
    """Add the options of a `DetectionFilter`, and pass the command its fields as `wanted`."""

    @click.option("--trap", "traps", multiple=True, metavar="NAME", help="Only this trap. May be repeated.")
    @click.option(
        "--taxon", "taxa", multiple=True, help="Only this taxon and those under it. May be repeated."
    )
    @click.option("--sex", type=click.Choice(["female", "male"], case_sensitive=False))
    @click.option("--since", metavar="TIME", help="From this date or time on, in the programme's zone.")
    @click.option("--until", metavar="TIME", help="Up to and including this date, or before this time.")
    @wraps(command)
    def filtered(*args: Any, **options: Any) -> None:
        wanted = {name: options.pop(name) for name in ("traps", "taxa", "sex", "since", "until")}
        command(*args, wanted=wanted, **options)

    return filtered


def as_row(message: "Message") -> dict[str, Any]:
    """A message's fields for `print_rows`. Times are in UTC, and lists are joined by semicolons."""
    from datetime import UTC

    row = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.has_presence and not message.HasField(field.name):
            value = None
        elif hasattr(value, "ToDatetime"):
            value = value.ToDatetime(UTC).replace(microsecond=0)
        elif field.is_repeated:
            value = "; ".join(map(str, value))
        row[field.name] = value
    return row
