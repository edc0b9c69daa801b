"""The registry of traps."""

import re
from collections.abc import Collection
from typing import Any

from trapnet.core.errors import AlreadyExists, BadInput
from trapnet.core.runtime.keys import unknown_trap
from trapnet.core.store import effort, packs, places, rollups
from trapnet.core.store.database import Connection
from trapnet.core.store.messages import checked_name
from trapnet.core.surveillance.zones import check_position
from trapnet.v1.registry_pb2 import Trap, UpdateTrapRequest

DEFAULT_HEARTBEAT_INTERVAL_S = 1_800

#: A heartbeat may be this late and still be on time.
GRACE_S = 300

_LISTING = f"""
    SELECT *, CASE
        WHEN NOT deployed THEN 'not deployed'
        WHEN last_seen_at IS NULL THEN 'never heard'
        WHEN date_part('epoch', now() - last_seen_at) <= 2 * heartbeat_interval_s + {GRACE_S} THEN 'ok'
        WHEN reports THEN 'silent' ELSE 'no heartbeats'
    END AS health
    FROM (
        SELECT t.id, t.name, t.folded_name, sensor_type, heartbeat_interval_s, simulated,
            coalesce(s.latitude, t.latitude) AS latitude, coalesce(s.longitude, t.longitude) AS longitude,
            s.name AS site, s.zone_id, z.name AS zone, coalesce(d.deployed, false) AS deployed,
            h.battery_v, h.fan_on, h.temperature_c, coalesce(h.sent_at, i.ended_at) IS NOT NULL AS reports,
            greatest(f.flown_at, h.sent_at, i.ended_at) AS last_seen_at
        FROM traps t
        CROSS JOIN (SELECT {effort.local_day("now()")}) AS p (today)
        LEFT JOIN LATERAL (
            SELECT site_id, today BETWEEN first_day AND last_day AS deployed FROM deployments
            WHERE trap_id = t.id ORDER BY first_day <= today DESC, first_day DESC LIMIT 1
        ) d ON true
        LEFT JOIN sites s ON s.id = d.site_id
        LEFT JOIN zones z ON z.id = s.zone_id
        LEFT JOIN LATERAL (SELECT * FROM heartbeats WHERE trap_id = t.id ORDER BY sent_at DESC LIMIT 1) h ON true
        LEFT JOIN LATERAL (
            SELECT ended_at FROM interval_counts WHERE trap_id = t.id ORDER BY started_at DESC LIMIT 1
        ) i ON true
        LEFT JOIN LATERAL (
            SELECT flown_at FROM flights WHERE trap_id = t.id AND doubtful_time IS NULL ORDER BY 1 DESC LIMIT 1
        ) f ON true
    ) AS listed
"""


def register(connection: Connection, trap: Trap) -> int:
    """Add a trap that stands nowhere yet, and give its id."""
    name = checked_name(trap.name, "a trap")
    check_position(trap.latitude, trap.longitude)
    places.take_turn(connection)
    interval_s = _checked_interval(trap.heartbeat_interval_s or DEFAULT_HEARTBEAT_INTERVAL_S)
    sensor_type = checked_sensor_type(trap.sensor_type)
    row = connection.execute(
        "INSERT INTO traps (name, folded_name, latitude, longitude, sensor_type, heartbeat_interval_s, simulated)"
        " VALUES (%s, %s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING RETURNING *",
        [name, name.casefold(), trap.latitude, trap.longitude, sensor_type, interval_s, trap.simulated],
    ).fetchone()
    if row is None:
        raise AlreadyExists(f"there is already a trap named {name!r}")
    return int(row.id)


def create(connection: Connection, trap: Trap) -> Any:
    trap_id = register(connection, trap)
    site = trap.site or places.site_for(connection, trap.name.strip(), trap.latitude, trap.longitude)
    position = (trap.latitude, trap.longitude) if trap.latitude or trap.longitude else (None, None)
    (site_id,) = places.put_sites(connection, [places.Site(site, *position)], replace=False).values()
    # For all time, so that recordings older than the registration count.
    places.deploy(connection, trap_id, site_id, "", "")
    return one(connection, trap_id)


def one(connection: Connection, trap_id: int) -> Any:
    return connection.execute(f"{_LISTING} WHERE id = %s", [trap_id]).fetchone()


def update(connection: Connection, change: UpdateTrapRequest) -> Any:
    (trap_id,) = ids_of(connection, [change.name])
    if change.HasField("heartbeat_interval_s"):
        interval_s = _checked_interval(change.heartbeat_interval_s)
        rollups.hold_writers(connection)
        packs.hold(connection)
        if connection.execute(
            "UPDATE traps SET heartbeat_interval_s = %(s)s WHERE id = %(id)s AND heartbeat_interval_s <> %(s)s",
            {"s": interval_s, "id": trap_id},
        ).rowcount:
            effort.rebuild(connection, trap_id)
    if change.HasField("sensor_type"):
        sensor_type = checked_sensor_type(change.sensor_type)
        connection.execute("UPDATE traps SET sensor_type = %s WHERE id = %s", [sensor_type, trap_id])
    return one(connection, trap_id)


def page(connection: Connection, after: str = "", size: int | None = None) -> list[Any]:
    query = f"{_LISTING} WHERE folded_name > %s ORDER BY folded_name LIMIT %s"
    return connection.execute(query, [after, size]).fetchall()


def ids_of(connection: Connection, names: Collection[str]) -> list[int]:
    folded = [name.strip().casefold() for name in names]
    found = places.known(connection, "trap", names)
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
