"""Files of records, made a part at a time, each in a short transaction of its own."""

import json
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from typing import Any

from trapnet.core.errors import BadInput
from trapnet.core.store import collections, packs, places, programme, samples, spans, traps
from trapnet.core.store.database import Connection, Database
from trapnet.core.store.plans import joining_in_bulk
from trapnet.core.store.samples import IN_PLACES, Question
from trapnet.core.surveillance.archive import Event, archive, csv_bytes
from trapnet.core.surveillance.collection_files import PLAIN_COLUMNS
from trapnet.core.surveillance.periods import day_number
from trapnet.core.surveillance.spreadsheet import inert
from trapnet.core.surveillance.taxa import MOSQUITO, OTHER_INSECT, UNKNOWN
from trapnet.core.surveillance.taxonomy import Target
from trapnet.core.surveillance.zones import blurred
from trapnet.v1.surveillance_pb2 import ExportRecordsRequest

KINDS = ("detections", "collections", "traps", "geojson", "dwca")

_COLLECTIONS_AT_ONCE = 5_000
_ROWS_AT_ONCE = 30_000
_DETECTION_COLUMNS = (
    *("id", "time", "day", "trap", "site", "zone", "taxon", "sex", "confidence", "f0_hz", "temperature_c"),
    *("model", "review", "simulated"),
)
_TRAP_COLUMNS = ("trap", "site", "zone", "latitude", "longitude", "first_day", "last_day", "blurred")


class Export:
    def __init__(self, database: Database, request: ExportRecordsRequest) -> None:
        if request.kind not in KINDS:
            raise BadInput(f"an export is of {', '.join(KINDS)}, not {request.kind[:20]!r}")
        if len(request.title) > 300 or not request.title.isprintable():
            raise BadInput("a title may have up to 300 printable characters")
        self._database, self._request = database, request
        question = database.call(Question.of, request.scope)
        database.call(samples.require_methods, question)
        if not request.scope.taxa:
            every = Target(question.target.taxonomy, [MOSQUITO, OTHER_INSECT, UNKNOWN], question.target.sex)
            question = replace(question, target=every)
        self._question = (
            database.call(samples.real_unless_none, question) if request.kind == "dwca" else question
        )

    def parts(self) -> Iterator[bytes]:
        parts: Iterator[bytes] = getattr(self, f"_{self._request.kind}")()
        return parts

    def _position(self, place: Any) -> tuple[float | None, float | None]:
        if place.latitude is None or self._request.exact_positions:
            return place.latitude, place.longitude
        return blurred(place.latitude), blurred(place.longitude)

    def _detections(self) -> Iterator[bytes]:
        yield csv_bytes([_DETECTION_COLUMNS])
        if self._question.wants(samples.SENSOR):
            for first, last in self._spans(20):
                yield self._database.call(_detections, replace(self._question, first=first, last=last))

    def _collections(self) -> Iterator[bytes]:
        yield csv_bytes([PLAIN_COLUMNS])
        for bags in self._bags():
            yield csv_bytes(
                (
                    *(
                        bag.reference,
                        bag.day,
                        bag.picked_up,
                        bag.site,
                        bag.trap,
                        bag.zone,
                        *self._position(bag),
                    ),
                    *(bag.method, bag.traps, bag.nights, *catch, bag.problem, bag.simulated),
                )
                for bag in bags
                for catch in self._caught(bag) or [("", "", 0, 1)]
            )

    def _traps(self) -> Iterator[bytes]:
        sites = {site.name for site in self._database.call(self._sites)}
        named = {name.strip().casefold() for name in self._request.scope.traps}
        rows = (
            (
                row.trap,
                row.site,
                row.zone,
                *self._position(row),
                row.first_day,
                row.last_day,
                not self._request.exact_positions,
            )
            for row in self._database.call(places.deployments, None, 0, 2**31)
            if row.site in sites and (not named or row.trap.casefold() in named)
        )
        yield csv_bytes([_TRAP_COLUMNS, *rows])

    def _geojson(self) -> Iterator[bytes]:
        def feature(geometry: Any, **properties: Any) -> dict[str, Any]:
            return {"type": "Feature", "geometry": geometry, "properties": properties}

        wanted = self._question.places["zones"]
        features = [
            feature(json.loads(zone.geometry_json), kind="zone", name=zone.name)
            for zone in self._database.call(places.zones)
            if zone.geometry_json and (not wanted or zone.id in wanted)
        ]
        standing: dict[str, list[Any]] = {}
        for trap in self._database.call(traps.page):
            if trap.deployed:
                standing.setdefault(trap.site, []).append(
                    {"name": trap.name, "health": trap.health, "simulated": trap.simulated}
                )
        for site in self._database.call(self._sites):
            point = (
                None
                if site.latitude is None
                else {"type": "Point", "coordinates": self._position(site)[::-1]}
            )
            about = {"name": site.name, "zone": site.zone, "traps": standing.get(site.name, [])}
            features.append(feature(point, kind="site", blurred=not self._request.exact_positions, **about))
        yield json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False).encode()

    def _dwca(self) -> Iterator[bytes]:
        def events() -> Iterator[list[Event]]:
            for bags in self._bags():
                yield [
                    Event(
                        f"collection:{bag.id}",
                        bag.day,
                        bag.method,
                        bag.traps * bag.nights,
                        bag,
                        False,
                        self._caught(bag),
                    )
                    for bag in bags
                    if not bag.problem
                ]
            for first, last in self._spans(4):
                yield self._database.call(_sensor_days, replace(self._question, first=first, last=last))

        title = (self._request.title or "Mosquito surveillance") + " (simulated)" * bool(
            self._question.simulated
        )
        return archive(
            events(), title, self._database.call(programme.today), exact=self._request.exact_positions
        )

    def _caught(self, bag: Any) -> list[Any]:
        return [catch for catch in bag.caught if self._question.target.has(*catch[:2])]

    def _sites(self, connection: Connection) -> list[Any]:
        zones, sites = (self._question.places[kind] for kind in ("zones", "sites"))
        return [
            site
            for site in places.sites(connection)
            if (not zones or site.zone_id in zones) and (not sites or site.id in sites)
        ]

    def _bags(self) -> Iterator[list[Any]]:
        query = f"""
            {collections.LISTING} WHERE c.id > %(after)s AND day BETWEEN %(first)s AND %(last)s AND {IN_PLACES}
                AND c.simulated = coalesce(%(simulated)s, c.simulated) ORDER BY c.id LIMIT {_COLLECTIONS_AT_ONCE}
        """.replace("coalesce(trap_id", "coalesce(c.trap_id")
        after = 0
        while True:
            with self._database.transaction() as connection:
                bags = connection.execute(query, self._question.arguments | {"after": after}).fetchall()
            if not bags:
                return
            after = bags[-1].id
            yield [bag for bag in bags if self._question.wants(bag.method)]

    def _spans(self, rows_per_trap_day: int) -> Iterator[tuple[date, date]]:
        """Runs of the days that have data, each of about one part's worth."""
        with self._database.transaction() as connection:
            (traps_in,) = connection.execute(
                f"SELECT count(*) AS traps FROM deployments JOIN sites s ON s.id = site_id WHERE {IN_PLACES}",
                self._question.places,
            )
            query = "SELECT DISTINCT day FROM packs WHERE day BETWEEN %(first)s AND %(last)s ORDER BY 1"
            days = [row.day for row in connection.execute(query, self._question.arguments)]
        step = max(1, _ROWS_AT_ONCE // (rows_per_trap_day * max(traps_in.traps, 1)))
        for start in range(0, len(days), step):
            yield days[start], days[start : start + step][-1]


def _detections(connection: Connection, question: Question) -> bytes:
    """The server writes the CSV. Users' text goes in ready made, so that `inert` stays the one rule."""
    spots = samples.deployed(connection, question, samples.SENSOR)
    counted = packs.series_in(connection, ["count"], question.first, question.last)
    names = sorted({series.taxon for series in counted if question.target.has_taxon(series.taxon)})
    models = connection.execute("SELECT id, name FROM models UNION ALL SELECT 0, 'sensor'").fetchall()
    arguments = {
        **{
            name: [inert(getattr(spot, name)) for spot in spots]
            for name in ("trap_id", "first", "last", "trap", "site", "zone", "simulated")
        },
        "taxa": names,
        "shown": [inert(question.target.taxonomy.accepted(name)) for name in names],
        "model_ids": [model.id for model in models],
        "models": [inert(model.name) for model in models],
        **spans.of_days(question.first, question.last, question.zone),
        "tz": question.zone.key,
        "sex": question.target.sex,
    }
    query = f"""
        COPY (
            SELECT lpad(to_hex((extract(epoch FROM flown_at) * 1000000)::bigint), 16, '0')
                    || lpad(to_hex(digest), 16, '0'),
                to_char(flown_at, 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), (flown_at AT TIME ZONE %(tz)s)::date, trap, site,
                nullif(zone, ''), shown, nullif(sex, ''), confidence, f0_hz, temperature_c, model,
                verdict, simulated::text
            FROM ({spans.DATED}) AS f
            JOIN unnest(
                %(trap_id)s::integer[], %(first)s::integer[], %(last)s::integer[], %(trap)s::text[], %(site)s::text[],
                %(zone)s::text[], %(simulated)s::boolean[]
            ) AS d (trap_id, first, last, trap, site, zone, simulated)
                ON d.trap_id = f.trap_id
                AND (flown_at AT TIME ZONE %(tz)s)::date - DATE '1970-01-01' BETWEEN first AND last
            JOIN unnest(%(taxa)s::text[], %(shown)s::text[]) AS n (name, shown) ON name = taxon
            JOIN unnest(%(model_ids)s::integer[], %(models)s::text[]) AS m (model_id, model) USING (model_id)
            WHERE rank <> 'none' AND %(sex)s IN ('', sex)
            ORDER BY flown_at, digest
        ) TO STDOUT (FORMAT csv)
    """
    with joining_in_bulk(connection), connection.cursor().copy(query, arguments) as copy:
        return b"".join(copy)


def _sensor_days(connection: Connection, question: Question) -> list[Event]:
    """Each day that has a value and awaits no answer."""
    events = []
    for method in filter(question.wants, (samples.SENSOR, samples.COUNTER)):
        if method == samples.COUNTER and not question.target.has(MOSQUITO, ""):
            continue
        spots: dict[int, list[Any]] = {}
        for spot in samples.deployed(connection, question, method):
            spots.setdefault(spot.trap_id, []).append(spot)
        arguments = question.arguments | {"method": method, "ids": list(spots)}
        where = "day BETWEEN %(first)s AND %(last)s AND trap_id = ANY(%(ids)s::integer[])"
        caught: dict[tuple[date, int], list[Any]] = {}
        for row in connection.execute(
            f"SELECT day, trap_id, taxon, sex, sum(count) AS flights FROM daily_counts WHERE {where}"
            " GROUP BY 1, 2, 3, 4 HAVING sum(count) > 0 ORDER BY 3, 4",
            arguments,
        ):
            if question.target.has(row.taxon, row.sex):
                name = question.target.taxonomy.lineage(row.taxon)[0]
                caught.setdefault((row.day, row.trap_id), []).append((name, row.sex, row.flights, 1))
        query = "SELECT day, trap_id, trap_nights, count AS counted FROM valued_days"
        where += " AND method = %(method)s AND NOT provisional"
        for row in connection.execute(f"{query} WHERE {where} ORDER BY 1, 2", arguments) if spots else ():
            for spot in spots[row.trap_id]:
                if spot.first <= day_number(row.day) <= spot.last:
                    sensed = caught.get((row.day, row.trap_id), [])
                    catches = sensed if method == samples.SENSOR else [(MOSQUITO, "", row.counted, 1)]
                    events.append(
                        Event(
                            f"{method}:{row.trap_id}:{row.day}",
                            row.day,
                            method,
                            row.trap_nights,
                            spot,
                            True,
                            catches,
                        )
                    )
    return events
