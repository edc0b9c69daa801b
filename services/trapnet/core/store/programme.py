"""What holds for the whole programme."""

from zoneinfo import ZoneInfo, available_timezones

from trapnet.core.errors import BadInput
from trapnet.core.store import rollups
from trapnet.core.store.database import Connection


def begin(connection: Connection, zone_name: str) -> None:
    if not connection.execute("SELECT singleton FROM programme").fetchone():
        connection.execute("INSERT INTO programme (time_zone) VALUES (%s)", [_checked(connection, zone_name)])


def time_zone(connection: Connection) -> ZoneInfo:
    (row,) = connection.execute("SELECT time_zone FROM programme")
    return ZoneInfo(row.time_zone)


def set_time_zone(connection: Connection, zone_name: str) -> None:
    name = _checked(connection, zone_name)
    if name != time_zone(connection).key:
        rollups.hold_writers(connection)
        connection.execute("UPDATE programme SET time_zone = %s", [name])
        rollups.rebuild(connection)


def _checked(connection: Connection, zone_name: str) -> str:
    # PostgreSQL reads a bare name such as CET as a fixed offset, with no summer time.
    names = {name.lower(): name for name in available_timezones() if "/" in name or name == "UTC"}
    if (name := names.get(zone_name.lower())) is None:
        raise BadInput(f"{zone_name[:60]!r} is not a time zone; use a name such as Europe/Paris")
    connection.execute("SELECT now() AT TIME ZONE %s AS known", [name])
    return name
