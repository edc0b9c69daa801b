"""Stores flights, their waveforms and their answers. Storing the same thing again changes nothing."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from trapnet.core.errors import BadInput
from trapnet.core.runtime.batches import SENSOR_MODEL_ID, DetectionBatch, FlightBatch, FrameBatch
from trapnet.core.runtime.flights import Flights, from_us, to_us
from trapnet.core.store import effort, rollups
from trapnet.core.store.copy import blobs, copy_rows, real_arrays, timestamps
from trapnet.core.store.database import Connection
from trapnet.core.wingbeat.features import MEASURES

F = TypeVar("F", bound=FlightBatch)

# COPY cannot skip duplicates, so rows go through temporary tables.
_STAGING = f"""
    CREATE TEMP TABLE new_flights (
        flown_at timestamptz, digest bigint, received_at timestamptz, trap_id integer,
        temperature_c real, humidity_pct real, doubtful_time bytea
    ) ON COMMIT DELETE ROWS;
    CREATE TEMP TABLE new_waveforms (LIKE waveforms INCLUDING STORAGE)
        WITH (toast_tuple_target = 8160) ON COMMIT DELETE ROWS;
    CREATE TEMP TABLE new_answers (
        flown_at timestamptz, digest bigint, trap_id integer, model_id integer, counts boolean, label integer,
        confidence real, quality smallint, best_class smallint, probabilities real[],
        {", ".join(f"{name} real" for name in MEASURES)}
    ) ON COMMIT DELETE ROWS;
"""

_ADD_FLIGHTS = rf"""
    WITH added AS (
        INSERT INTO flights
        SELECT flown_at, digest, received_at, trap_id, nullif(temperature_c, 'NaN'), nullif(humidity_pct, 'NaN'),
            nullif(encode(rtrim(doubtful_time, '\x00'), 'escape'), '')
        FROM new_flights ORDER BY flown_at, digest, received_at
        ON CONFLICT DO NOTHING RETURNING trap_id, flown_at, doubtful_time
    )
    {effort.proving(effort.of_flights("added"))}
"""

_ADD_ANSWERS = f"""
    INSERT INTO answers (flown_at, digest, model_id, counts, taxon, rank, sex, probabilities, quality,
        best_class, confidence, {", ".join(MEASURES)})
    SELECT {{distinct}} flown_at, digest, model_id, counts,
        (%(taxa)s::text[])[label], (%(ranks)s::text[])[label], (%(sexes)s::text[])[label],
        probabilities, nullif(quality, -1), nullif(best_class, -1),
        {", ".join(f"nullif({name}, 'NaN')" for name in ("confidence", *MEASURES))}
    FROM new_answers ORDER BY flown_at, digest, counts DESC
"""

# The first answer to be stored is the one that counts; the unique index turns away any other. Whether a
# flight's time is doubtful was settled by its first arrival too, so that is read from the stored flight.
_DATED = """
    SELECT flown_at, trap_id, model_id, taxon, sex, rank
    FROM counted JOIN (SELECT DISTINCT flown_at, digest, trap_id FROM new_answers) n USING (flown_at, digest)
    WHERE (flown_at, digest) NOT IN (
        SELECT flown_at, digest FROM flights
        WHERE doubtful_time IS NOT NULL AND flown_at BETWEEN %(first)s AND %(last)s
            AND (flown_at, digest) IN (SELECT flown_at, digest FROM new_answers)
    )
"""
_ADD_AND_COUNT = f"""
    WITH added AS (
        {_ADD_ANSWERS.format(distinct="")} ON CONFLICT DO NOTHING
        RETURNING flown_at, digest, model_id, counts, taxon, rank, sex
    ), counted AS (
        SELECT * FROM added WHERE counts
    ), announced AS (
        INSERT INTO arrivals (flown_at, digest)
        SELECT array_agg(flown_at), array_agg(digest) FROM counted HAVING count(*) > 0
    ), dated AS ({_DATED}), answered AS ({effort.answering("dated")})
    {rollups.adding("SELECT flown_at, trap_id, model_id, taxon, sex, 1 FROM dated WHERE rank <> 'none'")}
"""


def add(connection: Connection, frames: Sequence[FrameBatch], detections: Sequence[DetectionBatch]) -> None:
    """Frames and detections of one flight may come in either order, and any number of times."""
    flights = np.concatenate([batch.flights for batch in (*frames, *detections)])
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
        flights = np.concatenate([batch.flights for batch in (*frames, *detections)])
    _make_staging(connection)
    _add_flights(connection, flights)
    if frames:
        _add_waveforms(connection, frames)
    if detections:
        connection.execute(_ADD_AND_COUNT, _stage_answers(connection, detections))


def replace_answers(connection: Connection, detections: Sequence[DetectionBatch]) -> None:
    """Make these answers the ones that count, for flights that have one. Earlier answers are kept."""
    flights = np.concatenate([batch.flights for batch in detections])
    keys = list(zip(map(from_us, flights["time_us"].tolist()), flights["digest"].tolist(), strict=True))
    with rollups.recounting(connection, keys):
        _make_staging(connection)
        arguments = _stage_answers(connection, detections)
        connection.execute(
            f"UPDATE answers SET counts = false WHERE counts AND {rollups.CHOSEN}", rollups.chosen(keys)
        )
        statement = _ADD_ANSWERS.format(distinct="DISTINCT ON (flown_at, digest)")
        connection.execute(
            f"{statement} ON CONFLICT (flown_at, digest, model_id) DO UPDATE SET counts = true", arguments
        )


def _make_staging(connection: Connection) -> None:
    if connection.execute("SELECT 1 AS missing WHERE to_regclass('pg_temp.new_answers') IS NULL").fetchone():
        connection.execute(_STAGING)


def _require_known(connection: Connection, table: str, ids: set[int]) -> None:
    query = f"SELECT id FROM unnest(%s::integer[]) AS id EXCEPT SELECT id FROM {table}"
    if ids and (unknown := connection.execute(query, [list(ids)]).fetchone()):
        raise BadInput(f"id {unknown.id} is not among this database's {table}")


def _settle_claims(connection: Connection, flights: Flights) -> dict[tuple[int, int], int]:
    """The time that each claim stands for: that of its first arrival."""
    flights = np.sort(flights, order=["trap_id", "claim", "received_us"])
    columns = [flights[name].tolist() for name in ("trap_id", "claim")]
    connection.execute(
        "INSERT INTO claims SELECT * FROM unnest(%b::integer[], %b::bigint[], %b::timestamptz[])"
        " ON CONFLICT DO NOTHING",
        [*columns, [from_us(time_us) for time_us in flights["time_us"].tolist()]],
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


def _keys(flights: Flights) -> dict[str, NDArray[Any]]:
    return {"flown_at": timestamps(flights["time_us"]), "digest": flights["digest"]}


def _add_flights(connection: Connection, flights: Flights) -> None:
    columns = {name: flights[name] for name in ("trap_id", "temperature_c", "humidity_pct", "doubtful_time")}
    copy_rows(
        connection,
        "new_flights",
        _keys(flights) | columns | {"received_at": timestamps(flights["received_us"])},
    )
    connection.execute(_ADD_FLIGHTS)


def _add_waveforms(connection: Connection, frames: Sequence[FrameBatch]) -> None:
    blocks: list[dict[str, Any]] = [
        _keys(batch.flights[rows])
        | {
            "sample_rate_hz": batch.waveforms.sample_rate_hz[rows],
            "sample_bytes": batch.waveforms.sample_bytes[rows].astype(np.int16),
            "samples": blobs(samples),
        }
        for batch in frames
        for rows, samples, _ in batch.waveforms.blocks()
    ]
    copy_rows(connection, "new_waveforms", *blocks)
    connection.execute(
        "INSERT INTO waveforms SELECT * FROM new_waveforms ORDER BY flown_at, digest ON CONFLICT DO NOTHING"
    )


def _stage_answers(connection: Connection, detections: Sequence[DetectionBatch]) -> dict[str, object]:
    """Fill `new_answers`, and give the arguments of the statements that read it."""
    blocks = []
    labels: list[tuple[str, str, str]] = []
    for batch in detections:
        count = len(batch)
        shared = _keys(batch.flights) | {"trap_id": batch.flights["trap_id"]}
        shared |= {name: np.full(count, batch.measures.get(name, np.nan), np.float32) for name in MEASURES}
        shared["quality"] = np.full(count, batch.measures.get("quality", -1), np.int16)
        for place, (model_id, answers) in enumerate(batch.answers.items()):
            own = {
                "model_id": np.full(count, model_id, np.int32),
                "counts": np.full(count, place == 0),
                "label": answers.label.astype(np.int32) + len(labels) + 1,
                "confidence": answers.confidence.astype(np.float32),
                "best_class": answers.best.astype(np.int16),
                "probabilities": real_arrays(answers.probabilities),
            }
            blocks.append(shared | own)
            labels += [(taxon, rank.value, sex) for taxon, rank, sex in answers.labels]
    copy_rows(connection, "new_answers", *blocks)
    times = np.concatenate([batch.flights["time_us"] for batch in detections])
    bounds: dict[str, Any] = {"first": from_us(int(times.min())), "last": from_us(int(times.max()))}
    return dict(zip(("taxa", "ranks", "sexes"), map(list, zip(*labels, strict=True)), strict=True)) | bounds
