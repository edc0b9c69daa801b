"""How far each stage is behind. It is read from Kafka, so it stays true when the stage itself is down."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, TopicPartition

from trapnet.core.errors import Unavailable
from trapnet.core.runtime import metrics
from trapnet.core.runtime.batches import STORED_TYPES, Batch, FeatureBatch, FrameBatch
from trapnet.core.runtime.kafka import client_options, kafka_outage, topic_name
from trapnet.core.runtime.settings import Settings

#: What each stage reads.
SOURCES: dict[str, list[type[Batch]]] = {
    "features": [FrameBatch],
    "classifier": [FeatureBatch],
    "writer": STORED_TYPES,
}

_EVERY_S = 15
_LATEST, _EARLIEST = -1, -2
#: Kafka says which offset was written at a time, not the reverse, so the age is found on this ladder.
_AGES_S = (10, 60, 300, 900, 3_600, 6 * 3_600, *(days * 86_400 for days in (1, 2, 4, 7, 14, 30)))


class Lag(NamedTuple):
    messages: int
    #: The oldest unread message is at least this old.
    age_s: int


def measure(settings: Settings) -> dict[str, Lag]:
    """By stage."""
    with (
        kafka_outage(),
        closing(KafkaAdminClient(**client_options(settings), request_timeout_ms=5_000)) as admin,
    ):
        return {stage: _lag(admin, settings, stage) for stage in SOURCES}


async def export(settings: Settings) -> None:
    """Keep the lag metrics current."""
    metrics.TOPIC_RETENTION_SECONDS.set(settings.topic_retention_days * 86_400)
    while True:
        with suppress(Unavailable):
            for stage, lag in (await asyncio.to_thread(measure, settings)).items():
                metrics.LAG_MESSAGES.labels(stage).set(lag.messages)
                metrics.LAG_SECONDS.labels(stage).set(lag.age_s)
        await asyncio.sleep(_EVERY_S)


def unread(admin: Any, settings: Settings, stage: str) -> dict[Any, range]:
    """The offsets that a stage has yet to commit, for each partition that has any."""
    described = admin.describe_topics([topic_name(settings, kind) for kind in SOURCES[stage]])
    partitions = [TopicPartition(t["name"], p["partition_index"]) for t in described for p in t["partitions"]]
    if not partitions:
        raise Unavailable("the topics do not exist; run `trapnet setup`")
    (committed,) = admin.list_group_offsets(settings.topic_prefix + stage).values()
    firsts, ends = (_offsets(admin, partitions, at) for at in (_EARLIEST, _LATEST))
    spans = {
        key: range(max(firsts[key], committed[key].offset if key in committed else 0), ends[key])
        for key in partitions
    }
    return {key: span for key, span in spans.items() if span}


def _lag(admin: Any, settings: Settings, stage: str) -> Lag:
    spans = unread(admin, settings, stage)
    age_s = 0
    for rung_s in _AGES_S if spans else ():
        then = _offsets(admin, spans, int((time.time() - rung_s) * 1_000))
        if not any(then[key] < 0 or span.start < then[key] for key, span in spans.items()):
            break
        age_s = rung_s
    return Lag(sum(map(len, spans.values())), age_s)


def _offsets(admin: Any, partitions: Iterable[Any], at: int) -> dict[Any, int]:
    found = admin.list_partition_offsets(dict.fromkeys(partitions, at))
    return {key: each.offset for key, each in found.items()}
