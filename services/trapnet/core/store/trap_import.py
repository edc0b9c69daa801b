"""Registers traps, their sites and their deployments from a table."""

from trapnet.core.errors import BadInput
from trapnet.core.store import places, traps
from trapnet.core.store.database import Connection
from trapnet.core.surveillance.spelling import plain_name
from trapnet.core.surveillance.table import read_table
from trapnet.v1 import places_pb2 as pb
from trapnet.v1.registry_pb2 import Trap, UpdateTrapRequest

MAX_ROWS = 20_000

_ALIASES = {
    **dict.fromkeys(["name", "trap_name", "trap_id"], "trap"),
    **dict.fromkeys(["lon", "lng", "long"], "longitude"),
    **dict.fromkeys(["start", "start_date", "from"], "first_day"),
    **dict.fromkeys(["end", "end_date", "to"], "last_day"),
    "lat": "latitude",
}


def load(connection: Connection, request: pb.ImportTrapsRequest) -> pb.ImportTrapsResponse:
    table = read_table(request.table, ["trap", "latitude", "longitude"], aliases=_ALIASES)
    if len(table) > MAX_ROWS:
        raise BadInput(f"the file has over {MAX_ROWS:,} rows; split it")
    day_first = request.day_first if request.HasField("day_first") else None
    firsts, lasts = (
        [str(time.date()) if time else "" for time in table.times(column, day_first=day_first)]
        for column in ("first_day", "last_day")
    )
    latitudes, longitudes = table.degrees("latitude"), table.degrees("longitude")
    intervals = table.numbers("heartbeat_interval_s", whole=True)
    sites, zones, sensors = (table.values(column, plain_name) for column in ("site", "zone", "sensor_type"))
    names = [plain_name(cell) for cell in table.text("trap")]
    ids = places.known(connection, "trap", names)
    registered = len(ids)
    starts: dict[tuple[str, str], int] = {}
    positions: dict[str, tuple[float, float]] = {}

    def add(row: int) -> None:
        name, latitude, longitude, interval_s = names[row], latitudes[row], longitudes[row], intervals[row]
        if latitude is None or longitude is None or not (latitude or longitude):
            raise BadInput("it needs a latitude and a longitude")
        if (other := starts.setdefault((name.casefold(), firsts[row]), row)) != row:
            raise BadInput(f"line {table.lines[other]} has the same trap and first_day; date each move")
        if interval_s is not None and not 1 <= interval_s <= 86_400:
            raise BadInput("the heartbeat interval must be from 1 second to 1 day")
        site = sites[row] or places.site_for(connection, name, latitude, longitude)
        if positions.setdefault(site.casefold(), (latitude, longitude)) != (latitude, longitude):
            raise BadInput(f"another row gives the site {site!r} another position")
        fields = {
            "name": name,
            "sensor_type": sensors[row],
            "heartbeat_interval_s": interval_s and int(interval_s),
        }
        given = places.Site(site, latitude, longitude, zones[row] or "")
        (site_id,) = places.put_sites(connection, [given], replace=True).values()
        if name.casefold() in ids:
            traps.update(connection, UpdateTrapRequest(**fields))  # type: ignore[arg-type]
        else:
            trap = Trap(site=site, latitude=latitude, longitude=longitude, **fields)  # type: ignore[arg-type]
            ids[name.casefold()] = traps.register(connection, trap)
        places.deploy(connection, ids[name.casefold()], site_id, firsts[row], lasts[row])

    for row in sorted(set(range(len(table))) - table.problems.keys(), key=lambda row: (firsts[row], row)):
        try:
            add(row)
        except BadInput as error:
            table.problems[row] = str(error)
    response = pb.ImportTrapsResponse(traps_added=len(ids) - registered, deployments=len(table))
    for row, problem in sorted(table.problems.items()):
        response.problems.add(line=table.lines[row], problem=problem)
    if request.dry_run or table.problems:
        connection.rollback()
    return response
