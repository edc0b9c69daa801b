"""`trapnet backup`, `restore`, `dead-letters` and `doctor`. They go straight to the database."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trapnet.cli.connection import data_option
from trapnet.cli.output import format_option, print_rows, progress, say

if TYPE_CHECKING:
    from trapnet.client.instance import DataFolder
    from trapnet.core.store.checks import Finding
    from trapnet.core.store.database import Database

_ids = click.IntRange(1, 2**63 - 1)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@data_option
def backup(file: Path, data: Path | None) -> None:
    """Write everything to one file, while the instance runs or not.

    It reads the standalone instance, or else TRAPNET_DATABASE_URL if that is set. FILE may be - for standard
    output. The file holds trap positions and webhook secrets, so keep it private.
    """
    from trapnet.core.store.backup import write

    with _database(data) as database, progress("Backing up") as advance:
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

    folder = _folder(data)
    with (
        _database(data, create=True) as database,
        file.open("rb") as source,
        progress("Restoring") as advance,
        database.transaction() as connection,
    ):
        rows = backup.restore(connection, source, advance)
        if folder and folder.key_file.exists():
            keys.begin(connection, folder.admin_key())
    say(f"Restored {_summary(rows)}.")


@click.group("dead-letters")
def dead_letters() -> None:
    """List and replay what a stage could not read."""


@dead_letters.command("list")
@data_option
@format_option
def list_letters(data: Path | None, output_format: str) -> None:
    """List dead letters, oldest first."""
    with _database(data) as database:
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
    with _database(data) as database, progress("Replaying") as advance:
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

    with _database(data) as database:
        say(f"Deleted {database.call(delete, ids)}.")


@click.command()
@click.option("--recount", is_flag=True, help="Also recount every detection against the rollups.")
@click.option("--rebuild", is_flag=True, help="First build the rollups again. Writers wait meanwhile.")
@data_option
@format_option
def doctor(recount: bool, rebuild: bool, data: Path | None, output_format: str) -> None:
    """Check an installation, and say how to mend what is wrong.

    It checks the standalone instance, or else TRAPNET_DATABASE_URL and Kafka if that is set.
    """
    from trapnet.core.errors import TrapnetError
    from trapnet.core.store import checks, rollups

    findings: list[Finding] = []
    try:
        with _database(data) as database, database.transaction() as connection:
            if rebuild:
                rollups.rebuild(connection)
            findings += checks.examine(connection, recount=recount)
            findings += _check_models(database)
    except TrapnetError as error:
        findings.append(checks.Finding("database", "failed", str(error)))
    folder = _folder(data)
    findings += _check_folder(folder) if folder else _check_kafka()
    print_rows((each._asdict() for each in findings), checks.Finding._fields, output_format)
    if any(each.result == "failed" for each in findings):
        raise SystemExit(1)


def _check_models(database: "Database") -> Iterator["Finding"]:
    import asyncio

    from trapnet.core.errors import Unavailable
    from trapnet.core.store.checks import Finding
    from trapnet.core.store.models import polled_lineup

    try:
        yield Finding(
            "models", "ok", f"{len(asyncio.run(polled_lineup(database).fresh()).models)} in use, and they run"
        )
    except Unavailable as error:
        yield Finding("models", "failed", str(error))


def _check_folder(folder: "DataFolder") -> Iterator["Finding"]:
    import shutil

    from trapnet.core.store.checks import finding

    yield finding("instance", folder.is_running(), "running", "not running; start it with `trapnet up`")
    if folder.path.exists():
        free = f"{shutil.disk_usage(folder.path).free / 2**30:.1f} GB free"
        yield finding("disk", shutil.disk_usage(folder.path).free > 2**31, free, f"only {free}; make room")


def _check_kafka() -> Iterator["Finding"]:
    from trapnet.core.errors import TrapnetError
    from trapnet.core.runtime import kafka, lag
    from trapnet.core.runtime.settings import Settings
    from trapnet.core.store.checks import Finding, finding

    settings = Settings.read()
    try:
        kafka.require_topics(settings)
        risks = kafka.topic_risks(settings)
        yield finding("topics", not risks, "replicated and safely configured", "; ".join(risks))
        for stage, behind in lag.measure(settings).items():
            waiting = f"{behind.messages:,} messages waiting"
            yield finding(
                f"{stage} lag",
                behind.age_s < 300,
                waiting,
                f"{waiting}, some over {behind.age_s} s; see its log",
            )
    except TrapnetError as error:
        yield Finding("kafka", "failed", str(error))


def _folder(data: Path | None) -> "DataFolder | None":
    """None when the command is for a streaming installation."""
    from trapnet.client.instance import DataFolder

    typed = click.get_current_context().get_parameter_source("data") == click.core.ParameterSource.COMMANDLINE
    if not typed and os.environ.get("TRAPNET_DATABASE_URL"):
        return None
    if data is None and os.environ.get("TRAPNET_SERVER"):
        raise click.UsageError(
            "this needs the database, not TRAPNET_SERVER; set TRAPNET_DATABASE_URL, or give --data"
        )
    return DataFolder.at(data)


@contextmanager
def _database(data: Path | None, *, create: bool = False) -> Iterator["Database"]:
    """A standalone instance that is not running has its PostgreSQL started for as long as this takes."""
    from trapnet.core.errors import NotFound
    from trapnet.core.store.database import Database
    from trapnet.core.store.embedded import embedded_postgres, running_url

    with ExitStack() as stack:
        if (folder := _folder(data)) is None:
            url = os.environ["TRAPNET_DATABASE_URL"]
        elif folder.is_running():
            url = running_url(folder.path)
        elif create or (folder.path / "postgres").exists():
            stack.enter_context(folder.owned())
            postgres = stack.enter_context(closing(embedded_postgres(folder.path)))
            postgres.start()
            url = postgres.url()
        else:
            raise NotFound(f"there is no instance in {folder.path}; give --data, or set TRAPNET_DATABASE_URL")
        yield stack.enter_context(Database(url))


def _letters(database: "Database", ids: tuple[int, ...] = (), *, payloads: bool = False) -> Iterator[Any]:
    from trapnet.core.store.dead_letters import page

    after_id = 0
    while rows := database.call(page, after_id, ids, payloads=payloads):
        yield from rows
        after_id = rows[-1].id


def _summary(rows: dict[str, int]) -> str:
    kinds = ("traps", "flights", "waveforms", "wing_photos", "collections", "models")
    return ", ".join(f"{rows.get(kind, 0):,} {kind.replace('_', ' ')}" for kind in kinds)
