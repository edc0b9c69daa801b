"""Reads back the waveforms whose answer came from a model that is not the active one."""

from typing import Any

import numpy as np

from trapnet.core.runtime.batches import SENSOR_MODEL_ID, FrameBatch
from trapnet.core.runtime.flights import FLIGHT, to_us
from trapnet.core.runtime.stages import Lineup
from trapnet.core.store import rollups
from trapnet.core.store.database import Connection
from trapnet.core.store.filters import Selection
from trapnet.core.store.plans import walking_an_index
from trapnet.core.wingbeat.waveforms import Waveforms

_PAGE_FLIGHTS = 4_096
_PAGE_BYTES = 16 * 2**20


def count_outdated(connection: Connection, chosen: Selection, lineup: Lineup) -> int:
    query, arguments = _outdated(connection, chosen, lineup)
    (row,) = connection.execute(f"SELECT count(*) AS flights {query}", arguments)
    count: int = row.flights
    return count


def next_outdated(
    connection: Connection, chosen: Selection, lineup: Lineup, after: rollups.Key | None
) -> list[list[Any]]:
    """The next such flights in order, in groups of bounded size for `frames_of`. Empty when none is left."""
    query, arguments = _outdated(connection, chosen, lineup)
    if after:
        query += " AND flown_at >= %(time)s AND (flown_at, digest) > (%(time)s, %(digest)s)"
        arguments |= {"time": after[0], "digest": after[1]}
    query = f"SELECT flown_at, digest, trap_id, temperature_c, octet_length(samples) AS size {query}"
    with walking_an_index(connection):
        rows = connection.execute(
            f"{query} ORDER BY flown_at, digest LIMIT {_PAGE_FLIGHTS}", arguments, binary=True
        ).fetchall()
    groups: dict[int, list[Any]] = {}
    for row, end in zip(rows, np.cumsum([row.size for row in rows]).tolist(), strict=True):
        groups.setdefault(end // _PAGE_BYTES, []).append(row)
    return list(groups.values())


def frames_of(connection: Connection, rows: list[Any]) -> FrameBatch:
    wanted = {(row.flown_at, row.digest): row for row in rows}
    query = f"SELECT * FROM waveforms WHERE {rollups.CHOSEN}"
    found = connection.execute(query, rollups.chosen(list(wanted)), binary=True).fetchall()
    rows = [wanted[row.flown_at, row.digest] for row in found]
    query = "SELECT id, sensor_type FROM traps WHERE id = ANY(%s)"
    sensor_types = dict(connection.execute(query, [list({row.trap_id for row in rows})]).fetchall())
    flights = np.zeros(len(rows), FLIGHT)
    flights["time_us"] = [to_us(row.flown_at) for row in rows]
    flights["sensor_type"] = [sensor_types[row.trap_id] for row in rows]
    for name in ("digest", "trap_id", "temperature_c"):
        flights[name] = [getattr(row, name) for row in rows]
    waveforms = Waveforms(
        np.frombuffer(b"".join(row.samples for row in found), np.uint8),
        np.array([len(row.samples) // row.sample_bytes for row in found], np.int32),
        np.array([row.sample_rate_hz for row in found], np.int32),
        np.array([row.sample_bytes for row in found], np.uint8),
    )
    return FrameBatch(flights, waveforms)


def _outdated(connection: Connection, chosen: Selection, lineup: Lineup) -> tuple[str, dict[str, Any]]:
    traps = connection.execute("SELECT id, sensor_type FROM traps").fetchall()
    due = [lineup.model_ids(trap.sensor_type)[0] for trap in traps]
    query = f"""
        FROM detections JOIN waveforms USING (flown_at, digest)
        WHERE {chosen.where} AND model_id <> {SENSOR_MODEL_ID}
            AND (trap_id, model_id) NOT IN (SELECT * FROM unnest(%(traps)s::integer[], %(due)s::integer[]))
    """
    return query, chosen.arguments | {"traps": [trap.id for trap in traps], "due": due}
