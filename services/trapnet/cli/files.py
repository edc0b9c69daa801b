"""`trapnet import` and `export`."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trapnet.cli.connection import as_row, with_client
from trapnet.cli.figures import with_scope
from trapnet.cli.output import format_option, print_rows, say

if TYPE_CHECKING:
    from trapnet.client import Client

_file = click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
_dry_run = click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
_day_first = click.option(
    "--day-first/--month-first", default=None, help="How to read 03/04/2024, if the file does not show it."
)


@click.group("import")
def import_() -> None:
    """Import collections, traps or zones."""


@import_.command("collections")
@_file
@_dry_run
@click.option("--strict", is_flag=True, help="Import nothing if any row has a problem.")
@_day_first
@click.option("--method", default="", help="The trap method of rows that name none.  [default: bag]")
@format_option
@with_client
def import_collections(client: "Client", file: Path, output_format: str, **options: Any) -> None:
    """Import hand-counted catches: plain CSV or XLSX, VectorSurv's export, or Darwin Core.

    A collection with a bad row is left out, and its rows are named. Importing a file again changes nothing.
    """
    report = client.import_collections(_contents(file, 256), file_name=file.name, **options)
    for note in report.notes:
        say(note)
    _name_problems(file, report.problems)
    print_rows(
        [as_row(report)],
        ("format", "rows", "added", "changed", "unchanged", "problem_count", "stored"),
        output_format,
    )
    if report.problem_count and (options["strict"] or not report.added + report.changed + report.unchanged):
        raise click.ClickException(f"nothing was imported: {report.problem_count:,} rows have problems")
    if report.problem_count:
        say(f"{report.problem_count:,} rows were left out. Mend them and import the file again.")


@import_.command("traps")
@_file
@_dry_run
@_day_first
@with_client
def import_traps(client: "Client", file: Path, dry_run: bool, day_first: bool | None) -> None:
    """Register traps and their moves from CSV or XLSX.

    Its columns are trap, latitude and longitude, and any of site, zone, first_day, last_day, sensor_type and
    heartbeat_interval_s.
    """
    report = client.import_traps(_contents(file, 19), dry_run=dry_run, day_first=day_first)
    _name_problems(file, report.problems)
    if report.problems:
        raise click.ClickException(f"nothing was imported: {len(report.problems):,} rows have problems")
    say(
        f"{'Would add' if dry_run else 'Added'} {report.traps_added:,} traps, from {report.deployments:,} rows."
    )


@import_.command("zones")
@_file
@_dry_run
@click.option("--name-property", default="", help="The property that names each zone.")
@format_option
@with_client
def import_zones(client: "Client", file: Path, output_format: str, **options: Any) -> None:
    """Add zones, or change their shapes, from GeoJSON."""
    print_rows(
        map(as_row, client.import_zones(_contents(file, 19), **options)), ("name", "sites"), output_format
    )


@click.command()
@click.argument(
    "kind", type=click.Choice(["detections", "collections", "traps", "geojson", "dwca"], case_sensitive=False)
)
@click.option(
    "--out", "-o", type=click.Path(dir_okay=False, path_type=Path), help="[default: standard output]"
)
@click.option("--exact-positions", is_flag=True, help="Do not blur positions. Needs an admin.")
@click.option("--title", default="", help="The archive's title.")
@with_scope
@with_client
def export(client: "Client", kind: str, out: Path | None, scope: dict[str, Any], **options: Any) -> None:
    """Export records as CSV, GeoJSON or a Darwin Core archive.

    detections, collections and traps are CSV; geojson holds zones and sites; dwca is the archive. Positions
    are blurred to about a kilometre.
    """
    if out is None and kind == "dwca" and sys.stdout.isatty():
        raise click.UsageError("an archive is a zip file; give --out FILE.zip")
    parts = client.export(kind, **options, **scope)
    parts = chain([next(parts, b"")], parts)
    if out is None or (out.exists() and not out.is_file()):
        with out.open("wb") if out else nullcontext(sys.stdout.buffer) as stream:
            stream.writelines(parts)
        return
    # A file that was cut short would pass for a whole one.
    partial = out.with_name(f"{out.name}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(parts)
        partial.replace(out)
    finally:
        partial.unlink(missing_ok=True)
    say(f"Wrote {out}.")


def _contents(file: Path, limit_mb: int) -> bytes:
    if file.stat().st_size > limit_mb << 20:
        raise click.ClickException(f"{file} is over {limit_mb} MB; split it")
    return file.read_bytes()


def _name_problems(file: Path, problems: Sequence[Any]) -> None:
    lines: dict[str, list[str]] = {}
    for each in problems:
        lines.setdefault(each.problem, []).append(str(each.line))
    for problem, own in lines.items():
        say(f"{file.name}, line{'s' * (len(own) > 1)} {', '.join(own)}: {problem}")
