"""Loads a simulated city's history straight into the tables, since sending years of it would take minutes."""

import json
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trapnet.core.runtime.flights import from_us, to_us
from trapnet.core.store import collections, places, programme, rollups, traps, treatments
from trapnet.core.store.columns import copy_rows, real_arrays, timestamps
from trapnet.core.store.database import Connection
from trapnet.core.store.schema import indexing_afterwards
from trapnet.core.surveillance.city import DAY_S, INVADER, LABELS, TREATED_ZONE, City
from trapnet.core.surveillance.collections import Catch, Collection, Reading
from trapnet.core.surveillance.taxa import rank_of
from trapnet.core.surveillance.zones import read_zones
from trapnet.v1.registry_pb2 import Trap
from trapnet.v1.surveillance_pb2 import Treatment

_FLIGHTS_AT_ONCE = 200_000
_SAMPLED_REVIEWS = 600


def load(connection: Connection, city: City, now: datetime, *, heartbeat_interval_s: int = 21_600) -> None:
    """Its zones, traps, heartbeats and flights up to `now`, with reviews of a random sample and of the invader."""
    places.put_zones(connection, read_zones(json.dumps(city.zones()).encode(), ""))
    ids = np.zeros(city.traps, np.int32)
    for index, (latitude, longitude) in enumerate(city.positions):
        trap = Trap(name=city.names[index], latitude=latitude, longitude=longitude, simulated=True)
        trap.heartbeat_interval_s = heartbeat_interval_s
        ids[index] = traps.create(connection, trap).id
    zone = programme.time_zone(connection)
    days = (city.first_day + timedelta(day) for day in range(city.days))
    midnights_us = np.array([to_us(datetime.combine(day, time(), zone)) for day in days])

    beats_us = np.arange(heartbeat_interval_s, DAY_S + 1, heartbeat_interval_s) * 1_000_000
    day, beating, beat = np.nonzero(
        city.alive[..., None] & (midnights_us[:, None, None] + beats_us <= to_us(now))
    )
    sent_at = timestamps(midnights_us[day] + beats_us[beat])
    battery_v = city.rng.normal(12.6, 0.1, len(day)).astype(np.float32)
    columns: dict[str, Any] = {
        "trap_id": ids[beating],
        "sent_at": sent_at,
        "received_at": sent_at,
        "battery_v": battery_v,
    }
    copy_rows(connection, "heartbeats", columns)

    with indexing_afterwards(connection):
        reviews = list(_add_flights(connection, city, ids, midnights_us, to_us(now)))
    connection.cursor().executemany(
        "INSERT INTO reviews (flown_at, digest, trap_id, verdict, taxon, sex, rank, sampled, in_force, note, key_id)"
        " VALUES (%s, %s, %s, %s, %s, %s, %s, %s, true, 'simulated', (SELECT min(id) FROM keys))",
        reviews,
    )
    connection.execute("ANALYZE flights, answers, reviews, heartbeats, traps, programme")
    rollups.rebuild(connection)
    connection.execute("ANALYZE life, daily_counts")


def add_fieldwork(connection: Connection, city: City) -> None:
    """The treatment, and weekly bags from the first few traps, which hold most of what their sensors saw."""
    treatments.create(
        connection, Treatment(zone=TREATED_ZONE, first_day=str(city.treated_on), product="Bti (simulated)")
    )
    rows = connection.execute(
        """
        SELECT name, %(today)s - (%(today)s - day - 1) / 7 * 7 AS day, taxon, sex, sum(count) AS flights
        FROM daily_counts JOIN traps t ON t.id = trap_id
        WHERE name = ANY(%(names)s) AND day BETWEEN %(today)s - 140 AND %(today)s - 1 AND taxon ~ 'pipiens|albopictus'
        GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4
        """,
        {"today": city.today, "names": city.names[:4]},
    )
    bags: dict[tuple[str, Any], Collection] = {}
    for row in rows:
        bag = bags.setdefault((row.name, row.day), Collection("", row.day, "bag", trap=row.name, nights=7))
        bag.catches.append(Catch(row.taxon, row.sex, int(city.rng.binomial(row.flights, 0.9))))
    (admin,) = connection.execute("SELECT min(id) AS id FROM keys")
    collections.put(connection, Reading("plain", len(bags), list(bags.values())), admin.id)


def _add_flights(
    connection: Connection, city: City, ids: NDArray[np.int32], midnights_us: NDArray[np.int64], now_us: int
) -> Iterator[tuple[Any, ...]]:
    """Yields the reviews."""
    step = max(1, int(_FLIGHTS_AT_ONCE / city.traps / city.daily_flights))
    sampled_share = _SAMPLED_REVIEWS / (city.days * city.traps * city.daily_flights)
    invader = LABELS.index((INVADER, "female"))
    to_confirm = 2
    for start in range(0, city.days, step):
        flights = city.flights(start, start + step)
        day, second = np.divmod(flights.offset_s, DAY_S)
        time_us = midnights_us[start + day.astype(int)] + (second * 1e6).astype(np.int64)
        past = time_us <= now_us
        time_us, trap, truth, called = time_us[past], *(column[past] for column in flights[1:])
        digest = city.rng.integers(-(2**63), 2**63, len(time_us))
        keys = {"flown_at": timestamps(time_us), "digest": digest}
        copy_rows(connection, "flights", keys | {"received_at": keys["flown_at"], "trap_id": ids[trap]})
        confidence = city.rng.beta(np.where(truth == called, 14, 4), 1.5).astype(np.float32)
        blocks = [
            {name: column[rows] for name, column in (keys | {"confidence": confidence}).items()}
            | _answers(len(rows), *LABELS[label])
            for label in range(len(LABELS))
            if len(rows := np.flatnonzero(called == label))
        ]
        if blocks:
            copy_rows(connection, "answers", *blocks)
        sampled = city.rng.random(len(time_us)) < sampled_share
        confirmed = np.flatnonzero((truth == invader) & (called == invader))[:to_confirm]
        to_confirm -= len(confirmed)
        for row in np.union1d(np.flatnonzero(sampled), confirmed):
            taxon, sex = LABELS[truth[row]]
            verdict = "confirmed" if truth[row] == called[row] else "corrected"
            key = (from_us(int(time_us[row])), int(digest[row]), int(ids[trap[row]]))
            yield (*key, verdict, taxon, sex, rank_of(taxon).value, bool(sampled[row]))


def _answers(count: int, taxon: str, sex: str) -> dict[str, NDArray[Any]]:
    texts = {"taxon": taxon, "rank": rank_of(taxon).value, "sex": sex}
    return {
        "model_id": np.zeros(count, np.int32),
        "counts": np.ones(count, bool),
        "probabilities": real_arrays(np.empty((count, 0), np.float32)),
        **{
            name: np.full(count, text.encode()) if text else np.empty(count, "V0")
            for name, text in texts.items()
        },
    }
