"""Kafka through kafka-python: the topics, and a producer that answers once a batch is durable."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaProducer
from kafka.admin import ConfigResource
from kafka.errors import KafkaError, TopicAlreadyExistsError

from trapnet.core.errors import Unavailable
from trapnet.core.runtime.batches import BATCH_TYPES, Batch, DeadLetterBatch, split
from trapnet.core.runtime.health import Health
from trapnet.core.runtime.retry import blocking_through_outages
from trapnet.core.runtime.settings import Settings
from trapnet.core.runtime.tls import kafka_context

#: What a message aims at. It may be larger by one flight.
BATCH_BYTES = 1_900_000
#: What one fetch takes from a partition.
FETCH_BYTES = 2 * 2**20
MESSAGE_BYTES = 6 * 2**20
#: A dead letter wraps a whole message, and its batch may be nearly full already.
DEAD_LETTER_BYTES = 8 * 2**20
DELIVERY_TIMEOUT_S = 5
#: A round costs milliseconds however small it is, so a stage that is keeping up rests this long after one.
GATHER_S = 0.015
#: A client that asked while the brokers were coming back knows only some of them until it asks again.
METADATA_AGE_MS = 10_000

_SAFE_CONFIGS = {
    "unclean.leader.election.enable": "false",
    "cleanup.policy": "delete",
    "retention.bytes": "-1",
    # By a sender's clock, retention would delete a backlog as it arrived.
    "message.timestamp.type": "LogAppendTime",
}


def topic_name(settings: Settings, kind: type[Batch]) -> str:
    return settings.topic_prefix + kind.topic


def client_options(settings: Settings) -> dict[str, Any]:
    context = kafka_context(settings)
    options: dict[str, Any] = {"security_protocol": "SSL" if context else "PLAINTEXT", "ssl_context": context}
    if settings.kafka_username:
        options["security_protocol"] = f"SASL_{options['security_protocol']}"
        options["sasl_mechanism"] = settings.kafka_sasl_mechanism
        options["sasl_plain_username"] = settings.kafka_username
        options["sasl_plain_password"] = settings.kafka_password.get_secret_value()
    return options | {
        "bootstrap_servers": settings.kafka_servers.split(","),
        "client_id": "trapnet",
        "metadata_max_age_ms": METADATA_AGE_MS,
        "bootstrap_timeout_ms": 3_000,
        "reconnect_backoff_max_ms": 1_000,
    }


@contextmanager
def kafka_outage() -> Iterator[None]:
    """Nothing that Kafka raises is an item's fault, so all of it is an outage."""
    try:
        yield
    except (KafkaError, OSError) as error:
        raise Unavailable(f"Kafka cannot be reached or cannot store now ({error!r:.200})") from error


def create_topics(settings: Settings) -> None:
    """Make the topics that are missing. Those that exist are left as they are."""
    with kafka_outage(), closing(KafkaAdminClient(**client_options(settings))) as admin:
        replication = settings.topic_replication or min(3, len(admin.describe_cluster()["brokers"]))
        existing = admin.list_topics()
        for kind in BATCH_TYPES.values():
            configs = {
                "min.insync.replicas": min(2, replication),
                **_SAFE_CONFIGS,
                "retention.ms": settings.topic_retention_days * 86_400_000,
                "max.message.bytes": DEAD_LETTER_BYTES if kind is DeadLetterBatch else MESSAGE_BYTES,
            }
            topic = {
                "num_partitions": settings.topic_partitions,
                "replication_factor": replication,
                "configs": {name: str(value) for name, value in configs.items()},
            }
            if (name := topic_name(settings, kind)) not in existing:
                with suppress(TopicAlreadyExistsError):
                    admin.create_topics({name: topic}, wait_for_metadata=True)


def require_topics(settings: Settings) -> None:
    """Check before Faust starts: a broker may make a topic that Faust asks for, with unsafe defaults."""
    with kafka_outage(), closing(KafkaAdminClient(**client_options(settings))) as admin:
        missing = {topic_name(settings, kind) for kind in BATCH_TYPES.values()} - set(admin.list_topics())
    if missing:
        raise Unavailable(f"the topic {min(missing)} does not exist; run `trapnet setup`")


def topic_risks(settings: Settings) -> list[str]:
    """What, in the topics as they stand, could lose an acknowledged message."""
    names = [topic_name(settings, kind) for kind in BATCH_TYPES.values()]
    with kafka_outage(), closing(KafkaAdminClient(**client_options(settings))) as admin:
        partitions = [
            partition for topic in admin.describe_topics(names) for partition in topic["partitions"]
        ]
        resources = [ConfigResource("topic", name) for name in names]
        configs = admin.describe_configs(resources, config_filter="all")["topic"]
    risks = [
        f"set {setting}={value} on {name}"
        for name in names
        for setting, value in _SAFE_CONFIGS.items()
        if configs[name][setting]["value"] != value
    ]
    if any(len(partition["isr_nodes"]) < 2 for partition in partitions):
        risks.append("some partitions have one copy, which a lost disk would take with it")
    return risks


class Publisher:
    """Sends batches to their topics. Writes are idempotent and unordered, so any partition will do."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._producer: Any = None
        self._sent = 0

    async def run(self, health: Health) -> None:
        """Connect, for as long as that takes, and stay connected until cancelled."""
        health.report("kafka", "not reached yet")
        self._producer = await blocking_through_outages(self._new_producer)
        health.report("kafka", None)
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.to_thread(self._producer.close, 1)

    async def publish(self, batches: Sequence[Batch]) -> None:
        """Returns once every in-sync replica has the batches. Raises Unavailable within seconds otherwise."""
        if self._producer is None:
            raise Unavailable("Kafka has not been reached yet")
        await asyncio.to_thread(self._publish, batches)

    def _publish(self, batches: Sequence[Batch]) -> None:
        with kafka_outage():
            deliveries = []
            for batch in batches:
                topic = topic_name(self._settings, type(batch))
                partitions = sorted(self._producer.partitions_for(topic))
                for part in split(batch, BATCH_BYTES):
                    self._sent += 1
                    partition = partitions[self._sent % len(partitions)]
                    deliveries.append(self._producer.send(topic, part.encode(), partition=partition))
            for delivery in deliveries:
                delivery.get(DELIVERY_TIMEOUT_S + 1)

    def _new_producer(self) -> Any:
        with kafka_outage():
            return KafkaProducer(
                **client_options(self._settings),
                acks="all",
                # Repeats are harmless here, and an idempotent producer can be left unusable by an outage.
                enable_idempotence=False,
                allow_auto_create_topics=False,
                max_request_size=DEAD_LETTER_BYTES,
                max_block_ms=2_000,
                request_timeout_ms=DELIVERY_TIMEOUT_S * 800,
                delivery_timeout_ms=DELIVERY_TIMEOUT_S * 1_000,
                metrics_enabled=False,
            )
