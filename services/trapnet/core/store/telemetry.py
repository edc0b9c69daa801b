"""Stores heartbeats and interval counts."""

from collections.abc import Sequence
from typing import Any

from google.protobuf.message import Message

from trapnet.core.errors import BadInput
from trapnet.core.runtime.flights import from_us
from trapnet.core.store import effort, rollups
from trapnet.core.store.database import Connection
from trapnet.v1.topics_pb2 import Telemetry

_ADD_HEARTBEATS = f"""
    WITH added AS (
        INSERT INTO heartbeats SELECT * FROM unnest(
            %b::integer[], %b::timestamptz[], %b::timestamptz[], %b::real[], %b::real[], %b::real[],
            %b::float8[], %b::float8[], %b::boolean[]
        ) ON CONFLICT DO NOTHING RETURNING *
    )
    {effort.proving(effort.of_heartbeats("added"))}
"""

_NOTE_INTERVALS = effort.noting_spans("""
    SELECT started_at, ended_at FROM interval_counts WHERE started_at BETWEEN %s AND %s
        AND (trap_id, started_at) IN (SELECT * FROM unnest(%b::integer[], %b::timestamptz[]))
""")

# A replayed message keeps its arrival time, so it cannot undo a later revision.
_ADD_INTERVAL_COUNTS = """
    INSERT INTO interval_counts AS old
    SELECT DISTINCT ON (trap_id, started_at) * FROM unnest(
        %b::integer[], %b::timestamptz[], %b::timestamptz[], %b::timestamptz[], %b::bigint[], %b::integer[],
        %b::real[], %b::real[], %b::float8[], %b::float8[], %b::boolean[], %b::boolean[]
    ) AS new (trap_id, started_at, ended_at, received_at, revision)
    ORDER BY trap_id, started_at, revision DESC, received_at DESC
    ON CONFLICT (trap_id, started_at) DO UPDATE SET
        (ended_at, received_at, revision, count, temperature_c, humidity_pct, latitude, longitude, fan_on, co2_on)
        = (excluded.ended_at, excluded.received_at, excluded.revision, excluded.count, excluded.temperature_c,
            excluded.humidity_pct, excluded.latitude, excluded.longitude, excluded.fan_on, excluded.co2_on)
    WHERE (excluded.revision, excluded.received_at) > (old.revision, old.received_at)
"""


def add(connection: Connection, records: Sequence[Telemetry]) -> None:
    heartbeats, counts = [], []
    for record in sorted(records, key=lambda record: (record.trap_id, record.time_us)):
        item = record.item
        key, received_at = (record.trap_id, from_us(record.time_us)), from_us(record.received_us)
        weather = _optional(item, "temperature_c", "humidity_pct")
        if item.HasField("heartbeat"):
            state = _optional(item.heartbeat, "battery_v", "latitude", "longitude", "fan_on")
            heartbeats.append((*key, received_at, *weather, *state))
        elif item.HasField("interval_count"):
            count = item.interval_count
            state = _optional(count, "latitude", "longitude", "fan_on", "co2_on")
            counts.append(
                (*key, from_us(record.end_us), received_at, count.revision, count.count, *weather, *state)
            )
        else:
            raise BadInput("the item is neither a heartbeat nor an interval count")
    rollups.join_writers(connection)
    if heartbeats:
        connection.execute(_ADD_HEARTBEATS, [list(column) for column in zip(*heartbeats, strict=True)])
    if counts:
        trap_ids, starts, *others = (list(column) for column in zip(*counts, strict=True))
        touched = [min(starts), max(starts), trap_ids, starts]
        # A revision may be shorter than what it replaces, so the days of both are noted.
        connection.execute(_NOTE_INTERVALS, touched)
        connection.execute(_ADD_INTERVAL_COUNTS, [trap_ids, starts, *others])
        connection.execute(_NOTE_INTERVALS, touched)
        connection.execute(
            "INSERT INTO counters SELECT unnest(%s::integer[]) ON CONFLICT DO NOTHING",
            [sorted(set(trap_ids))],
        )


def _optional(message: Message, *fields: str) -> list[Any]:
    return [getattr(message, field) if message.HasField(field) else None for field in fields]
