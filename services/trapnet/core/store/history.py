"""Reads back the waveforms whose answer came from a model that is not the active one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trapnet.core.runtime.batches import SENSOR_MODEL_ID, FrameBatch
from trapnet.core.runtime.flights import FLIGHT
from trapnet.core.runtime.stages import Lineup
from trapnet.core.store import rollups, spans
from trapnet.core.store.columns import gathered, ungathered
from trapnet.core.store.database import Connection
from trapnet.core.store.filters import Selection
from trapnet.core.store.plans import joining_in_bulk
from trapnet.core.store.spans import Span
from trapnet.core.wingbeat.waveforms import Waveforms

#: Flights in order, with the columns of `_LISTED`.
Listing = NDArray[np.void]

_PAGE_FLIGHTS = 8_000
_PAGE_BYTES = 16 * 2**20
_WAVEFORMS = f"SELECT * FROM waveforms WHERE {spans.DURING}"
_LISTED = np.dtype(
    [("flown_at", "M8[us]"), ("digest", "i8"), ("trap_id", "i4"), ("temperature_c", "f4"), ("size", "i4")]
)
_STORED = np.dtype([("place", "i8"), ("sample_rate_hz", "i4"), ("sample_bytes", "i2")])


def count_outdated(connection: Connection, chosen: Selection, lineup: Lineup) -> int:
    query, arguments = _outdated(connection, chosen, lineup)
    with joining_in_bulk(connection):
        (row,) = connection.execute(f"SELECT count(*) AS flights {query}", arguments | chosen.span)
    return int(row.flights)


def next_outdated(
    connection: Connection, chosen: Selection, lineup: Lineup, left: Span
) -> tuple[list[Listing], Span]:
    """Those at the start of the span that is `left`, in groups for `frames_of`, and what is left after them."""
    part = spans.first_part(connection, left, _PAGE_FLIGHTS)
    query, arguments = _outdated(connection, chosen, lineup)
    query = f"""
        SELECT {gathered(_LISTED)} AS listed FROM (
            SELECT flown_at, digest, trap_id, coalesce(temperature_c, 'NaN') AS temperature_c,
                octet_length(samples) AS size {query}
        ) AS page
    """
    with joining_in_bulk(connection):
        (page,) = connection.execute(query, arguments | part, binary=True)
    listed = ungathered(page.listed, _LISTED)
    listed = listed[np.argsort(listed["flown_at"])]
    edges = np.flatnonzero(np.diff(np.cumsum(listed["size"]) // _PAGE_BYTES)) + 1
    return np.split(listed, edges) if len(listed) else [], left | {"began": part["ended"]}


def frames_of(connection: Connection, listed: Listing) -> FrameBatch:
    """Those whose waveforms are still kept."""
    query = f"""
        SELECT {gathered(_STORED)} AS stored, coalesce(string_agg(samples, ''), '') AS samples
        FROM unnest(%(flown_at)s::timestamptz[], %(digest)s::bigint[]) WITH ORDINALITY AS k (flown_at, digest, place)
        JOIN ({_WAVEFORMS}) AS w USING (flown_at, digest)
    """
    with joining_in_bulk(connection):
        (found,) = connection.execute(
            query, rollups.chosen(listed["flown_at"], listed["digest"]), binary=True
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
        FROM ({spans.DETECTIONS}) AS d JOIN ({_WAVEFORMS}) AS w USING (flown_at, digest)
        WHERE {chosen.where} AND model_id <> {SENSOR_MODEL_ID}
            AND (trap_id, model_id) NOT IN (SELECT * FROM unnest(%(traps)s::integer[], %(due)s::integer[]))
    """
    return query, chosen.arguments | {"traps": [trap.id for trap in traps], "due": due}
