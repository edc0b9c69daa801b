"""Runs a stage as a Faust app, without losing a message.

Left to itself, Faust acknowledges a message whose agent failed, returns from `send` before delivery, and can
drop a message during a rebalance. So messages are acknowledged by hand, after their output is durable, and
offsets are checked for gaps.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, Generic

import faust
from aiokafka.errors import KafkaError

from trapnet.core.errors import TrapnetError, Unavailable
from trapnet.core.runtime import metrics
from trapnet.core.runtime.batches import B, Batch, joined, split
from trapnet.core.runtime.dead_letters import Flood, FloodGuard, Sieve
from trapnet.core.runtime.kafka import (
    BATCH_BYTES,
    DEAD_LETTER_BYTES,
    FETCH_BYTES,
    GATHER_S,
    METADATA_AGE_MS,
    require_topics,
    topic_name,
)
from trapnet.core.runtime.logs import log
from trapnet.core.runtime.process import Process
from trapnet.core.runtime.retry import blocking_through_outages, through_outages
from trapnet.core.runtime.tls import kafka_context

Stage = Callable[[B], Iterable[Batch]]

#: One round takes what has arrived, up to about this much, so a lone frame is prompt and a backlog is cheap.
ROUND_BYTES = 3 * 2**20
#: No more is fetched while this much waits. One fetch brings up to FETCH_BYTES from each partition.
_HELD_BYTES = ROUND_BYTES * 3 // 2
_PREFETCH_BACKOFF_S = 10
_STOP_S = 10


@asynccontextmanager
async def faust_stage(
    process: Process, name: str, source: type[B], stage: Callable[[], Awaitable[Stage[B]]]
) -> AsyncIterator[None]:
    """Feed the `source` topic to the function that `stage` gives, which it may change between rounds."""
    runner = _Runner(process, name, source, stage)
    app = runner.app
    process.health.report("kafka", "not joined yet")

    async def joined_group(*_args: Any, **_kwargs: Any) -> None:
        process.health.report("kafka", None)

    async def watch() -> None:
        await blocking_through_outages(require_topics, process.settings)
        runner.pace_fetches()
        await app.start()
        await app.wait_until_stopped()
        raise TrapnetError(f"the Faust app stopped: {app.crash_reason!r}")

    app.on_partitions_assigned.connect(joined_group)
    app.agent(app.topic(topic_name(process.settings, source)), name=name)(runner.receive)
    try:
        async with process.running(runner.work()):
            async with process.running(watch()):
                yield
            # Faust waits for what is in hand and commits it, but would wait for ever during an outage.
            with suppress(TimeoutError):
                await asyncio.wait_for(app.stop(), _STOP_S)
    finally:
        process.abandon_threads = True


class _Runner(Generic[B]):
    def __init__(
        self, process: Process, name: str, source: type[B], stage: Callable[[], Awaitable[Stage[B]]]
    ) -> None:
        self.process, self.name, self.source, self.stage = process, name, source, stage
        self.guard = FloodGuard(process.settings.dead_letter_limit)
        self.app = _new_app(process, name)
        self.waiting: deque[faust.EventT[Any]] = deque()
        self.waiting_bytes = 0
        self.arrived, self.has_room = asyncio.Event(), asyncio.Event()
        self.has_room.set()
        #: For each partition, the group's generation and the offset due next.
        self.due: dict[Any, tuple[int | None, int]] = {}

    def pace_fetches(self) -> None:
        """Hold fetches back by the bytes in hand. Faust's own way idles a second each time its buffer fills."""
        consumer: Any = self.app.consumer
        fetch = consumer._getmany

        async def paced(active_partitions: Any, timeout: float) -> Any:
            # Otherwise aiokafka soon asks for just the partitions that are caught up, and waits 1.5 s on them.
            consumer._thread._consumer._fetcher._prefetch_backoff = _PREFETCH_BACKOFF_S
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self.has_room.wait()
            return await fetch(active_partitions, timeout) if self.has_room.is_set() else {}

        consumer._getmany = paced

    async def receive(self, stream: Any) -> None:
        async for event in stream.noack().events():
            try:
                await self.require_no_gap(event.message)
            except Exception as error:
                self.process.fail(error)
                await asyncio.Event().wait()
            self.waiting.append(event)
            self.hold(_size(event))

    def hold(self, size: int) -> None:
        self.waiting_bytes += size
        for signal, holds in (
            (self.arrived, self.waiting),
            (self.has_room, self.waiting_bytes < _HELD_BYTES),
        ):
            signal.set() if holds else signal.clear()

    def take_round(self) -> list[faust.EventT[Any]]:
        events, size = [], 0
        while self.waiting and size < ROUND_BYTES:
            events.append(self.waiting.popleft())
            size += _size(events[-1])
        self.hold(-size)
        return events

    async def require_no_gap(self, message: Any) -> None:
        consumer: Any = self.app.consumer
        generation, due = self.due.get(message.tp, (None, 0))
        if generation != message.generation_id:
            due = consumer._committed_offset.get(message.tp) or 0
        if message.offset > due:
            if message.offset > (await consumer.earliest_offsets(message.tp))[message.tp]:
                raise TrapnetError(f"Faust skipped offset {due} of {message.tp}; a restart reads it again")
            if due:
                log.error(
                    "retention deleted unread messages", topic=message.topic, count=message.offset - due
                )
                # Faust commits nothing beyond a gap.
                consumer._committed_offset[message.tp] = message.offset
        self.due[message.tp] = (message.generation_id, message.offset + 1)

    async def work(self) -> None:
        try:
            while True:
                # 1. Take what has arrived.
                await self.arrived.wait()
                events = self.take_round()
                # 2. Compute, off the event loop.
                stage = await through_outages(self.stage)
                outputs = await asyncio.to_thread(self.compute, stage, [e.message.value for e in events])
                # 3. Wait until Kafka has all of it.
                await through_outages(partial(self.deliver, outputs))
                # 4. Only now may the offsets move.
                for event in events:
                    event.ack()
                if self.waiting_bytes < ROUND_BYTES:
                    await asyncio.sleep(GATHER_S)
        except Flood as flood:
            log.error("halted", cause=str(flood))
            self.process.health.report(self.name, str(flood))

    def compute(self, stage: Stage[B], messages: Sequence[bytes | None]) -> list[tuple[str, bytes]]:
        sieve = Sieve(self.name)
        with metrics.STAGE_SECONDS.labels(self.name).time():
            batches = joined(sieve.decode(self.source, messages))
            outputs = [output for batch in batches for output in sieve.apply(stage, batch)]
        self.guard.check(sieve)
        return [
            (topic_name(self.process.settings, type(part)), part.encode())
            for output in joined([*outputs, sieve.letters])
            for part in split(output, BATCH_BYTES)
        ]

    async def deliver(self, outputs: Sequence[tuple[str, bytes]]) -> None:
        try:
            send = self.app.producer.send
            await asyncio.gather(
                *[await send(topic, None, data, None, None, None) for topic, data in outputs]
            )
        except (KafkaError, faust.exceptions.ProducerSendError, OSError) as error:
            raise Unavailable(f"Kafka cannot store now ({error!r:.200})") from error


def _size(event: faust.EventT[Any]) -> int:
    return len(event.message.value or b"") + 512


def _new_app(process: Process, name: str) -> faust.App:
    settings = process.settings
    context = kafka_context(settings)
    credentials: Any = context and faust.SSLCredentials(context)
    if settings.kafka_username:
        credentials = faust.SASLCredentials(
            username=settings.kafka_username,
            password=settings.kafka_password.get_secret_value(),
            mechanism=settings.kafka_sasl_mechanism,
            ssl_context=context,
        )
    app = faust.App(
        settings.topic_prefix + name,
        broker=[f"kafka://{server}" for server in settings.kafka_servers.split(",")],
        broker_credentials=credentials,
        key_serializer="raw",
        value_serializer="raw",
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        table_standby_replicas=0,
        consumer_auto_offset_reset="earliest",
        consumer_metadata_max_age_ms=METADATA_AGE_MS,
        producer_metadata_max_age_ms=METADATA_AGE_MS,
        broker_commit_interval=0.5,
        broker_session_timeout=settings.kafka_session_timeout_s,
        broker_heartbeat_interval=min(1, settings.kafka_session_timeout_s / 4),
        broker_request_timeout=30,
        # `pace_fetches` bounds what is held, in bytes.
        broker_max_poll_records=4_096,
        stream_buffer_maxsize=16_384,
        consumer_max_fetch_size=FETCH_BYTES,
        stream_recovery_delay=0,
        producer_acks=-1,
        producer_max_request_size=DEAD_LETTER_BYTES,
        producer_request_timeout=10,
    )
    app.finalize()
    return app
