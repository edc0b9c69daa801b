"""Stores flights, with their waveforms and answers. Storing the same thing again changes nothing."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from trapnet.core.errors import BadInput
from trapnet.core.runtime.batches import SENSOR_MODEL_ID, DetectionBatch, FlightBatch, FrameBatch, flights_of
from trapnet.core.runtime.flights import Flights, to_us
from trapnet.core.store import answers, effort, rollups, waveforms
from trapnet.core.store.columns import timestamps, unnested
from trapnet.core.store.database import Connection

F = TypeVar("F", bound=FlightBatch)


def add(connection: Connection, frames: Sequence[FrameBatch], detections: Sequence[DetectionBatch]) -> None:
    """Frames and detections of one flight may come in either order, and any number of times."""
    flights = flights_of([*frames, *detections])
    rollups.join_writers(connection)
    _require_known(connection, "traps", set(flights["trap_id"].tolist()))
    _require_known(
        connection, "models", {key for batch in detections for key in batch.answers} - {SENSOR_MODEL_ID}
    )
    if flights["claim"].any():
        settled = _settle_claims(connection, flights[flights["claim"] != 0])
        frames, detections = _first_claims(frames, settled), _first_claims(detections, settled)
        if not frames and not detections:
            return
        flights = flights_of([*frames, *detections])
    _add_flights(connection, flights)
    if frames:
        waveforms.add(connection, frames)
    if detections:
        answers.add(connection, detections)


def _require_known(connection: Connection, table: str, ids: set[int]) -> None:
    query = f"SELECT id FROM unnest(%s::integer[]) AS id EXCEPT SELECT id FROM {table}"
    if ids and (unknown := connection.execute(query, [list(ids)]).fetchone()):
        raise BadInput(f"id {unknown.id} is not among this database's {table}")


def _settle_claims(connection: Connection, flights: Flights) -> dict[tuple[int, int], int]:
    """The time that each claim stands for: that of its first arrival."""
    flights = flights[np.lexsort([flights[name] for name in ("received_us", "claim", "trap_id")])]
    columns = [flights["trap_id"], flights["claim"]]
    connection.execute(
        "INSERT INTO claims SELECT * FROM unnest(%b::integer[], %b::bigint[], %b::timestamptz[])"
        " ON CONFLICT DO NOTHING",
        [*columns, timestamps(flights["time_us"])],
    )
    stored = connection.execute(
        "SELECT * FROM claims WHERE (trap_id, claim) IN (SELECT * FROM unnest(%b::integer[], %b::bigint[]))",
        columns,
    )
    return {(row.trap_id, row.claim): to_us(row.flown_at) for row in stored}


def _first_claims(batches: Sequence[F], settled: dict[tuple[int, int], int]) -> list[F]:
    kept = []
    for batch in batches:
        claims = batch.flights[["trap_id", "claim", "time_us"]].tolist()
        rows = [
            row
            for row, (*claim, time_us) in enumerate(claims)
            if settled.get(tuple(claim), time_us) == time_us
        ]
        if rows:
            kept.append(batch.take(np.array(rows)))
    return kept


def _add_flights(connection: Connection, flights: Flights) -> None:
    """In the order of locking. Of repeats, the first to have been received stands."""
    order = np.lexsort([flights[name] for name in ("received_us", "digest", "time_us")])
    times, digests = flights["time_us"][order], flights["digest"][order]
    order = order[np.r_[True, (times[1:] != times[:-1]) | (digests[1:] != digests[:-1])]]
    doubtful = flights["doubtful_time"][order] != b""
    columns = {
        "flown_at": timestamps(flights["time_us"][order]),
        "received_at": timestamps(flights["received_us"][order]),
        **{name: flights[name][order] for name in ("digest", "trap_id", "temperature_c", "humidity_pct")},
        "doubt": np.cumsum(doubtful, dtype=np.int32) * doubtful,
    }
    doubts = [text.decode(errors="replace") for text in flights["doubtful_time"][order[doubtful]].tolist()]
    connection.execute(
        f"""
        WITH added AS (
            INSERT INTO flights
            SELECT flown_at, digest, received_at, trap_id, nullif(temperature_c, 'NaN'),
                nullif(humidity_pct, 'NaN'), (%(doubts)s::text[])[doubt]
            FROM {unnested(columns, "new")}
            ON CONFLICT DO NOTHING RETURNING trap_id, flown_at, doubtful_time IS NULL AS dated
        )
        {effort.proving(effort.of_flights("added WHERE dated"))}
        """,
        columns | {"doubts": doubts},
    )
