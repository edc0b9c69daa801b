"""A programme on a real database, fed through the writer and read through the store."""

from datetime import UTC, datetime, timedelta
from hashlib import blake2b

import numpy as np

from trapnet.core.runtime.batches import DetectionBatch, FrameBatch
from trapnet.core.runtime.flights import FLIGHT, flight_id, to_us
from trapnet.core.store import (
    abundance,
    alerting,
    alerts,
    answers,
    collections,
    flights,
    reviews,
    telemetry,
    traps,
)
from trapnet.core.surveillance.collection_files import read_collections
from trapnet.core.surveillance.taxa import rank_of, split_label
from trapnet.core.wingbeat.answers import Answers, Label
from trapnet.core.wingbeat.waveforms import Waveforms
from trapnet.v1.alerts_pb2 import ListAlertsRequest
from trapnet.v1.collections_pb2 import ImportCollectionsRequest
from trapnet.v1.detections_pb2 import ReviewDetectionsRequest
from trapnet.v1.registry_pb2 import Trap
from trapnet.v1.surveillance_pb2 import GetAbundanceRequest
from trapnet.v1.topics_pb2 import Telemetry

MONDAY = datetime(2025, 6, 2, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


class Programme:
    def __init__(self, database):
        self.database, self.call = database, database.call

    def sql(self, query, *arguments):
        with self.database.transaction() as connection:
            cursor = connection.execute(query, arguments or None)
            return [tuple(row) for row in cursor] if cursor.description else None

    def trap(self, name="a", **fields):
        return self.call(traps.create, Trap(name=name, latitude=43.61234, longitude=3.87654, **fields)).id

    def telemetry(self, trap, times, end=None, **item):
        now_us = to_us(datetime.now(UTC))
        records = [
            Telemetry(
                trap_id=trap, time_us=to_us(time), end_us=end and to_us(end), received_us=now_us, item=item
            )
            for time in times
        ]
        self.call(telemetry.add, records)

    def beat(self, trap, start, span=DAY, **heartbeat):
        """Heartbeats every half hour, which cover exactly `span` from `start`."""
        self.telemetry(
            trap,
            [start + HOUR / 2 * (step + 1) for step in range(round(span / HOUR * 2))],
            heartbeat=heartbeat,
        )

    def frames(self, trap, times):
        made = _flights(trap, times)
        self.call(
            flights.add, [FrameBatch(made, Waveforms.of([np.zeros(8, np.int16)] * len(made), 8_000))], []
        )

    def fly(self, trap, times, label="Aedes albopictus female", *, model=0, doubtful=b"", reclassify=False):
        made = _flights(trap, times)
        made["doubtful_time"] = doubtful
        taxon, sex = split_label(label)
        zeros, ones = np.zeros(len(made), np.int16), np.ones(len(made), np.float32)
        given = Answers((Label(taxon, rank_of(taxon), sex),), zeros, zeros - 1, ones, ones[:, None])
        batch = DetectionBatch(flights=made, measures={}, answers={model: given})
        self.call(answers.replace, [batch]) if reclassify else self.call(flights.add, [], [batch])
        return [flight_id(*key) for key in made[["time_us", "digest"]].tolist()]

    def review(self, ids, verdict, **fields):
        self.call(reviews.add, ReviewDetectionsRequest(ids=ids, verdict=verdict, **fields), 1)

    def load(self, data, **options):
        reading = read_collections(data.encode() if isinstance(data, str) else data, UTC)
        return self.call(collections.load, reading, ImportCollectionsRequest(**options), 1)

    def abundance(self, by="day", per="", calendar="", anomaly=False, corrected=False, **scope):
        request = GetAbundanceRequest(
            scope=scope, by=by, per=per, calendar=calendar, anomaly=anomaly, corrected=corrected
        )
        return self.call(abundance.abundance, request)

    def figures(self, **question):
        """Each row's count, trap-nights and abundance."""
        return [
            (
                round(row.count, 4),
                round(row.trap_nights, 4),
                round(row.abundance.value, 4) if row.HasField("abundance") else None,
            )
            for row in self.abundance(**question)
        ]

    def alerts(self, now):
        """Check the rules as at `now`, as a service that has been running would, and give every alert."""
        self.sql("UPDATE programme SET alerts_checked_at = %s", now)
        self.call(alerting.check, now)
        return [(row.kind, row.state) for row in self.call(alerts.page, ListAlertsRequest(), 0, 1_000)]


def seconds(start, count):
    return [start + timedelta(seconds=index) for index in range(count)]


def _flights(trap, times):
    made = np.zeros(len(times), FLIGHT)
    made["time_us"] = made["received_us"] = [to_us(time) for time in times]
    made["digest"] = [
        int.from_bytes(blake2b(f"{trap}{time}".encode(), digest_size=8).digest(), signed=True)
        for time in times
    ]
    made["trap_id"] = trap
    return made
