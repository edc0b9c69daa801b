"""Reads counts and effort as sampling units, in one shape for sensors, counters and collections."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from trapnet.core.errors import BadInput, NotFound
from trapnet.core.store import packs, places, programme, taxa, traps
from trapnet.core.store.database import Connection
from trapnet.core.store.filters import MAX_FILTER_VALUES
from trapnet.core.store.packs import Series
from trapnet.core.surveillance.estimates import Numbers
from trapnet.core.surveillance.periods import EARLIEST, LATEST, Days, Periods, day_number, day_of, read_day
from trapnet.core.surveillance.taxa import MOSQUITO, canonical_sex
from trapnet.core.surveillance.taxonomy import Target
from trapnet.v1.surveillance_pb2 import Scope

SENSOR, COUNTER = "sensor", "counter"
PLACES = ("zone", "site", "trap")
MAX_TRAP_DAYS = 50_000_000

#: Holds for a table with `trap_id`, joined to `sites s`.
IN_PLACES = """
    coalesce(s.zone_id = ANY(%(zones)s), %(zones)s::integer[] IS NULL) AND coalesce(s.id = ANY(%(sites)s), true)
    AND coalesce(trap_id = ANY(%(traps)s), %(traps)s::integer[] IS NULL)
"""


@dataclass(frozen=True)
class Question:
    """A `Scope`, checked, with its names resolved."""

    target: Target
    methods: tuple[str, ...]
    #: The arguments of IN_PLACES.
    places: dict[str, list[int] | None]
    first: date
    last: date
    simulated: bool | None
    programme: Any

    @classmethod
    def of(cls, connection: Connection, scope: Scope) -> Self:
        """Settles the packs, so it comes first in its transaction."""
        if (
            sum(map(len, (scope.taxa, scope.methods, scope.zones, scope.sites, scope.traps)))
            > MAX_FILTER_VALUES
        ):
            raise BadInput(f"a question may name at most {MAX_FILTER_VALUES:,} things")
        packs.settle(connection)
        first = read_day(scope.since, "since") if scope.since else EARLIEST
        last = read_day(scope.until, "until") if scope.until else LATEST
        if first > last:
            raise BadInput(f"since ({first}) is after until ({last})")
        return cls(
            Target(taxa.taxonomy(connection), scope.taxa, canonical_sex(scope.sex)),
            tuple(sorted({method.strip().casefold() for method in scope.methods} - {""})),
            {
                "zones": places.ids_of(connection, "zone", scope.zones) if scope.zones else None,
                "sites": places.ids_of(connection, "site", scope.sites) if scope.sites else None,
                "traps": traps.ids_of(connection, scope.traps) if scope.traps else None,
            },
            first,
            last,
            scope.simulated if scope.HasField("simulated") else None,
            programme.settings(connection),
        )

    @property
    def arguments(self) -> dict[str, Any]:
        return self.places | {"first": self.first, "last": self.last, "simulated": self.simulated}

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.programme.time_zone)

    def wants(self, method: str) -> bool:
        return not self.methods or method.casefold() in self.methods


@dataclass
class Units:
    """One entry for each sampling unit."""

    #: The first day of the unit's period.
    start: Days
    #: Its index in `places`, each of which has `zone`, `site`, `trap`, `method` and `simulated`.
    place: NDArray[np.intp]
    places: list[Any]
    #: `nights`, `uncovered`, `provisional`, `scaled`, and each tally that was asked for. Absent means zero.
    columns: dict[Any, Numbers] = field(default_factory=dict)

    def __getitem__(self, name: Any) -> Numbers:
        return self.columns[name] if name in self.columns else np.zeros(len(self.start))


#: The tallies to which a series of counts adds. A collection's catches are of kind `catch`.
Tallies = Callable[[Series], Sequence[Any]]


def methods(connection: Connection) -> list[Any]:
    return connection.execute(
        """
        SELECT name, simulated, first_day::text, last_day::text FROM (
            SELECT method AS name, simulated, min(day) AS first_day, max(day) AS last_day FROM collections GROUP BY 1, 2
            UNION ALL
            SELECT name, simulated, first_day, last_day FROM (
                SELECT CASE kind WHEN 'effort' THEN 'sensor' ELSE 'counter' END, min(day), max(day)
                FROM packs WHERE kind IN ('effort', 'counter_effort') GROUP BY 1
            ) AS packed (name, first_day, last_day) JOIN (
                SELECT 'sensor', simulated FROM traps t
                WHERE id NOT IN (SELECT id FROM counter_only_traps)
                    AND (EXISTS (SELECT FROM heartbeats WHERE trap_id = t.id LIMIT 1 OFFSET 0)
                        OR EXISTS (SELECT FROM flights WHERE trap_id = t.id LIMIT 1 OFFSET 0))
                UNION SELECT 'counter', simulated FROM traps JOIN counters ON id = trap_id
            ) AS heard (name, simulated) USING (name)
        ) AS m ORDER BY simulated, name <> 'sensor', name
        """
    ).fetchall()


def real_unless_none(connection: Connection, question: Question) -> Question:
    """For answers that have no room to keep real and simulated data apart."""
    if question.simulated is not None:
        return question
    (row,) = connection.execute(
        f"""
        SELECT coalesce(bool_and(simulated), false) AS simulated FROM (
            SELECT simulated, trap_id, site_id FROM deployments JOIN traps t ON t.id = trap_id
            UNION SELECT simulated, trap_id, site_id FROM collections
        ) AS sources JOIN sites s ON s.id = site_id WHERE {IN_PLACES}
        """,
        question.places,
    )
    return replace(question, simulated=row.simulated)


def require_methods(connection: Connection, question: Question) -> None:
    if asked := set(question.methods) - {SENSOR, COUNTER}:
        known = sorted(row.method for row in connection.execute("SELECT DISTINCT method FROM collections"))
        if missing := asked - {method.casefold() for method in known}:
            offered = ", ".join([SENSOR, COUNTER, *known[:50]])
            raise NotFound(f"there is no method named {min(missing)[:100]!r}; there are {offered}")


def units(
    connection: Connection, question: Question, periods: Periods, tallies: Tallies, *, daily: bool = False
) -> Iterator[Units]:
    """Those of each source that has any. A sensor's unit is its trap over a period, or each day if `daily`."""
    found = [_collected(connection, question, periods, tallies)]
    if question.wants(SENSOR):
        found.append(_sensed(connection, question, SENSOR, periods, tallies, daily))
    # A counter tells neither taxon nor sex.
    if question.wants(COUNTER) and question.target.has(MOSQUITO, ""):
        found.append(_sensed(connection, question, COUNTER, periods, tallies, daily))
    return (each for each in found if each is not None)


def deployed(connection: Connection, question: Question, method: str) -> list[Any]:
    """The deployments that the question takes in, with their days as numbers."""
    kind = "NOT IN (SELECT id FROM counter_only_traps)" if method == SENSOR else "IN (SELECT * FROM counters)"
    return connection.execute(
        f"""
        SELECT trap_id, t.name AS trap, s.name AS site, coalesce(z.name, '') AS zone, simulated,
            %(method)s::text AS method, s.latitude, s.longitude,
            greatest(first_day, %(first)s) - DATE '1970-01-01' AS first,
            least(last_day, %(last)s) - DATE '1970-01-01' AS last
        FROM deployments d JOIN traps t ON t.id = trap_id JOIN sites s ON s.id = site_id
        LEFT JOIN zones z ON z.id = s.zone_id
        WHERE {IN_PLACES} AND first_day <= %(last)s AND last_day >= %(first)s
            AND simulated = coalesce(%(simulated)s, simulated) AND trap_id {kind}
        ORDER BY trap_id, first_day
        """,
        question.arguments | {"method": method},
    ).fetchall()


class Grid:
    """Packs laid out with a row for each day and a column for each deployment."""

    def __init__(
        self,
        connection: Connection,
        question: Question,
        wanted: Sequence[Series],
        spots: list[Any],
        depth: int = 1,
    ) -> None:
        self.packs = packs.read(connection, wanted, question.first, question.last)
        self.days = np.unique(np.concatenate([[], *(days for days, _ in self.packs.values())])).astype(
            np.int64
        )
        if len(self.days) * len(spots) * depth > MAX_TRAP_DAYS:
            raise BadInput(
                f"that is over {MAX_TRAP_DAYS // depth:,} trap-days; ask for a shorter span or a zone"
            )
        trap, first, last = np.array([(spot.trap_id, spot.first, spot.last) for spot in spots], np.int32).T
        self._columns = (trap[:, None] * depth + np.arange(depth)).ravel()
        days = self.days.astype(np.int32)[:, None]
        self.in_place = ((days >= first) & (days <= last)).repeat(depth, axis=1)

    def total(self, wanted: Sequence[Series]) -> NDArray[np.float32]:
        columns = self._columns
        total = np.zeros(self.in_place.shape, np.float32)
        for series in wanted:
            days, blocks = self.packs.get(series, (self.days[:0], []))
            rows = np.split(np.searchsorted(self.days, days), np.cumsum([len(block) for block in blocks]))
            for own, block in zip(rows, blocks, strict=False):
                # A pack is only as wide as the traps that existed then, and columns are in order of id.
                known = columns[columns < block.shape[1]]
                total[own, : len(known)] += block.take(known, axis=1)
        return total


def _sensed(
    connection: Connection, question: Question, method: str, periods: Periods, tallies: Tallies, daily: bool
) -> Units | None:
    if not (spots := deployed(connection, question, method)):
        return None
    awaiting = Series("awaiting")
    if method == SENSOR:
        effort = Series("effort")
        kinds = ("count", "reviewed", "overridden")
        adds = {
            each: tallies(each) for each in packs.series_in(connection, kinds, question.first, question.last)
        }
    else:
        effort = Series("counter_effort")
        adds = {Series("counter"): tallies(Series("counter", 0, MOSQUITO))}
    feeds: dict[Any, list[Series]] = {}
    for series, names in adds.items():
        for name in names:
            feeds.setdefault(name, []).append(series)
    wanted = [effort, *[awaiting] * (method == SENSOR), *(series for series, names in adds.items() if names)]
    grid = Grid(connection, question, wanted, spots)
    if not len(grid.days):
        return None

    covered_s = grid.total([effort])
    least_s = _lengths_s(grid.days, question.zone) * question.programme.min_coverage
    valued = (covered_s >= least_s.astype(np.float32)[:, None]) & grid.in_place
    starts = periods.start(grid.days)
    # One trap has no others to differ from, so its days are the units.
    edges = np.arange(len(starts)) if daily or len(spots) == 1 else np.unique(starts, return_index=True)[1]
    spans = list(zip(edges.tolist(), [*edges[1:].tolist(), len(starts)], strict=True))

    def by_unit(values: NDArray[np.float32], mask: NDArray[np.bool_]) -> Numbers:
        masked = values * mask
        if len(edges) < len(starts):
            # Several times faster than add.reduceat along this axis.
            exact = np.float32 if len(starts) < 32 * len(edges) else np.float64
            masked = np.array([np.add.reduce(masked[start:stop], 0, exact) for start, stop in spans])
        return masked.ravel().astype(float)

    columns: dict[Any, Numbers] = {}
    if not (short := grid.in_place & ~valued).any():
        short = short[:0]
    elif (glimpsed := short & (covered_s > 0)).any():
        columns["glimpsed"] = by_unit(covered_s, glimpsed)
    if awaiting in grid.packs:
        share = grid.total([awaiting])
        columns["provisional"] = by_unit(share, grid.in_place)
        covered_s *= 1 - share
    columns["nights"] = by_unit(covered_s, valued) / 86_400
    summed: dict[tuple[Series, ...], Numbers] = {}
    for name, sources in sorted(feeds.items(), key=lambda feed: feed[0] != "count"):
        if (key := tuple(sources)) not in summed:
            counts = grid.total(sources)
            summed[key] = by_unit(counts, valued)
            if name == "count" and len(short) and counts[short].any():
                columns["uncovered"] = by_unit(counts, short)
        columns[name] = summed[key]
    return Units(starts[edges].repeat(len(spots)), np.tile(np.arange(len(spots)), len(edges)), spots, columns)


def _lengths_s(days: Days, zone: ZoneInfo) -> Numbers:
    edges = np.union1d(days, days + 1)
    epoch = date(1970, 1, 1).toordinal()
    midnights = np.array(
        [datetime.combine(date.fromordinal(epoch + day), time(), zone).timestamp() for day in edges.tolist()]
    )
    lengths: Numbers = np.diff(midnights)[np.searchsorted(edges, days)]
    return lengths


def _collected(
    connection: Connection, question: Question, periods: Periods, tallies: Tallies
) -> Units | None:
    if question.methods and not set(question.methods) - {SENSOR, COUNTER}:
        return None
    kinds = [(taxon, sex) for taxon in taxa.counted_by_hand(connection) for sex in ("", "female", "male")]
    adds = {kind: names for kind in kinds if (names := tallies(Series("catch", 0, *kind)))}
    chosen = f"""
        SELECT c.*, s.name AS site, s.zone_id FROM collections c JOIN sites s ON s.id = site_id
        WHERE NOT problem AND day BETWEEN %(first)s AND %(last)s AND {IN_PLACES}
            AND simulated = coalesce(%(simulated)s, simulated)
    """
    # One statement, so that an import cannot come between the effort and the counts.
    rows = connection.execute(
        f"""
        WITH chosen AS ({chosen})
        SELECT site, coalesce(z.name, '') AS zone, coalesce(t.name, '') AS trap, method, c.simulated, 0 AS kind, data
        FROM (
            SELECT site, zone_id, trap_id, method, simulated,
                string_agg(int8send(id) || float8send(traps * nights) || float8send(day - DATE '1970-01-01'), '')
                    AS data
            FROM chosen GROUP BY 1, 2, 3, 4, 5
        ) AS c LEFT JOIN zones z ON z.id = zone_id LEFT JOIN traps t ON t.id = trap_id
        UNION ALL
        SELECT '', '', '', '', false, kind::integer,
            string_agg(int8send(collection_id) || float8send(count / fraction) || float8send(fraction), '')
        FROM catches JOIN unnest(%(taxa)s::text[], %(sexes)s::text[]) WITH ORDINALITY AS k (taxon, sex, kind)
            USING (taxon, sex)
        WHERE count > 0 AND collection_id IN (SELECT id FROM chosen) GROUP BY kind
        """,
        question.arguments | {"taxa": [taxon for taxon, _ in adds], "sexes": [sex for _, sex in adds]},
        binary=True,
    ).fetchall()
    if not (spots := [row for row in rows if not row.kind and question.wants(row.method)]):
        return None
    parts = [np.frombuffer(spot.data, [("id", ">i8"), ("nights", ">f8"), ("day", ">f8")]) for spot in spots]
    order = np.argsort((bags := np.concatenate(parts))["id"])
    place, bags = np.arange(len(spots)).repeat([len(part) for part in parts])[order], bags[order]
    ids = bags["id"].astype(np.int64)
    columns: dict[Any, Numbers] = {"nights": bags["nights"].astype(float), "scaled": np.zeros(len(ids))}
    names_of = list(adds.values())
    for row in (row for row in rows if row.kind):
        caught = np.frombuffer(row.data, [("id", ">i8"), ("count", ">f8"), ("fraction", ">f8")])
        at = np.searchsorted(ids, caught["id"]).clip(max=len(ids) - 1)
        kept = ids[at] == caught["id"]
        at, caught = at[kept], caught[kept]
        columns["scaled"][at[caught["fraction"] < 1]] = 1
        for name in names_of[row.kind - 1]:
            if name not in columns:
                columns[name] = np.zeros(len(ids))
            np.add.at(columns[name], at, caught["count"].astype(float))
    return Units(periods.start(bags["day"].astype(np.int64)), place, spots, columns)


def recent(connection: Connection, question: Question, days: int) -> Question:
    """The question, narrowed to the last days with flights if it has no start."""
    if question.first > EARLIEST:
        return question
    (row,) = connection.execute(
        "SELECT max(day) AS day FROM packs WHERE kind = 'count' AND day <= %s", [question.last]
    )
    last = row.day or min(question.last, programme.today(connection))
    return replace(question, first=day_of(day_number(last) - days + 1), last=last)
