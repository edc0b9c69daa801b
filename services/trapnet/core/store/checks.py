"""What `trapnet doctor` asks of the database."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from trapnet.core.store import rollups, schema
from trapnet.core.store.database import Connection

_FACTS = """
    SELECT current_setting('server_version') AS server, current_setting('fsync') = 'on' AS durable,
        clock_timestamp() AS now, pg_size_pretty(pg_database_size(current_database())) AS size,
        (SELECT extversion FROM pg_extension WHERE extname = 'timescaledb') AS timescale,
        (SELECT count(*) FROM keys WHERE role = 'admin' AND revoked_at IS NULL) AS admins,
        (SELECT count(*) FROM dead_letters) AS dead_letters,
        (SELECT count(*) FROM flights WHERE doubtful_time IS NOT NULL) AS undated
"""

_RECOUNT = f"""
    SELECT count(*) AS differing
    FROM ({rollups.tally("SELECT * FROM detections WHERE doubtful_time IS NULL")}) AS recounted
    FULL JOIN daily_counts AS kept USING (day, trap_id, model_id, taxon, sex)
    WHERE coalesce(recounted.count, 0) <> coalesce(kept.count, 0)
"""


class Finding(NamedTuple):
    check: str
    result: Literal["ok", "warning", "failed"]
    detail: str


def finding(check: str, fine: object, good: str, bad: str, *, grave: bool = False) -> Finding:
    return Finding(check, "ok", good) if fine else Finding(check, "failed" if grave else "warning", bad)


def examine(connection: Connection, *, recount: bool) -> Iterator[Finding]:
    version, ours = schema.version(connection), max(schema.scripts())
    cure = "run `trapnet setup`" if version < ours else "upgrade trapnet"
    yield finding(
        "schema", version == ours, f"version {ours}", f"version {version}, not {ours}; {cure}", grave=True
    )
    if version != ours:
        return
    (facts,) = connection.execute(_FACTS)
    skew_s = abs((facts.now - datetime.now(UTC)).total_seconds())
    kind = f"TimescaleDB {facts.timescale}" if facts.timescale else "no TimescaleDB"
    about = f"PostgreSQL {facts.server.split()[0]}, {kind}, {facts.size}"
    yield finding(
        "database", facts.durable, about, "fsync is off, so a power cut can lose data; turn it on", grave=True
    )
    yield finding(
        "clock", skew_s < 60, "agrees with the database's", f"{skew_s:.0f} s from the database's; set both"
    )
    yield finding(
        "admin keys", facts.admins, f"{facts.admins}", "none; run `trapnet setup` with TRAPNET_ADMIN_KEY"
    )
    letters = f"{facts.dead_letters:,}, in no count; see `trapnet dead-letters list`"
    yield finding("dead letters", not facts.dead_letters, "none", letters)
    undated = f"{facts.undated:,} flights have a time that cannot be right, and are in no count; check traps' clocks"
    yield finding("flight times", not facts.undated, "all plausible", undated)
    if recount:
        (row,) = connection.execute(_RECOUNT)
        differing = f"{row.differing:,} daily counts differ from a recount; run `trapnet doctor --rebuild`"
        yield finding("rollups", not row.differing, "equal a recount", differing, grave=True)
