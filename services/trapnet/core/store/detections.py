"""Reads detections: by page, one in full, and as they arrive."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from trapnet.core.errors import BadInput, NotFound
from trapnet.core.runtime.flights import MICROSECOND, flight_id, flight_key, to_us
from trapnet.core.store import rollups
from trapnet.core.store.database import Connection
from trapnet.core.store.effort import local_day
from trapnet.core.store.filters import Selection
from trapnet.core.store.messages import DEFAULT_PAGE_SIZE, as_message
from trapnet.core.store.models import SENSOR_NAME
from trapnet.core.store.plans import walking_an_index
from trapnet.core.store.spans import DURING
from trapnet.core.wingbeat.audio import Recording
from trapnet.core.wingbeat.features import MEASURES
from trapnet.core.wingbeat.quality import describe
from trapnet.core.wingbeat.waveforms import SAMPLE_TYPES
from trapnet.v1.detections_pb2 import Answer, Detection, Review

ARRIVALS_KEPT_S = 86_400

_REVIEWS = "SELECT r.*, k.name AS reviewer FROM reviews r JOIN keys k ON k.id = r.key_id"
_ONE_FLIGHT = "flown_at = %s AND digest = %s"


def page(
    connection: Connection, chosen: Selection, after: str, size: int, *, newest_first: bool
) -> list[Any]:
    """`after` is the id of the last detection of the page before."""
    beyond, order = ("<", "DESC") if newest_first else (">", "ASC")
    arguments = chosen.arguments | {"size": size}
    resume = "true"
    if after:
        arguments["time"], arguments["tie"] = flight_key(after)
        resume = f"flown_at {beyond}= %(time)s AND (flown_at, digest) {beyond} (%(time)s, %(tie)s)"
    if chosen.sought:
        narrowed = replace(chosen, others=[*chosen.others, resume], arguments=arguments)
        return list(islice(_of_taxa(connection, narrowed, size, newest_first=newest_first), size))
    query = f"SELECT * FROM detections WHERE {chosen.where} AND {resume} ORDER BY flown_at {order}, digest {order}"
    with walking_an_index(connection):
        return connection.execute(f"{query} LIMIT %(size)s", arguments, binary=True).fetchall()


def _of_taxa(connection: Connection, chosen: Selection, size: int, *, newest_first: bool) -> Iterator[Any]:
    """Looks only in the days that may have the taxa, so that a rare one costs no walk through the whole history."""
    span = chosen.span
    if resumed := chosen.arguments.get("time"):
        span |= {"ended": resumed + MICROSECOND} if newest_first else {"began": resumed}
    order, arguments = "DESC" if newest_first else "ASC", chosen.arguments | span | {"zone": chosen.zone.key}
    rows = connection.execute(
        f"""
        SELECT day FROM (
            SELECT day FROM packs WHERE kind = 'count' AND {chosen.sought}
            UNION SELECT day FROM stale_days
            UNION SELECT {local_day("flown_at")} FROM flights WHERE doubtful_time IS NOT NULL
        ) AS days WHERE day BETWEEN {local_day("%(began)s")} AND {local_day("%(ended)s")}
        ORDER BY day {order}
        """,
        arguments,
    )
    days, step, at_once = [row.day for row in rows], 1, max(size, DEFAULT_PAGE_SIZE)
    calls = " UNION ".join(
        f"SELECT flown_at, digest FROM {table} AND {chosen.sought} AND {DURING}"
        # Where midnight comes twice, a day begins an hour before its span.
        f" AND flown_at >= lower(span) - INTERVAL '1 hour' AND flown_at < upper(span) AND {local_day('flown_at')} = day"
        for table in ("answers WHERE counts", "reviews WHERE in_force")
    )
    while days:
        keys = connection.execute(
            f"""
            SELECT flown_at, digest FROM unnest(%(days)s::date[]) AS day, day_span(day, %(zone)s) AS span,
            LATERAL ({calls}) AS calls ORDER BY flown_at {order}, digest {order}
            """,
            arguments | {"days": days[:step]},
            binary=True,
        ).fetchall()
        for start in range(0, len(keys), at_once):
            yield from among(connection, chosen, keys[start : start + at_once])[:: -1 if newest_first else 1]
        days, step = days[step:], 2 * step if len(keys) < at_once else step


def among(connection: Connection, chosen: Selection, keys: Sequence[rollups.Key]) -> list[Any]:
    query = f"SELECT * FROM detections WHERE {chosen.where} AND {rollups.CHOSEN} ORDER BY flown_at, digest"
    return (
        connection.execute(query, chosen.arguments | rollups.chosen_keys(keys), binary=True).fetchall()
        if keys
        else []
    )


def one(connection: Connection, detection_id: str) -> Any:
    row = connection.execute(
        f"SELECT * FROM detections WHERE {_ONE_FLIGHT}", flight_key(detection_id)
    ).fetchone()
    if row is None:
        raise NotFound(f"there is no detection {detection_id}; a flight just sent may still await its answer")
    return row


def answers_of(connection: Connection, detection: Any) -> list[Answer]:
    rows = connection.execute(
        "SELECT *, taxon AS machine_taxon, rank AS machine_rank, sex AS machine_sex"
        f" FROM answers WHERE {_ONE_FLIGHT} ORDER BY model_id",
        [detection.flown_at, detection.digest],
    ).fetchall()
    models = _models(connection, rows)
    return [Answer(**_answer_fields(row, models)) for row in rows]


def reviews_of(connection: Connection, detection: Any) -> list[Review]:
    rows = connection.execute(
        f"{_REVIEWS} WHERE {_ONE_FLIGHT} ORDER BY r.id", [detection.flown_at, detection.digest]
    )
    return [as_message(Review, row) for row in rows]


def recording_of(connection: Connection, detection: Any) -> Recording | None:
    query = f"SELECT * FROM waveforms WHERE {_ONE_FLIGHT}"
    row = connection.execute(query, [detection.flown_at, detection.digest], binary=True).fetchone()
    return row and Recording(np.frombuffer(row.samples, SAMPLE_TYPES[row.sample_bytes]), row.sample_rate_hz)


def arrivals_since(connection: Connection, token: str) -> tuple[list[rollups.Key], str]:
    """The detections committed since `token` was given, and the next token. An empty token means now.

    A token holds a snapshot, because transactions do not commit in the order of their ids or times.
    """
    (now,) = connection.execute("SELECT pg_current_snapshot()::text AS snapshot")
    following = f"{int(time.time())}/{now.snapshot}"
    if not token:
        return [], following
    if not (parts := re.fullmatch(r"(\d{1,12})/(\d+:\d+:[\d,]*)", token)):
        raise BadInput("the resume token is not one that this call gave")
    if time.time() - int(parts[1]) > ARRIVALS_KEPT_S:
        raise BadInput("the resume token is over a day old; list the detections instead")
    rows = connection.execute(
        """
        SELECT unnest(flown_at) AS flown_at, unnest(digest) AS digest FROM arrivals
        WHERE transaction_id >= pg_snapshot_xmin(%(then)s::pg_snapshot)
            AND NOT pg_visible_in_snapshot(transaction_id, %(then)s::pg_snapshot)
            AND pg_visible_in_snapshot(transaction_id, %(now)s::pg_snapshot)
        """,
        {"then": parts[2], "now": now.snapshot},
        binary=True,
    )
    return rows.fetchall(), following


def id_of(row: Any) -> str:
    return flight_id(to_us(row.flown_at), row.digest)


def as_messages(connection: Connection, rows: Sequence[Any]) -> tuple[list[Detection], dict[str, str]]:
    """The detections, and the caveats of their models by name."""
    models = _models(connection, rows)
    traps = _by_id(
        connection, "SELECT id, name, simulated FROM traps WHERE id", (row.trap_id for row in rows)
    )
    reviews = _by_id(connection, f"{_REVIEWS} WHERE r.id", (row.review_id for row in rows))
    detections = []
    for row in rows:
        trap = traps[row.trap_id]
        detection = Detection(
            id=id_of(row),
            trap=trap.name,
            doubtful_time=row.doubtful_time,
            taxon=row.taxon,
            rank=row.rank,
            sex=row.sex,
            answer=_answer_fields(row, models),  # type: ignore[arg-type]
            review=row.review_id and as_message(Review, reviews[row.review_id]),
            temperature_c=row.temperature_c,
            humidity_pct=row.humidity_pct,
            simulated=trap.simulated,
        )
        # FromDatetime takes several times as long.
        for stamp, moment in ((detection.received_at, row.received_at), (detection.time, row.flown_at)):
            stamp.seconds, stamp.nanos = int(moment.timestamp()), moment.microsecond * 1_000
        if row.doubtful_time is not None:
            detection.ClearField("time")
        detections.append(detection)
    return detections, {model.name: model.note for model in models.values() if model.note}


def _by_id(connection: Connection, query: str, ids: Iterable[int | None]) -> dict[int, Any]:
    wanted = list(set(ids) - {None})
    return {row.id: row for row in connection.execute(f"{query} = ANY(%s)", [wanted])} if wanted else {}


def _models(connection: Connection, rows: Sequence[Any]) -> dict[int, Any]:
    return _by_id(
        connection, "SELECT id, name, note, class_taxa FROM models WHERE id", (r.model_id for r in rows)
    )


def _answer_fields(row: Any, models: dict[int, Any]) -> dict[str, Any]:
    model = models.get(row.model_id)
    has_best = model and row.best_class is not None and row.machine_rank != "none"
    return {
        "model": model.name if model else SENSOR_NAME,
        "taxon": row.machine_taxon,
        "rank": row.machine_rank,
        "sex": row.machine_sex,
        "confidence": row.confidence,
        "best_taxon": model.class_taxa[row.best_class] if model and has_best else "",
        "probabilities": row.probabilities,
        "quality": "" if row.quality is None else describe(row.quality),
        **{name: getattr(row, name) for name in MEASURES},
    }
