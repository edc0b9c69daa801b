"""The calls that a person should look at."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from itertools import islice
from typing import Any

from trapnet.core.errors import BadInput
from trapnet.core.store import detections, packs, spans, taxa, wings
from trapnet.core.store.database import Connection
from trapnet.core.store.filters import Selection, select
from trapnet.core.store.patterns import RECENT_DAYS
from trapnet.core.surveillance.periods import EARLIEST, LATEST
from trapnet.core.surveillance.taxonomy import Target
from trapnet.v1 import surveillance_pb2 as pb

DEFAULT_SIZE, MAX_SIZE = 100, 1_000
DOUBTFUL_BELOW = 0.7


def queue(connection: Connection, request: pb.ListReviewQueueRequest) -> pb.ListReviewQueueResponse:
    if request.reason not in ("", "watched", "doubtful", "sample"):
        raise BadInput(f"the reason is watched, doubtful or sample, not {request.reason[:20]!r}")
    packs.settle(connection)
    size = min(request.size or DEFAULT_SIZE, MAX_SIZE)
    chosen = select(connection, request.filter)
    taxonomy = taxa.taxonomy(connection)
    seen = {series.taxon for series in packs.series_in(connection, ["count"], EARLIEST, LATEST)}
    seen |= {row.taxon for row in connection.execute("SELECT DISTINCT taxon FROM wing_answers")}
    watched = list(filter(Target(taxonomy, taxonomy.watched()).has_taxon, seen)) if taxonomy.watched() else []
    # The rarest first, or an established species would bury a new arrival.
    query = "SELECT taxon, count(*) FROM packs WHERE kind = 'count' AND taxon = ANY(%s) GROUP BY 1"
    seen_on = dict(connection.execute(query, [watched]).fetchall())
    watched.sort(key=lambda taxon: (seen_on.get(taxon, 0), taxon))
    response = pb.ListReviewQueueResponse()
    for reason in [request.reason] if request.reason else ["watched", "doubtful"]:
        if room := size - len(response.flights):
            groups = [[taxon] for taxon in watched] if reason == "watched" else [watched]
            calls = (row for own in groups for row in _flights(connection, chosen, reason, own, room))
            rows = list(islice(calls, room))
            found = detections.as_messages(connection, rows)[0]
            response.flights.extend(pb.QueuedFlight(detection=each, reason=reason) for each in found)
        if reason != "sample" and (room := size - len(response.wings)):
            rows = wings.unreviewed(
                connection, watched, DOUBTFUL_BELOW if reason == "doubtful" else None, room
            )
            response.wings.extend(pb.QueuedWing(wing=wings.as_wing(row), reason=reason) for row in rows)
    return response


def _flights(
    connection: Connection, chosen: Selection, reason: str, watched: list[str], size: int
) -> Iterator[Any]:
    chosen.arguments["watched"] = watched
    since, until = (chosen.arguments.get(name) for name in ("since", "until"))
    rows = connection.execute(
        "SELECT DISTINCT day FROM packs WHERE kind = 'count' AND (%s OR taxon = ANY(%s)) AND day BETWEEN %s AND %s"
        " ORDER BY day DESC LIMIT %s",
        [
            *(reason != "watched", watched),
            *(since.date() if since else EARLIEST, until.date() if until else LATEST),
            None if since or reason == "watched" else RECENT_DAYS,
        ],
    )
    if not (days := [row.day for row in rows]):
        return
    if reason == "sample":
        yield from _sample(connection, _within(chosen, days[-1], days[0]), size)
        return
    condition = "taxon = ANY(%(watched)s)"
    if reason == "doubtful":
        doubtful = f"confidence < {DOUBTFUL_BELOW} OR rank IN ('mosquito', 'unknown')"
        condition = f"NOT {condition} AND rank <> 'none' AND ({doubtful})"
    # A day at a time, and only days that have such calls, so that a rare taxon costs no scan of the history.
    for day in days:
        own = _within(chosen, day, day)
        keys = connection.execute(
            f"SELECT flown_at, digest FROM answers WHERE counts AND {spans.DURING} AND {condition}"
            " ORDER BY flown_at DESC, digest DESC",
            own.arguments,
        ).fetchall()
        own.others.append("review_id IS NULL")
        for start in range(0, len(keys), step := max(size, DEFAULT_SIZE)):
            yield from reversed(detections.among(connection, own, keys[start : start + step]))


def _sample(connection: Connection, chosen: Selection, size: int) -> list[Any]:
    """A digest is a hash, so its order is random, and the same for everyone who asks.

    A flight that was reviewed for another reason stays in: leaving it out would bias the sample.
    """
    unsampled = "coalesce(review_id, 0) NOT IN (SELECT id FROM reviews WHERE sampled)"
    for share in (256, 16, 1):
        rows = connection.execute(
            f"SELECT * FROM detections WHERE {chosen.where} AND rank <> 'none' AND {unsampled}"
            f" AND digest <= {2**64 // share - 2**63 - 1} ORDER BY digest LIMIT {size:d}",
            chosen.arguments,
        ).fetchall()
        if len(rows) == size:
            break
    return rows


def _within(chosen: Selection, first: date, last: date) -> Selection:
    span = spans.of_days(first, last, chosen.zone)
    return replace(chosen, others=[*chosen.others, spans.DURING], arguments=chosen.arguments | span)
