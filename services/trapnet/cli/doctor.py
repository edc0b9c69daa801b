"""`trapnet doctor`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trapnet.cli.connection import data_option
from trapnet.cli.database import data_folder, opened_database
from trapnet.cli.output import format_option, print_rows

if TYPE_CHECKING:
    from trapnet.core.runtime.data_folder import DataFolder
    from trapnet.core.store.checks import Finding
    from trapnet.core.store.database import Database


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
        with opened_database(data) as database, database.transaction() as connection:
            if rebuild:
                rollups.rebuild(connection)
            findings += checks.examine(connection, recount=recount)
            findings += _check_models(database)
    except TrapnetError as error:
        findings.append(checks.Finding("database", "failed", str(error)))
    folder = data_folder(data)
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
