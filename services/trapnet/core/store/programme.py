"""What holds for the whole programme."""

from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from trapnet.core.errors import BadInput
from trapnet.core.store import rollups
from trapnet.core.store.database import Connection
from trapnet.core.surveillance.periods import Periods, usual_calendar


def begin(connection: Connection, zone_name: str) -> None:
    if not connection.execute("SELECT singleton FROM programme").fetchone():
        name = _checked(connection, zone_name)
        connection.execute(
            "INSERT INTO programme (time_zone, calendar) VALUES (%s, %s)", [name, usual_calendar(name)]
        )


def settings(connection: Connection) -> Any:
    return connection.execute("SELECT * FROM programme").fetchone()


def today(connection: Connection) -> date:
    return datetime.now(time_zone(connection)).date()


def set_calendar(connection: Connection, calendar: str) -> None:
    connection.execute("UPDATE programme SET calendar = %s", [Periods("week", calendar.lower()).calendar])


def set_min_coverage(connection: Connection, share: float) -> None:
    if not 0 < share <= 1:
        raise BadInput("the least coverage is a share of the day, above 0 and up to 1")
    connection.execute("UPDATE programme SET min_coverage = %s", [share])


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
