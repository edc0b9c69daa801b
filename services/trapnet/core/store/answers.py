"""Stores the machine's answers, and keeps the rollups in step with those that count."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trapnet.core.runtime.batches import DetectionBatch
from trapnet.core.store import effort, rollups
from trapnet.core.store.columns import timestamps, unnested
from trapnet.core.store.database import Connection, written_afresh
from trapnet.core.store.plans import joining_in_bulk
from trapnet.core.wingbeat.features import MEASURES

_INSERT = f"""
    INSERT INTO answers (flown_at, digest, model_id, counts, taxon, rank, sex, probabilities, quality,
        best_class, confidence, {", ".join(MEASURES)})
    SELECT flown_at, digest, model_id, counts,
        (%(taxa)s::text[])[label], (%(ranks)s::text[])[label], (%(sexes)s::text[])[label],
        (%(probabilities)s::real[])[first_class:last_class], nullif(quality, -1), nullif(best_class, -1),
        {", ".join(f"nullif({name}, 'NaN')" for name in ("confidence", *MEASURES))}
"""


def add(connection: Connection, detections: Sequence[DetectionBatch]) -> None:
    """The first answer to be stored is the one that counts; the unique index turns away any other."""
    columns, arguments = _arguments(detections)
    sent = {name: columns[name] for name in ("flown_at", "digest", "counts", "trap_id")}
    # Whether a flight's time is doubtful was settled by its first arrival, so that is read from the stored one.
    statement = f"""
        WITH added AS (
            {_INSERT} FROM {unnested(columns, "new")} {{}}
            RETURNING flown_at, digest, model_id, counts, taxon, rank, sex
        ), announced AS (
            INSERT INTO arrivals (flown_at, digest)
            SELECT array_agg(flown_at), array_agg(digest) FROM added WHERE counts HAVING count(*) > 0
        ), tallied AS (
            SELECT {effort.local_day("flown_at")} AS day, trap_id, model_id, taxon, sex, rank, count(*) AS flights
            FROM added JOIN {unnested(sent, "sent")} USING (flown_at, digest, counts)
            WHERE counts AND (flown_at, digest) NOT IN (
                SELECT flown_at, digest FROM flights WHERE doubtful_time IS NOT NULL AND {rollups.CHOSEN}
            )
            GROUP BY 1, 2, 3, 4, 5, 6
        ), answered AS ({effort.answering("tallied")})
        {rollups.adding("SELECT day, trap_id, model_id, taxon, sex, flights FROM tallied WHERE rank <> 'none'")}
    """
    if not written_afresh(connection, lambda: connection.execute(statement.format(""), arguments)):
        connection.execute(statement.format("ON CONFLICT DO NOTHING"), arguments)


def replace(connection: Connection, detections: Sequence[DetectionBatch]) -> None:
    """Make these answers the ones that count, for flights that have one. Earlier answers are kept."""
    columns, arguments = _arguments(detections)
    with joining_in_bulk(connection), rollups.recounting(connection, arguments):
        connection.execute(f"UPDATE answers SET counts = false WHERE counts AND {rollups.CHOSEN}", arguments)
        connection.execute(
            f"{_INSERT} FROM {unnested(columns, 'new')}"
            " ON CONFLICT (flown_at, digest, model_id) DO UPDATE SET counts = true",
            arguments,
        )


def _arguments(detections: Sequence[DetectionBatch]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A row for each answer, in the order of locking, and all that the statements take."""
    blocks, probabilities = [], []
    labels: list[tuple[str, str, str]] = []
    for batch in detections:
        count = len(batch)
        shared = {name: np.full(count, batch.measures.get(name, np.nan), np.float32) for name in MEASURES}
        for place, (model_id, answers) in enumerate(batch.answers.items()):
            blocks.append(
                {
                    "flown_at": timestamps(batch.flights["time_us"]),
                    "digest": batch.flights["digest"],
                    "trap_id": batch.flights["trap_id"],
                    "model_id": np.full(count, model_id, np.int32),
                    "counts": np.full(count, place == 0),
                    "label": answers.label.astype(np.int32) + len(labels) + 1,
                    "confidence": answers.confidence.astype(np.float32),
                    "best_class": answers.best.astype(np.int16),
                    "quality": np.full(count, batch.measures.get("quality", -1), np.int16),
                    "classes": np.full(count, answers.probabilities.shape[1]),
                    **shared,
                }
            )
            probabilities.append(answers.probabilities.ravel())
            labels += [(taxon, rank.value, sex) for taxon, rank, sex in answers.labels]
    columns = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    classes = columns.pop("classes")
    columns["last_class"] = np.cumsum(classes, dtype=np.int32)
    columns["first_class"] = (columns["last_class"] - classes + 1).astype(np.int32)

    order = np.lexsort((~columns["counts"], columns["digest"], columns["flown_at"]))
    times, digests, counts = (columns[name][order] for name in ("flown_at", "digest", "counts"))
    repeats = np.r_[False, (times[1:] == times[:-1]) & (digests[1:] == digests[:-1]) & counts[1:]]
    columns = {name: values[order[~repeats]] for name, values in columns.items()}
    return columns, {
        **columns,
        **rollups.chosen(columns["flown_at"], columns["digest"]),
        **dict(zip(("taxa", "ranks", "sexes"), map(list, zip(*labels, strict=True)), strict=True)),
        "probabilities": np.concatenate(probabilities, dtype=np.float32),
    }
