"""`trapnet backup` and `restore`, beside pg_dump and pg_restore with their fastest compression."""

from datetime import timedelta

from tests.benchmarks.backlogs import TRAPS, backlog, drain, real_recordings, running
from tests.benchmarks.processes import grown, timed, trapnet
from tests.benchmarks.results import budget, cost
from tests.platforms import JUNE, scratch_database
from trapnet.core.store.embedded import postgres_programs


def run(bench):
    runs = []
    with running(bench, "standalone") as platform:
        traps = [platform.new_trap() for _ in range(TRAPS)]
        for added, title in ((30_000, "30,000 flights"), (270_000, "300,000 flights")):
            drain(platform, backlog(bench.rng, traps, added, JUNE + timedelta(len(runs))))
            runs.append((yield from _round_trip(bench, platform, title)))
    for name, small, large in zip(("backup", "restore"), *runs, strict=True):
        yield from grown(name, small, large)
    if bench.real:
        with running(bench, "standalone") as platform:
            drain(
                platform,
                backlog(bench.rng, [platform.new_trap()], 10_000, JUNE, recordings=real_recordings(bench)),
            )
            yield from _round_trip(bench, platform, "real recordings")


def _round_trip(bench, platform, title):
    url, programs = platform.database_url, postgres_programs()
    ours, theirs = bench.folder / "backup.zip", bench.folder / "dump"
    backup = trapnet("backup", ours, repeats=2, **platform.environment())
    dump = timed(
        programs / "pg_dump", "--format=custom", "--compress=lz4", f"--file={theirs}", url, repeats=2
    )
    yield cost(f"backup, {title}", "s", backup.seconds, dump.seconds)
    with scratch_database(url) as empty:
        restore = trapnet("restore", ours, TRAPNET_DATABASE_URL=empty)
    with scratch_database(url) as empty:
        plain = timed(programs / "pg_restore", "--jobs=2", f"--dbname={empty}", theirs)
    yield cost(f"restore, {title}", "s", restore.seconds, plain.seconds)
    yield budget(f"backup and restore, {title}: memory", "MB", max(backup.peak_mb, restore.peak_mb), 300)
    return backup, restore
