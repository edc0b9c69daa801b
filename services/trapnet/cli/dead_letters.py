"""`trapnet dead-letters`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trapnet.cli.connection import data_option
from trapnet.cli.database import opened_database
from trapnet.cli.output import format_option, print_rows, progress, say

if TYPE_CHECKING:
    from trapnet.core.store.database import Database

_ids = click.IntRange(1, 2**63 - 1)


@click.group("dead-letters")
def dead_letters() -> None:
    """List and replay what a stage could not read."""


@dead_letters.command("list")
@data_option
@format_option
def list_letters(data: Path | None, output_format: str) -> None:
    """List dead letters, oldest first."""
    with opened_database(data) as database:
        rows = (row._asdict() for row in _letters(database))
        print_rows(rows, ("id", "stored_at", "stage", "topic", "bytes", "reason"), output_format)


@dead_letters.command()
@click.argument("ids", nargs=-1, type=_ids, metavar="[ID]...")
@data_option
@format_option
def replay(ids: tuple[int, ...], data: Path | None, output_format: str) -> None:
    """Run dead letters through the stages again, all of them by default. Those that pass are removed."""
    import asyncio

    from trapnet.core.runtime.batches import BATCH_TYPES
    from trapnet.core.runtime.dead_letters import Sieve
    from trapnet.core.runtime.logs import start_logs
    from trapnet.core.store.dead_letters import delete
    from trapnet.core.store.models import polled_lineup
    from trapnet.core.store.pipeline import Pipeline

    start_logs("replay", "error")
    tally = {"replayed": 0, "still_unreadable": 0}
    with opened_database(data) as database, progress("Replaying") as advance:
        lineup = asyncio.run(polled_lineup(database).fresh())
        pipeline = Pipeline(database, sys.maxsize)
        for letter in _letters(database, ids, payloads=True):
            batches = Sieve("replay").decode(BATCH_TYPES[letter.topic], [letter.payload])
            if batches and not pipeline.run(batches, lineup):
                tally["replayed"] += database.call(delete, [letter.id])
            else:
                tally["still_unreadable"] += 1
            advance(1)
    print_rows([tally], list(tally), output_format)
    if tally["still_unreadable"]:
        raise SystemExit(1)


@dead_letters.command("delete")
@click.argument("ids", nargs=-1, required=True, type=_ids, metavar="ID...")
@data_option
def delete_letters(ids: tuple[int, ...], data: Path | None) -> None:
    """Give up on these dead letters, for good."""
    from trapnet.core.store.dead_letters import delete

    with opened_database(data) as database:
        say(f"Deleted {database.call(delete, ids)}.")


def _letters(database: "Database", ids: tuple[int, ...] = (), *, payloads: bool = False) -> Iterator[Any]:
    from trapnet.core.store.dead_letters import page

    after_id = 0
    while rows := database.call(page, after_id, ids, payloads=payloads):
        yield from rows
        after_id = rows[-1].id
