"""The writer, a kafka-python consumer of every topic that is stored."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from kafka import KafkaConsumer
from kafka.errors import KafkaError

from trapnet.core.errors import Unavailable
from trapnet.core.runtime.batches import STORED_TYPES
from trapnet.core.runtime.dead_letters import Flood, Sieve
from trapnet.core.runtime.kafka import (
    BATCH_BYTES,
    FETCH_BYTES,
    GATHER_S,
    client_options,
    kafka_outage,
    topic_name,
)
from trapnet.core.runtime.logs import log
from trapnet.core.runtime.process import Process
from trapnet.core.runtime.retry import blocking_through_outages
from trapnet.core.runtime.rpc import DRAIN_S
from trapnet.core.store.database import Database
from trapnet.core.store.retention import keep_tidy
from trapnet.core.store.writing import STAGE, Writer

#: A backlog is stored by this many transactions at once, since each keeps only one of the database's cores busy.
_LANES = 2


@asynccontextmanager
async def service(process: Process) -> AsyncIterator[None]:
    with Database(process.settings.database_url.get_secret_value(), size=_LANES + 1) as database:
        consumer = _Consumer(process, Writer(database, process.settings.dead_letter_limit))
        async with (
            process.running(keep_tidy(database, process.settings.waveform_retention_days)),
            process.running(consumer.run()) as task,
        ):
            yield
            await asyncio.wait([task], timeout=DRAIN_S)


class _Consumer:
    def __init__(self, process: Process, writer: Writer) -> None:
        self.process, self.writer = process, writer
        self.kinds = {topic_name(process.settings, kind): kind for kind in STORED_TYPES}
        process.health.report("kafka", "not joined yet")

    async def run(self) -> None:
        consumer = await blocking_through_outages(self.connect)
        try:
            while not self.process.stopping.is_set():
                # 1. Take what has arrived.
                if polled := await blocking_through_outages(self.poll, consumer):
                    # 2. Wait until the database has all of it.
                    backlog = sum(len(record.value or b"") for record in polled) > BATCH_BYTES // 2
                    lanes = min(_LANES, len(polled)) if backlog else 1
                    await asyncio.gather(
                        *(blocking_through_outages(self.store, polled[lane::lanes]) for lane in range(lanes))
                    )
                    # 3. Only now may the offsets move.
                    await asyncio.to_thread(self.commit, consumer)
                    if not backlog:
                        await asyncio.sleep(GATHER_S)
        except Flood as flood:
            log.error("halted", cause=str(flood))
            self.process.health.report(STAGE, str(flood))
        await asyncio.to_thread(consumer.close, False, 3_000)

    def connect(self) -> Any:
        settings = self.process.settings
        with kafka_outage():
            return KafkaConsumer(
                *self.kinds,
                **client_options(settings),
                group_id=settings.topic_prefix + STAGE,
                auto_offset_reset="earliest",
                enable_auto_commit=False,
                allow_auto_create_topics=False,
                session_timeout_ms=int(settings.kafka_session_timeout_s * 1_000),
                heartbeat_interval_ms=min(1_000, int(settings.kafka_session_timeout_s * 250)),
                request_timeout_ms=40_000,
                # This is also how long a stuck rebalance is waited for.
                max_poll_interval_ms=45_000,
                # A fetch may name only the partitions that are caught up, and then the others wait this long.
                fetch_max_wait_ms=100,
                fetch_max_bytes=8 * 2**20,
                max_partition_fetch_bytes=FETCH_BYTES,
                max_poll_records=2_000,
                metrics_enabled=False,
            )

    def poll(self, consumer: Any) -> list[Any]:
        with kafka_outage():
            polled: dict[Any, list[Any]] = consumer.poll(timeout_ms=500)
        if consumer.assignment():
            self.process.health.report("kafka", None)
        return [record for records in polled.values() for record in records]

    def store(self, records: list[Any]) -> None:
        sieve = Sieve(STAGE)
        batches = [batch for each in records for batch in sieve.decode(self.kinds[each.topic], [each.value])]
        try:
            self.writer.write(batches, sieve)
        except Unavailable as error:
            self.process.health.report("database", str(error))
            raise
        self.process.health.report("database", None)

    def commit(self, consumer: Any) -> None:
        try:
            consumer.commit(timeout_ms=5_000)
        except KafkaError as error:
            log.warning(
                "offsets not committed; the messages may be stored again, harmlessly", cause=repr(error)
            )
