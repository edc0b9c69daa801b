"""Hand-counted collections."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta
from hashlib import blake2b
from typing import Any

from trapnet.core.errors import BadInput, NotFound
from trapnet.core.runtime.keys import unknown_trap
from trapnet.core.store import places, programme, spans, taxa, traps
from trapnet.core.store.database import Connection
from trapnet.core.store.messages import as_message
from trapnet.core.store.samples import Question
from trapnet.core.surveillance.collections import DEFAULT_METHOD, Catch, Collection, Reading
from trapnet.core.surveillance.periods import EARLIEST, LATEST, read_day
from trapnet.core.surveillance.taxa import canonical_sex
from trapnet.v1 import collections_pb2 as pb
from trapnet.v1.surveillance_pb2 import Scope

MAX_CATCHES = 1_000
COMPARED_BAGS = 52

_USUAL_PICK_UP = time(9)
_FIELDS = (
    "reference",
    "site_id",
    "trap_id",
    "day",
    "picked_up",
    "method",
    "traps",
    "nights",
    "problem",
    "simulated",
)
_TYPES = ("text", "integer", "integer", "date", "time", "text", "integer", "float8", "boolean", "boolean")

#: Joins `sites s`, for IN_PLACES.
LISTING = """
    SELECT c.id, reference, day::text, left(picked_up::text, 5) AS picked_up, method, traps, nights, problem,
        c.simulated, entered_at, s.name AS site, s.latitude, s.longitude, coalesce(z.name, '') AS zone,
        t.name AS trap, k.name AS entered_by, (
            SELECT coalesce(json_agg(json_build_array(taxon, sex, count, fraction) ORDER BY taxon, sex, count), '[]')
            FROM catches WHERE collection_id = c.id
        ) AS caught
    FROM collections c JOIN sites s ON s.id = site_id JOIN keys k ON k.id = key_id
    LEFT JOIN zones z ON z.id = s.zone_id LEFT JOIN traps t ON t.id = c.trap_id
"""


def put(connection: Connection, reading: Reading, key_id: int) -> tuple[list[int], int, int]:
    """Store a reading's collections. Gives their ids, how many are new, and how many changed.

    A collection that names a trap that is unknown, or was nowhere, moves to the reading's problems.
    """
    places.take_turn(connection)
    trap_ids = _settle_traps(connection, reading)
    _name_sites(connection, reading.collections)
    # The first row that gives a site's position or zone stands.
    ordered = sorted(reading.collections, key=lambda each: each.latitude is None)[::-1]
    sites = {each.site: places.Site(each.site, each.latitude, each.longitude, each.zone) for each in ordered}
    site_ids = places.put_sites(connection, sites.values(), replace=False)
    methods = {
        row.method.casefold(): row.method
        for row in connection.execute("SELECT DISTINCT method FROM collections")
    }
    accepted = taxa.taxonomy(connection).accepted
    names = {
        name: accepted(name)
        for name in {catch.taxon for each in reading.collections for catch in each.catches}
    }

    wanted: dict[str, tuple[str, tuple[Any, ...], list[Catch]]] = {}
    for each in reading.collections:
        each.method = methods.setdefault(each.method.casefold(), each.method)
        site_id, trap_id = site_ids[each.site.strip().casefold()], trap_ids.get(each.trap.casefold())
        fields = (each.reference, site_id, trap_id, each.day, each.picked_up, each.method, each.traps)
        values = (*fields, float(each.nights), each.problem, each.simulated)
        catches = sorted(
            Catch(names[taxon], sex, float(count), float(share)) for taxon, sex, count, share in each.catches
        )
        place = f"trap {trap_id}" if trap_id else site_id
        identity = each.identity or f"{place}/{each.day}/{each.method.casefold()}/{each.reference}"
        if identity in wanted:
            catches = sorted([*catches, *wanted[identity][2]])
        content = repr((values, list(map(tuple, catches))))
        wanted[identity] = (blake2b(content.encode(), digest_size=12).hexdigest(), values, catches)

    query = "SELECT identity, id, content_hash FROM collections WHERE identity IN (SELECT unnest(%b::text[]))"
    stored = {row.identity: row for row in connection.execute(query, [list(wanted)], binary=True)}
    changed = [row for identity, row in stored.items() if row.content_hash != wanted[identity][0]]
    ids = {identity: row.id for identity, row in stored.items()}
    new = [identity for identity in wanted if identity not in stored]
    query = "SELECT nextval(pg_get_serial_sequence('collections', 'id')) AS id FROM generate_series(1, %s)"
    ids |= zip(new, (row.id for row in connection.execute(query, [len(new)])), strict=True)
    connection.execute("DELETE FROM collections WHERE id = ANY(%s)", [[row.id for row in changed]])
    written = [*new, *(row.identity for row in changed)]
    columns = ", ".join(("id", "identity", "content_hash", "key_id", *_FIELDS))
    with connection.cursor().copy(f"COPY collections ({columns}) FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["bigint", "text", "text", "integer", *_TYPES])
        for identity in written:
            copy.write_row((ids[identity], identity, wanted[identity][0], key_id, *wanted[identity][1]))
    with connection.cursor().copy("COPY catches FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["bigint", "text", "text", "float8", "float8"])
        for identity in written:
            for catch in wanted[identity][2]:
                copy.write_row((ids[identity], *catch))
    if len(written) > 1_000:
        connection.execute("ANALYZE collections, catches, sites")
    return [ids[identity] for identity in wanted], len(new), len(changed)


def load(
    connection: Connection, reading: Reading, options: pb.ImportCollectionsRequest, key_id: int
) -> pb.ImportCollectionsResponse:
    ids, added, changed = put(connection, reading, key_id)
    problems = sorted(reading.problems.items())
    response = pb.ImportCollectionsResponse(
        format=reading.format,
        rows=reading.rows,
        added=added,
        changed=changed,
        unchanged=len(ids) - added - changed,
        problem_count=len(problems),
        problems=[pb.RowProblem(line=line, problem=problem) for line, problem in problems[:10_000]],
        notes=reading.notes,
        preview=map(
            as_collection, connection.execute(f"{LISTING} WHERE c.id = ANY(%s) ORDER BY c.id", [ids[:20]])
        ),
        stored=not (options.dry_run or (options.strict and problems)),
    )
    if not response.stored:
        connection.rollback()
    return response


def create(connection: Connection, given: pb.Collection, key_id: int) -> pb.Collection:
    if len(given.catches) > MAX_CATCHES:
        raise BadInput(f"a collection may have at most {MAX_CATCHES:,} catches")
    try:
        picked_up = time.fromisoformat(given.picked_up).replace(tzinfo=None) if given.picked_up else None
    except ValueError:
        raise BadInput(f"{given.picked_up[:40]!r} is not a time of day such as 08:30") from None
    collection = Collection(
        site=given.site.strip(),
        day=read_day(given.day, "the pick-up date"),
        method=given.method.strip() or DEFAULT_METHOD,
        reference=given.reference.strip(),
        trap=given.trap.strip(),
        picked_up=picked_up,
        traps=given.traps or 1,
        nights=given.nights or 1,
        problem=given.problem,
        simulated=given.simulated,
        catches=[
            Catch(each.taxon.strip(), canonical_sex(each.sex), each.count, each.fraction or 1)
            for each in given.catches
        ],
        lines=[1],
    )
    collection.check(programme.today(connection))
    ids, _, _ = put(connection, reading := Reading("plain", 1, [collection]), key_id)
    if reading.problems:
        raise BadInput(reading.problems[1])
    return as_collection(connection.execute(f"{LISTING} WHERE c.id = %s", ids).fetchone())


def page(connection: Connection, request: pb.ListCollectionsRequest, before_id: int, size: int) -> list[Any]:
    arguments = {
        "trap": traps.ids_of(connection, [request.trap])[0] if request.trap else None,
        "site": places.ids_of(connection, "site", [request.site])[0] if request.site else None,
        "first": read_day(request.since, "since") if request.since else EARLIEST,
        "last": read_day(request.until, "until") if request.until else LATEST,
        "before": before_id,
    }
    return connection.execute(
        f"""
        {LISTING} WHERE c.id IN (
            SELECT id FROM collections
            WHERE (%(trap)s::integer IS NULL OR trap_id = %(trap)s) AND site_id = coalesce(%(site)s, site_id)
                AND day BETWEEN %(first)s AND %(last)s
                AND (%(before)s = 0 OR (day, id) < (SELECT day, id FROM collections WHERE id = %(before)s))
            ORDER BY day DESC, id DESC LIMIT {size:d}
        ) ORDER BY c.day DESC, c.id DESC
        """,
        arguments,
    ).fetchall()


def delete(connection: Connection, collection_id: int) -> None:
    if not connection.execute("DELETE FROM collections WHERE id = %s", [collection_id]).rowcount:
        raise NotFound(f"there is no collection {collection_id}; `trapnet collections list` shows them")


def as_collection(row: Any) -> pb.Collection:
    collection = as_message(pb.Collection, row)
    for taxon, sex, count, fraction in row.caught:
        collection.catches.add(taxon=taxon, sex=sex, count=count, fraction=fraction)
    return collection


def against_sensor(
    connection: Connection, request: pb.GetBagComparisonRequest
) -> pb.GetBagComparisonResponse:
    question = Question.of(connection, Scope(traps=[request.trap], taxa=request.taxa, sex=request.sex))
    target = question.target
    bags = [
        row
        for row in page(connection, pb.ListCollectionsRequest(trap=request.trap), 0, COMPARED_BAGS)
        if not row.problem
    ]
    response = pb.GetBagComparisonResponse()
    sensed = bagged = 0.0
    for bag in reversed(bags):
        ended = datetime.fromisoformat(f"{bag.day}T{bag.picked_up or _USUAL_PICK_UP}").replace(
            tzinfo=question.zone
        )
        began = ended - timedelta(bag.nights)
        arguments = {
            "trap": question.places["traps"],
            "began": began,
            "ended": ended,
            "first": began.date(),
            "last": ended.date(),
        }
        (life,) = connection.execute(
            "SELECT coalesce(sum(seconds_in(span * tstzrange(%(began)s, %(ended)s))), 0) AS covered_s,"
            " bool_or(flights > answered) AS awaiting FROM trap_days, unnest(covered) AS span"
            " WHERE trap_id = ANY(%(trap)s) AND day BETWEEN %(first)s AND %(last)s",
            arguments,
        )
        count = sum(count / fraction for taxon, sex, count, fraction in bag.caught if target.has(taxon, sex))
        coverage = life.covered_s / max(ended.timestamp() - began.timestamp(), 1)
        row = response.bags.add(day=bag.day, nights=bag.nights, bag_count=count, coverage=coverage)
        if coverage >= question.programme.min_coverage and not life.awaiting:
            kinds = connection.execute(
                f"SELECT taxon, sex, count(*) AS flights FROM ({spans.DATED}) AS d"
                " WHERE trap_id = ANY(%(trap)s) AND rank <> 'none' GROUP BY 1, 2",
                arguments,
            )
            row.sensor_count = sum(kind.flights for kind in kinds if target.has(kind.taxon, kind.sex))
            sensed, bagged = sensed + row.sensor_count / coverage, bagged + count
    if bagged:
        response.sensor_per_bag = sensed / bagged
    return response


def _settle_traps(connection: Connection, reading: Reading) -> dict[str, int]:
    """Give each sensor trap's bag its site. A trap that is not registered is only a label, or the site's name."""
    known = places.known(connection, "trap", {each.trap for each in reading.collections if each.trap})
    stands: dict[int, list[Any]] = {}
    for row in connection.execute(
        "SELECT trap_id, simulated, s.name AS site, greatest(first_day, %s) AS first, least(last_day, %s) AS last"
        " FROM deployments JOIN sites s ON s.id = site_id JOIN traps t ON t.id = trap_id WHERE trap_id = ANY(%s)",
        [EARLIEST, LATEST, list(known.values())],
    ):
        stands.setdefault(row.trap_id, []).append(row)
    kept = []
    for each in reading.collections:
        if trap_id := known.get(each.trap.casefold()):
            own = stands.get(trap_id, [])
            each.site = each.site or next((row.site for row in own if row.first <= each.day <= row.last), "")
            each.simulated = each.simulated or any(row.simulated for row in own)
            if not each.site:
                reading.refuse(each, f"the trap {each.trap!r} was not deployed on {each.day}; name the site")
                continue
        elif (
            each.trap
            and (reading.rows == 1 or len(each.trap) > 100 or not each.trap.isprintable())
            and not each.site
        ):
            reading.refuse(each, str(unknown_trap(each.trap)))
            continue
        elif each.trap and each.site:
            each.reference = f"{each.trap} {each.reference}".strip()
        elif each.trap:
            each.site = each.trap
        kept.append(each)
    reading.collections = kept
    return known


def _name_sites(connection: Connection, collections: Sequence[Collection]) -> None:
    """A bare position is the site that is there, or a new one. Its name must not give the position away."""
    if unnamed := [each for each in collections if not each.site]:
        sites = places.sites(connection)
        names = {
            (site.latitude, site.longitude): site.name for site in sorted(sites, key=lambda site: -site.id)
        }
        taken = {site.folded_name for site in sites} | {each.site.casefold() for each in collections}
        free = (
            name
            for number in range(1, len(taken) + len(unnamed) + 1)
            if (name := f"site-{number}") not in taken
        )
        for each in unnamed:
            if (position := (each.latitude, each.longitude)) not in names:
                names[position] = next(free)
            each.site = names[position]
