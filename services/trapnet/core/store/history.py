"""Reads back the waveforms whose answer came from a model that is not the active one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trapnet.core.runtime.batches import SENSOR_MODEL_ID, FrameBatch
from trapnet.core.runtime.flights import FLIGHT, from_us
from trapnet.core.runtime.stages import Lineup
from trapnet.core.store import rollups
from trapnet.core.store.columns import gathered, ungathered
from trapnet.core.store.database import Connection
from trapnet.core.store.filters import Selection
from trapnet.core.store.plans import walking_an_index
from trapnet.core.wingbeat.waveforms import Waveforms

#: Flights in order, with the columns of `_LISTED`.
Listing = NDArray[np.void]

_PAGE_FLIGHTS = 8_000
_PAGE_BYTES = 16 * 2**20
_LISTED = np.dtype(
    [("flown_at", "M8[us]"), ("digest", "i8"), ("trap_id", "i4"), ("temperature_c", "f4"), ("size", "i4")]
)
_STORED = np.dtype([("place", "i8"), ("sample_rate_hz", "i4"), ("sample_bytes", "i2")])


def count_outdated(connection: Connection, chosen: Selection, lineup: Lineup) -> int:
    query, arguments = _outdated(connection, chosen, lineup)
    (row,) = connection.execute(f"SELECT count(*) AS flights {query}", arguments)
    count: int = row.flights
    return count


def next_outdated(
    connection: Connection, chosen: Selection, lineup: Lineup, after: Listing | None
) -> list[Listing]:
    """The next such flights, in groups of bounded size for `frames_of`. Empty when none is left."""
    query, arguments = _outdated(connection, chosen, lineup)
    if after is not None:
        query += " AND flown_at >= %(time)s AND (flown_at, digest) > (%(time)s, %(digest)s)"
        arguments["time"] = from_us(int(after["flown_at"][-1].astype(np.int64)))
        arguments["digest"] = int(after["digest"][-1])
    query = f"""
        SELECT {gathered(_LISTED)} AS listed FROM (
            SELECT flown_at, digest, trap_id, coalesce(temperature_c, 'NaN') AS temperature_c,
                octet_length(samples) AS size
            {query} ORDER BY flown_at, digest LIMIT {_PAGE_FLIGHTS}
        ) AS page
    """
    with walking_an_index(connection):
        (page,) = connection.execute(query, arguments, binary=True)
    listed = ungathered(page.listed, _LISTED)
    edges = np.flatnonzero(np.diff(np.cumsum(listed["size"]) // _PAGE_BYTES)) + 1
    return np.split(listed, edges) if len(listed) else []


def frames_of(connection: Connection, listed: Listing) -> FrameBatch:
    """Those whose waveforms are still kept."""
    (found,) = connection.execute(
        f"""
        SELECT {gathered(_STORED)} AS stored, coalesce(string_agg(samples, ''), '') AS samples
        FROM unnest(%(flown_at)s::timestamptz[], %(digest)s::bigint[]) WITH ORDINALITY AS k (flown_at, digest, place)
        JOIN waveforms w USING (flown_at, digest) WHERE w.flown_at BETWEEN %(first)s AND %(last)s
        """,
        rollups.chosen(listed["flown_at"], listed["digest"]),
        binary=True,
    )
    stored = ungathered(found.stored, _STORED)
    listed = listed[stored["place"] - 1]
    flights = np.zeros(len(listed), FLIGHT)
    flights["time_us"] = listed["flown_at"].astype(np.int64)
    for name in ("digest", "trap_id", "temperature_c"):
        flights[name] = listed[name]
    trap_ids, which = np.unique(listed["trap_id"], return_inverse=True)
    traps = connection.execute(
        "SELECT sensor_type FROM traps WHERE id = ANY(%s::integer[]) ORDER BY id", [trap_ids]
    )
    flights["sensor_type"] = np.array([trap.sensor_type for trap in traps], FLIGHT["sensor_type"])[which]
    waveforms = Waveforms(
        np.frombuffer(found.samples, np.uint8),
        listed["size"] // stored["sample_bytes"],
        stored["sample_rate_hz"],
        stored["sample_bytes"].astype(np.uint8),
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
