"""Zones, sites, and the deployments that say where each trap stood on each day."""

from collections.abc import Collection, Iterable, Mapping
from datetime import date
from typing import Any, NamedTuple

from trapnet.core.errors import BadInput, NotFound
from trapnet.core.store.database import Connection
from trapnet.core.store.messages import checked_name
from trapnet.core.surveillance.periods import read_day
from trapnet.core.surveillance.zones import check_position, locate

_PLACES_LOCK = 0x7472_6170_0011
_DEPLOYMENTS = """
    SELECT d.id, t.name AS trap, s.name AS site, z.name AS zone, s.latitude, s.longitude,
        to_char(first_day, 'YYYY-MM-DD') AS first_day, to_char(last_day, 'YYYY-MM-DD') AS last_day
    FROM deployments d JOIN traps t ON t.id = trap_id JOIN sites s ON s.id = site_id
    LEFT JOIN zones z ON z.id = s.zone_id
"""


class Site(NamedTuple):
    name: str
    latitude: float | None = None
    longitude: float | None = None
    zone: str = ""


def take_turn(connection: Connection) -> None:
    connection.execute("SELECT pg_advisory_xact_lock(%s)", [_PLACES_LOCK])


def ids_of(connection: Connection, kind: str, names: Collection[str]) -> list[int]:
    """`kind` is `zone` or `site`."""
    found = known(connection, kind, names)
    for name in names:
        if name.strip().casefold() not in found:
            raise NotFound(f"there is no {kind} named {name[:100]!r}; `trapnet {kind}s list` shows them")
    return [found[name.strip().casefold()] for name in names]


def known(connection: Connection, kind: str, names: Iterable[str]) -> dict[str, int]:
    """The ids of those of these zones, sites or traps that exist, by folded name."""
    query = f"SELECT folded_name, id FROM {kind}s WHERE folded_name = ANY(%s)"
    return dict(connection.execute(query, [list({name.strip().casefold() for name in names})]).fetchall())


def put_zones(connection: Connection, geometries: Mapping[str, str]) -> None:
    """Add zones or change their shapes, and place every site again."""
    take_turn(connection)
    names = [checked_name(name, "a zone") for name in geometries]
    connection.execute(
        "INSERT INTO zones (name, folded_name, geometry_json) SELECT * FROM unnest(%s::text[], %s::text[], %s::text[])"
        " ON CONFLICT (folded_name) DO UPDATE SET geometry_json = excluded.geometry_json",
        [names, [name.casefold() for name in names], list(geometries.values())],
    )
    _place(connection)


def zones(connection: Connection) -> list[Any]:
    return connection.execute(
        "SELECT z.*, (SELECT count(*) FROM sites WHERE zone_id = z.id) AS sites FROM zones z ORDER BY folded_name"
    ).fetchall()


def delete_zone(connection: Connection, name: str) -> None:
    take_turn(connection)
    ids = ids_of(connection, "zone", [name])
    used = "SELECT zone_id FROM treatments UNION ALL SELECT zone_id FROM alert_rules"
    if connection.execute(f"SELECT * FROM ({used}) AS used WHERE zone_id = %s", ids).fetchone():
        raise BadInput(f"the zone {name!r} has treatments or alert rules; delete those first")
    connection.execute("DELETE FROM zones WHERE id = %s", ids)
    _place(connection)


def put_sites(connection: Connection, sites: Iterable[Site], *, replace: bool) -> dict[str, int]:
    """Add the sites that are new, and give all their ids by folded name.

    A site that exists takes the position and zone given only where it has none, unless `replace`.
    """
    take_turn(connection)
    wanted = {site.name.strip().casefold(): site for site in sites}
    for site in wanted.values():
        check_position(site.latitude, site.longitude)
    zone_names = sorted({checked_name(site.zone, "a zone") for site in wanted.values() if site.zone})
    connection.execute(
        "INSERT INTO zones (name, folded_name) SELECT * FROM unnest(%s::text[], %s::text[]) ON CONFLICT DO NOTHING",
        [zone_names, [name.casefold() for name in zone_names]],
    )
    zone_ids = known(connection, "zone", zone_names)
    rows = [
        (checked_name(name, "a site"), key, latitude, longitude, zone_ids.get(zone.strip().casefold()))
        for key, (name, latitude, longitude, zone) in wanted.items()
    ]
    if not rows:
        return {}
    first, second = ("excluded", "sites") if replace else ("sites", "excluded")
    changes = (
        f"{c} = coalesce({first}.{c}, {second}.{c})" for c in ("latitude", "longitude", "named_zone_id")
    )
    stored = connection.execute(
        "INSERT INTO sites (name, folded_name, latitude, longitude, named_zone_id)"
        " SELECT * FROM unnest(%s::text[], %s::text[], %s::float8[], %s::float8[], %s::integer[])"
        f" ON CONFLICT (folded_name) DO UPDATE SET {', '.join(changes)} RETURNING folded_name, id",
        [list(column) for column in zip(*rows, strict=True)],
    )
    ids: dict[str, int] = dict(stored.fetchall())
    _place(connection, list(ids.values()))
    return ids


def site_for(connection: Connection, name: str, latitude: float, longitude: float) -> str:
    """The name for a trap's own site: `name`, or with a number if a site elsewhere has that."""
    for number in range(1, 10_000):
        tried = name if number == 1 else f"{name[:94]} {number}"
        query = "SELECT id FROM sites WHERE folded_name = %s AND (latitude, longitude) <> (%s, %s)"
        if not connection.execute(query, [tried.casefold(), latitude, longitude]).fetchone():
            return tried
    raise BadInput(f"too many sites are named after {name!r}; name the site")


def sites(connection: Connection, after: str = "", size: int | None = None) -> list[Any]:
    return connection.execute(
        "SELECT s.*, coalesce(z.name, '') AS zone FROM sites s LEFT JOIN zones z ON z.id = zone_id"
        " WHERE s.folded_name > %s ORDER BY s.folded_name LIMIT %s",
        [after, size],
    ).fetchall()


def deploy(connection: Connection, trap_id: int, site_id: int, first_day: str, last_day: str) -> int:
    """Place a trap. The deployment under way ends the day before; one with the same start is replaced."""
    take_turn(connection)
    arguments = {"trap": trap_id, "site": site_id} | _span(first_day, last_day)
    connection.execute(
        "DELETE FROM deployments WHERE (trap_id, first_day) = (%(trap)s, %(first)s)", arguments
    )
    connection.execute(
        "UPDATE deployments SET last_day = %(first)s::date - 1"
        " WHERE trap_id = %(trap)s AND first_day < %(first)s AND last_day >= %(first)s",
        arguments,
    )
    (row,) = connection.execute(
        """
        INSERT INTO deployments (trap_id, site_id, first_day, last_day)
        SELECT %(trap)s, %(site)s, %(first)s::date,
            coalesce(nullif(%(last)s::date, 'infinity'), min(first_day) - 1, 'infinity')
        FROM deployments WHERE trap_id = %(trap)s AND first_day > %(first)s RETURNING id
        """,
        arguments,
    )
    _require_no_overlap(connection, trap_id)
    return int(row.id)


def correct_deployment(
    connection: Connection, deployment_id: int, site: str | None, first_day: str | None, last_day: str | None
) -> None:
    """Change what is not None. A deployment that met this one at a day that moves still meets it."""
    take_turn(connection)
    old = deployment(connection, deployment_id)
    (ids,) = connection.execute("SELECT trap_id, site_id FROM deployments WHERE id = %s", [deployment_id])
    arguments = _span(
        old.first_day if first_day is None else first_day, old.last_day if last_day is None else last_day
    )
    arguments |= {f"old_{name}": day for name, day in _span(old.first_day, old.last_day).items()}
    site_id = ids_of(connection, "site", [site])[0] if site else ids.site_id
    arguments |= {"id": deployment_id, "trap": ids.trap_id, "site": site_id}
    for neighbour in (
        "last_day = %(first)s::date - 1 WHERE last_day = %(old_first)s::date - 1 AND first_day < %(first)s",
        "first_day = %(last)s::date + 1 WHERE first_day = %(old_last)s::date + 1 AND last_day > %(last)s",
    ):
        connection.execute(f"UPDATE deployments SET {neighbour} AND trap_id = %(trap)s", arguments)
    connection.execute(
        "UPDATE deployments SET site_id = %(site)s, first_day = %(first)s, last_day = %(last)s WHERE id = %(id)s",
        arguments,
    )
    _require_no_overlap(connection, ids.trap_id)


def delete_deployment(connection: Connection, deployment_id: int) -> None:
    connection.execute("DELETE FROM deployments WHERE id = %s", [deployment(connection, deployment_id).id])


def deployment(connection: Connection, deployment_id: int) -> Any:
    if (row := connection.execute(f"{_DEPLOYMENTS} WHERE d.id = %s", [deployment_id]).fetchone()) is None:
        raise NotFound(f"there is no deployment {deployment_id}; `trapnet deployments list` shows them")
    return row


def deployments(connection: Connection, trap_id: int | None, after_id: int, size: int) -> list[Any]:
    query = f"{_DEPLOYMENTS} WHERE trap_id = coalesce(%s, trap_id) AND d.id > %s ORDER BY d.id LIMIT %s"
    return connection.execute(query, [trap_id, after_id, size]).fetchall()


def _span(first_day: str | None, last_day: str | None) -> dict[str, Any]:
    first = read_day(first_day, "the first day") if first_day else None
    last = read_day(last_day, "the last day") if last_day else None
    if (first or date.min) > (last or date.max):
        raise BadInput(f"the deployment would end on {last}, before it starts on {first}")
    return {"first": str(first or "-infinity"), "last": str(last or "infinity")}


def _require_no_overlap(connection: Connection, trap_id: int) -> None:
    clash = connection.execute(
        "SELECT a.id, b.id AS other FROM deployments a JOIN deployments b USING (trap_id)"
        " WHERE trap_id = %s AND a.id < b.id AND a.first_day <= b.last_day AND b.first_day <= a.last_day",
        [trap_id],
    ).fetchone()
    if clash:
        raise BadInput(
            f"the trap would be in two places at once (deployments {clash.id} and {clash.other}); change the dates"
        )


def _place(connection: Connection, site_ids: list[int] | None = None) -> None:
    """A site is in the zone that it names, unless that has no shape and the site lies in one that has."""
    shapes = dict(
        connection.execute("SELECT id, geometry_json FROM zones WHERE geometry_json <> ''").fetchall()
    )
    rows = connection.execute("SELECT * FROM sites WHERE coalesce(id = ANY(%s), true)", [site_ids]).fetchall()
    loose = [row for row in rows if row.latitude is not None and row.named_zone_id not in shapes]
    found = locate([(row.latitude, row.longitude) for row in loose], shapes)
    inside = {row.id: zone_id for row, zone_id in zip(loose, found, strict=True)}
    connection.execute(
        "UPDATE sites SET zone_id = new.zone_id FROM unnest(%s::integer[], %s::integer[]) AS new (id, zone_id)"
        " WHERE sites.id = new.id AND sites.zone_id IS DISTINCT FROM new.zone_id",
        [[row.id for row in rows], [inside.get(row.id) or row.named_zone_id for row in rows]],
    )
