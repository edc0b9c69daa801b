"""Traps that send without pause and note what was acknowledged, and the audit of what was stored."""

import threading
import time
from datetime import timedelta

import numpy as np
import psycopg

from tests.platforms import JUNE
from trapnet.client.recordings import recording_item
from trapnet.core.errors import Unavailable
from trapnet.core.runtime.flights import flight_id, to_us
from trapnet.core.wingbeat.frame import RATE_HZ
from trapnet.core.wingbeat.simulator import simulate_flights
from trapnet.v1.ingest_pb2 import Item, UploadRequest


class Ledger:
    """Like a real trap, it keeps a request until it is acknowledged. It also repeats some that were."""

    def __init__(self, platform, frames_per_s, seed=0, frames_per_request=50):
        self.platform = platform
        self.flights, self.heartbeats = set(), 0
        self.failure = None
        self._traps = [platform.new_trap() for _ in range(10)]
        self._rng = np.random.default_rng(seed)
        self._pool = simulate_flights(2_000, self._rng).samples
        self._pace = frames_per_request, frames_per_request / frames_per_s
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self):
        self._stop.set()
        self._thread.join(180)
        assert not self._thread.is_alive(), "the last request was never acknowledged"
        assert not self.failure, self.failure

    def _run(self):
        size, every_s = self._pace
        due = time.monotonic()
        try:
            # After an outage it sends its backlog as fast as it is taken.
            while not self._stop.wait(max(due - time.monotonic(), 0)):
                due += every_s
                start = JUNE + timedelta(minutes=10 * self.heartbeats)
                items = [
                    recording_item(
                        self._pool[row], RATE_HZ, start + timedelta(seconds=second), temperature_c=25
                    )
                    for second, row in enumerate(self._rng.integers(len(self._pool), size=size))
                ]
                items.append(Item(time=start.isoformat(), heartbeat={}))
                request = UploadRequest(trap=self._rng.choice(self._traps), items=items)
                for _ in range(1 + (self._rng.random() < 0.05)):
                    results = self._acknowledged(request)
                assert all(result.accepted for result in results)
                self.flights.update(result.flight_ids[0] for result in results[:-1])
                self.heartbeats += 1
        except Exception as error:
            self.failure = repr(error)

    def _acknowledged(self, request):
        while True:
            try:
                return self.platform.gateway.ingest_api.Upload(request, timeout=20).results
            except Unavailable:
                time.sleep(0.2)

    def audit(self, database_url):
        """What is wrong with the database's account of these items. Empty when nothing is."""
        with psycopg.connect(database_url) as connection:
            own = "trap_id IN (SELECT id FROM traps WHERE name = ANY(%s))"
            query = (
                f"SELECT flown_at, digest FROM detections JOIN waveforms USING (flown_at, digest) WHERE {own}"
            )
            rows = connection.execute(query, [self._traps], binary=True)
            stored = [flight_id(to_us(flown_at), digest) for flown_at, digest in rows]
            (heartbeats,) = connection.execute(
                f"SELECT count(*) FROM heartbeats WHERE {own}", [self._traps]
            ).fetchone()
            (miscounted,) = connection.execute(_MISCOUNTED).fetchone()
        found = {
            "lost": len(self.flights.difference(stored)),
            "counted twice": len(stored) - len(set(stored)),
            "never sent": len(set(stored) - self.flights),
            "heartbeats lost": self.heartbeats - heartbeats,
            "rollups that differ from a recount": miscounted,
        }
        return {fault: number for fault, number in found.items() if number}


_MISCOUNTED = """
    SELECT count(*) FROM (
        SELECT (flown_at AT TIME ZONE 'UTC')::date AS day, trap_id, taxon, sex, count(*) AS recount
        FROM detections WHERE rank <> 'none' GROUP BY 1, 2, 3, 4
    ) recounted FULL JOIN (
        SELECT day, trap_id, taxon, sex, sum(count) AS count FROM daily_counts GROUP BY 1, 2, 3, 4
    ) rolled USING (day, trap_id, taxon, sex)
    WHERE coalesce(recount, 0) <> coalesce(count, 0)
"""
