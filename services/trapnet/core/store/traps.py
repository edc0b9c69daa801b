"""The registry of traps."""

import re
from collections.abc import Collection
from typing import Any

from trapnet.core.errors import AlreadyExists, BadInput
from trapnet.core.runtime.keys import unknown_trap
from trapnet.core.store.database import Connection
from trapnet.core.store.messages import checked_name
from trapnet.v1.registry_pb2 import Trap, UpdateTrapRequest

DEFAULT_HEARTBEAT_INTERVAL_S = 1_800

_LISTING = """
    SELECT t.*, greatest(
        (SELECT flown_at FROM flights WHERE trap_id = t.id AND doubtful_time IS NULL ORDER BY 1 DESC LIMIT 1),
        (SELECT max(sent_at) FROM heartbeats WHERE trap_id = t.id),
        (SELECT ended_at FROM interval_counts WHERE trap_id = t.id ORDER BY started_at DESC LIMIT 1)
    ) AS last_seen_at
    FROM traps t
"""


def create(connection: Connection, trap: Trap) -> Any:
    name = checked_name(trap.name, "a trap")
    if not (abs(trap.latitude) <= 90 and abs(trap.longitude) <= 180):
        raise BadInput("latitude runs from -90 to 90 and longitude from -180 to 180; are they swapped?")
    interval_s = _checked_interval(trap.heartbeat_interval_s or DEFAULT_HEARTBEAT_INTERVAL_S)
    sensor_type = checked_sensor_type(trap.sensor_type)
    row = connection.execute(
        "INSERT INTO traps (name, folded_name, latitude, longitude, sensor_type, heartbeat_interval_s, simulated)"
        " VALUES (%s, %s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING RETURNING *",
        [name, name.casefold(), trap.latitude, trap.longitude, sensor_type, interval_s, trap.simulated],
    ).fetchone()
    if row is None:
        raise AlreadyExists(f"there is already a trap named {name!r}")
    return row


def update(connection: Connection, change: UpdateTrapRequest) -> Any:
    (trap_id,) = ids_of(connection, [change.name])
    if change.HasField("sensor_type"):
        sensor_type = checked_sensor_type(change.sensor_type)
        connection.execute("UPDATE traps SET sensor_type = %s WHERE id = %s", [sensor_type, trap_id])
    if change.HasField("heartbeat_interval_s"):
        interval_s = _checked_interval(change.heartbeat_interval_s)
        connection.execute("UPDATE traps SET heartbeat_interval_s = %s WHERE id = %s", [interval_s, trap_id])
    return connection.execute(f"{_LISTING} WHERE id = %s", [trap_id]).fetchone()


def page(connection: Connection, after: str, size: int) -> list[Any]:
    query = f"{_LISTING} WHERE folded_name > %s ORDER BY folded_name LIMIT %s"
    return connection.execute(query, [after, size]).fetchall()


def ids_of(connection: Connection, names: Collection[str]) -> list[int]:
    folded = [name.strip().casefold() for name in names]
    found = dict(
        connection.execute(
            "SELECT folded_name, id FROM traps WHERE folded_name = ANY(%s)", [folded]
        ).fetchall()
    )
    for name, key in zip(names, folded, strict=True):
        if key not in found:
            raise unknown_trap(name)
    return [found[key] for key in folded]


def checked_sensor_type(sensor_type: str) -> str:
    if not re.fullmatch(r"[a-z0-9.-]{0,32}", folded := sensor_type.lower()):
        raise BadInput("a sensor type is up to 32 letters, digits, dots and hyphens, such as optical-2")
    return folded


def _checked_interval(interval_s: int) -> int:
    if not 1 <= interval_s <= 86_400:
        raise BadInput("the heartbeat interval must be from 1 second to 1 day")
    return interval_s
