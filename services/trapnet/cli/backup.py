"""`trapnet backup` and `restore`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trapnet.cli.connection import data_option
from trapnet.cli.database import data_folder, opened_database
from trapnet.cli.output import progress, say

if TYPE_CHECKING:
    pass


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@data_option
def backup(file: Path, data: Path | None) -> None:
    """Write everything to one file, while the instance runs or not.

    It reads the standalone instance, or else TRAPNET_DATABASE_URL if that is set. FILE may be - for standard
    output. The file holds trap positions and webhook secrets, so keep it private.
    """
    from trapnet.core.store.backup import write

    with opened_database(data) as database, progress("Backing up") as advance:
        if str(file) == "-":
            rows = database.call(write, sys.stdout.buffer, advance)
        else:
            # Written aside, so that a failure leaves an earlier backup of this name whole.
            draft = file.with_name(f".{file.name}.{os.getpid()}")
            try:
                with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
                    rows = database.call(write, output, advance)
                    output.flush()
                    os.fsync(output.fileno())
                draft.replace(file)
            finally:
                draft.unlink(missing_ok=True)
    say(f"Backed up {_summary(rows)}.")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@data_option
def restore(file: Path, data: Path | None) -> None:
    """Load a backup into an instance that has no data yet.

    It writes to the standalone instance, or else to TRAPNET_DATABASE_URL if that is set. The backup's keys
    go on working.
    """
    from trapnet.core.store import backup, keys

    folder = data_folder(data)
    with (
        opened_database(data, create=True) as database,
        file.open("rb") as source,
        progress("Restoring") as advance,
        database.transaction() as connection,
    ):
        rows = backup.restore(connection, source, advance)
        if folder and folder.key_file.exists():
            keys.begin(connection, folder.admin_key())
    say(f"Restored {_summary(rows)}.")


def _summary(rows: dict[str, int]) -> str:
    kinds = ("traps", "flights", "waveforms", "wing_photos", "collections", "models")
    return ", ".join(f"{rows.get(kind, 0):,} {kind.replace('_', ' ')}" for kind in kinds)
