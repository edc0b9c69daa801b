"""The `trapnet wings` commands that talk to a server."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trapnet.cli.connection import as_row, with_client
from trapnet.cli.detections import with_verdict
from trapnet.cli.output import format_option, print_rows, progress, say
from trapnet.cli.wing_photos import photo_entries

if TYPE_CHECKING:
    from trapnet.client import Client
    from trapnet.core.surveillance.manifest import Entry
    from trapnet.v1.wings_pb2 import Wing, WingResult, WingUpload

_ANSWER_COLUMNS = ("confidence", "best_taxon", "runner_up", "runner_up_confidence", "model")
_RESULT_COLUMNS = ("file_name", "quality", "taxon", *_ANSWER_COLUMNS, "id")
_WING_COLUMNS = (
    "file_name",
    "trap",
    "collection",
    "specimen",
    "quality",
    "taxon",
    "review",
    *_ANSWER_COLUMNS,
    "id",
)

_with_wing_image = partial(with_client, server_variable="TRAPNET_WING_IMAGE")
_trap = click.option("--trap", default="", metavar="NAME", help="The trap that caught them.")
_collection = click.option("--collection", default="", metavar="ID", help="The catch that they came from.")


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="PATH...")
@_trap
@_collection
@click.option("--specimen", default="", metavar="ID", help="They are all one mosquito.")
@format_option
@_with_wing_image
def upload(client: "Client", paths: tuple[Path, ...], output_format: str, **ties: str) -> None:
    """Store wing photos and identify them. Safe to repeat.

    Each PATH is a photo, a folder or a manifest. A manifest's trap, collection and specimen (or group)
    columns tie each photo to its own.
    """
    from trapnet.core.errors import BadInput
    from trapnet.core.wings.photo import read_photo
    from trapnet.v1.wings_pb2 import WingUpload

    entries = photo_entries(paths)
    unread: list[Entry] = []

    def uploads() -> Iterator["WingUpload"]:
        for entry in entries:
            own = {name: entry.extra.get(name) or value for name, value in ties.items()}
            own["specimen"] = own["specimen"] or entry.group * entry.listed
            try:
                yield WingUpload(
                    photo=read_photo(entry.path), file_name=click.format_filename(entry.path.name), **own
                )
            except BadInput as error:
                unread.append(entry)
                say(f"Error: {entry.path}: {error}")

    if _print_results(client.upload_wings(uploads()), len(entries), output_format) or unread:
        raise SystemExit(1)


@click.command()
@format_option
@_with_wing_image
def reidentify(client: "Client", output_format: str) -> None:
    """Give stored photos the active model's answer. Reviews are kept."""
    from trapnet.v1.wings_pb2 import ReidentifyRequest

    responses = client.wing_image_api.Reidentify(ReidentifyRequest())
    if _print_results((response.result for response in responses), None, output_format):
        raise SystemExit(1)


@click.command("list")
@_trap
@_collection
@click.option("--taxon", default="")
@click.option(
    "--reviewed/--unreviewed", default=None, help="Only those with a review, or only those without."
)
@click.option("--specimens", is_flag=True, help="A row for each mosquito, instead of each photo.")
@format_option
@with_client
def list_wings(client: "Client", specimens: bool, output_format: str, **wanted: Any) -> None:
    """List stored wings."""
    if specimens:
        columns = ("trap", "collection", "specimen", "taxon", "reviewed", "wing_ids")
        print_rows(map(as_row, client.specimens(**wanted)), columns, output_format)
    else:
        rows = (
            _row(wing) | {"taxon": wing.taxon, "review": wing.review.verdict}
            for wing in client.wings(**wanted)
        )
        print_rows(rows, _WING_COLUMNS, output_format)
        for note in client.model_notes.values():
            say(note)


@click.command()
@with_verdict
@with_client
def review(client: "Client", ids: tuple[str, ...], verdict: str, **answer: str) -> None:
    """Confirm, correct or reject stored wings."""
    say(f"{client.review_wings(ids, verdict, **answer)} {verdict}.")


@click.command("export-reviews")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, metavar="DIR")
@with_client
def export_reviews(client: "Client", out: Path) -> None:
    """Write the photos that people identified, with a manifest, for `trapnet wings train`."""
    from trapnet.core.surveillance.manifest import Entry, write_manifest
    from trapnet.core.surveillance.taxa import UNKNOWN
    from trapnet.v1.wings_pb2 import DownloadWingRequest

    out.mkdir(parents=True, exist_ok=True)
    entries = []
    with progress("Exporting") as advance:
        for wing in client.wings(reviewed=True):
            if wing.taxon != UNKNOWN:
                path = out / f"{wing.id}.{wing.media_type.rpartition('/')[2]}"
                pieces = client.wing_api.DownloadWing(DownloadWingRequest(id=wing.id))
                path.write_bytes(b"".join(piece.chunk for piece in pieces))
                group = (
                    " ".join([wing.trap, wing.collection, wing.specimen]).strip()
                    if wing.specimen
                    else wing.id
                )
                entries.append(Entry(path, wing.taxon, wing.review.sex, group))
                advance(1)
    click.echo(write_manifest(out, entries))
    say(f"Exported {len(entries):,} identified wings.")


def _print_results(results: Iterable["WingResult"], total: int | None, output_format: str) -> int:
    """Returns how many photos were refused."""
    refused = waiting = 0

    def rows() -> Iterator[dict[str, Any]]:
        nonlocal refused, waiting
        for result in results:
            advance(1)
            if result.error:
                refused += 1
                say(f"Error: {result.file_name}: {result.error}")
            else:
                waiting += not result.HasField("answer")
                yield _row(result)

    with progress("Identifying", total) as advance:
        print_rows(rows(), _RESULT_COLUMNS, output_format)
    if waiting:
        say(f"No wing model is active, so {waiting:,} prepared wings wait for `trapnet wings review`.")
    return refused


def _row(wing: "Wing | WingResult") -> dict[str, Any]:
    answer = as_row(wing.answer)
    for name in ("confidence", "runner_up_confidence"):
        answer[name] = round(answer[name], 3) if wing.HasField("answer") else None
    return as_row(wing) | answer
