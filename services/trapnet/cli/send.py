"""`trapnet send`."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trapnet.cli.connection import with_client
from trapnet.cli.output import format_option, print_rows, progress, say

if TYPE_CHECKING:
    from trapnet.client import Client
    from trapnet.core.surveillance.manifest import Entry
    from trapnet.v1.ingest_pb2 import Item


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="PATH...")
@click.option(
    "--trap", default="", metavar="NAME", help="The trap that recorded them. Its own key implies it."
)
@click.option("--time", metavar="TIME", help="When they were recorded, if neither manifest nor name says.")
@click.option(
    "--time-pattern", metavar="FORMAT", help="A strptime format for the names, such as t%d%m%y_%H%M."
)
@click.option(
    "--temperature", type=float, metavar="C", help="Air temperature in °C, for files that have none."
)
@click.option(
    "--continuous/--triggered",
    default=None,
    help="Cut every file into transits, or take each as one flight.  [default: continuous over 2 s]",
)
@format_option
@partial(with_client, server_variable="TRAPNET_GATEWAY")
def send(
    client: "Client",
    paths: tuple[Path, ...],
    trap: str,
    time: str | None,
    time_pattern: str | None,
    temperature: float | None,
    continuous: bool | None,
    output_format: str,
) -> None:
    """Upload recordings. Safe to repeat.

    Each PATH is an audio file, a folder or a manifest. A file's time comes from the manifest, or else from
    its name, or else from --time. A time with no zone is in the programme's.
    """
    from trapnet.client.recordings import file_items
    from trapnet.core.errors import BadInput
    from trapnet.core.surveillance.file_time import time_in_name
    from trapnet.core.surveillance.manifest import read_entries
    from trapnet.core.surveillance.spelling import time_reader
    from trapnet.core.surveillance.temperature import checked_temperature
    from trapnet.core.wingbeat.audio import AUDIO_SUFFIXES

    checked_temperature(temperature)
    fallback = time_reader([time])(time) if time else None
    entries = read_entries(paths, AUDIO_SUFFIXES)
    awaited: deque[Entry] = deque()
    refused: set[Path] = set()
    flight_ids: set[str] = set()

    def refuse(entry: "Entry", reason: object) -> None:
        if entry.path not in refused:
            refused.add(entry.path)
            say(f"Error: {entry.path}: {reason}")

    def time_of(entry: "Entry") -> str:
        if entry.recorded_at:
            return entry.recorded_at
        if found := time_in_name(entry.path.name, time_pattern) or fallback:
            return found.isoformat()
        raise BadInput("its time is unknown; give --time or --time-pattern, or recorded_at in a manifest")

    def items() -> Iterator["Item"]:
        for entry in entries:
            temperature_c = temperature if entry.temperature_c is None else entry.temperature_c
            try:
                for item in file_items(
                    entry.path, time_of(entry), temperature_c=temperature_c, continuous=continuous
                ):
                    awaited.append(entry)
                    yield item
            except (BadInput, OSError) as error:
                refuse(entry, error)
            advance(1)

    with progress("Sending", len(entries)) as advance:
        for result in client.upload(items(), trap=trap):
            entry = awaited.popleft()
            flight_ids.update(result.flight_ids)
            if result.error:
                refuse(entry, result.error)
            elif result.warning:
                say(f"Warning: {entry.path}: {result.warning}")
    summary = {
        "files_sent": len(entries) - len(refused),
        "files_refused": len(refused),
        "flights": len(flight_ids),
    }
    print_rows([summary], list(summary), output_format)
    if refused:
        raise SystemExit(1)
