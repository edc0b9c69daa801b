"""`trapnet collections`."""

from typing import TYPE_CHECKING, Any

import click

from trapnet.cli.connection import as_row, with_client
from trapnet.cli.output import format_option, print_rows, say
from trapnet.cli.registry import ID

if TYPE_CHECKING:
    from trapnet.client import Client

_COLUMNS = ("id", "day", "site", "trap", "method", "traps", "nights", "problem", "simulated", "catches")


@click.group()
def collections() -> None:
    """Enter and list hand-counted catches."""


@collections.command("add")
@click.argument("counts", nargs=-1, metavar="[LABEL=COUNT]...")
@click.option("--date", "day", required=True, metavar="DATE", help="The pick-up date.")
@click.option("--time", "picked_up", metavar="HH:MM", help="The pick-up time.")
@click.option("--site", metavar="NAME")
@click.option("--trap", metavar="NAME", help="The sensor trap whose bag this is.")
@click.option("--method", help="Such as CO2.  [default: bag]")
@click.option("--nights", type=click.FloatRange(0, min_open=True), default=1, show_default=True)
@click.option("--traps", type=click.IntRange(1, 10_000), default=1, show_default=True)
@click.option(
    "--fraction", type=click.FloatRange(0, 1, min_open=True), default=1, help="The share that was identified."
)
@click.option("--problem", is_flag=True, help="The trap failed, so this enters no figure.")
@click.option("--reference", help="Tells apart two collections of one site, day and method.")
@format_option
@with_client
def add_collection(
    client: "Client", counts: tuple[str, ...], fraction: float, output_format: str, **fields: Any
) -> None:
    """Enter a catch, such as 'Cx pipiens female=12'. With no counts, the bag was empty."""
    from trapnet.core.surveillance.taxa import split_label

    catches = []
    for label, _, count in (text.rpartition("=") for text in counts):
        if not (label and count.strip().isdecimal()):
            raise click.UsageError("write each count as LABEL=COUNT, such as 'Cx pipiens female=12'")
        taxon, sex = split_label(label)
        catches.append({"taxon": taxon, "sex": sex, "count": float(count), "fraction": fraction})
    print_rows([_row(client.add_collection(catches=catches, **fields))], _COLUMNS, output_format)


@collections.command("list")
@click.option("--trap", metavar="NAME")
@click.option("--site", metavar="NAME")
@click.option("--since", metavar="DATE")
@click.option("--until", metavar="DATE")
@format_option
@with_client
def list_collections(client: "Client", output_format: str, **wanted: Any) -> None:
    """List collections, newest first."""
    print_rows(map(_row, client.collections(**wanted)), _COLUMNS, output_format)


@collections.command("delete")
@click.argument("collection_id", metavar="ID", type=ID)
@with_client
def delete_collection(client: "Client", collection_id: int) -> None:
    """Delete a collection."""
    from trapnet.v1.collections_pb2 import DeleteCollectionRequest

    client.collection_api.DeleteCollection(DeleteCollectionRequest(id=collection_id))
    say(f"Deleted collection {collection_id}.")


@collections.command("compare")
@click.argument("trap")
@click.option("--taxon", "taxa", multiple=True, help="[default: every mosquito]")
@click.option("--sex", type=click.Choice(["female", "male"], case_sensitive=False))
@format_option
@with_client
def compare(client: "Client", trap: str, output_format: str, **wanted: Any) -> None:
    """Set a trap's bags beside what its sensor counted meanwhile."""
    found = client.bag_comparison(trap, **wanted)
    rows = (as_row(bag) | {"coverage": round(bag.coverage, 3)} for bag in found.bags)
    print_rows(rows, ("day", "nights", "bag_count", "sensor_count", "coverage"), output_format)
    if found.HasField("sensor_per_bag"):
        say(f"The sensor counted {found.sensor_per_bag:.2f} for each insect in the bags.")


def _row(collection: Any) -> dict[str, Any]:
    def text(catch: Any) -> str:
        share = f" (of {catch.fraction:.0%})" * (catch.fraction < 1)
        return f"{f'{catch.taxon} {catch.sex}'.strip()}={catch.count:.10g}{share}"

    return as_row(collection) | {"catches": "; ".join(map(text, collection.catches))}
