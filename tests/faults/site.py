"""A streaming installation on servers of its own, the faults that can befall it, and its supervisor."""

import asyncio
import resource
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace

import psutil
import psycopg
from kafka import KafkaProducer

from infra.kafka import Kafka
from infra.ports import free_port
from infra.stack import Service
from infra.timescale import timescale
from tests.core.runtime.samples import accepted
from tests.faults.relay import Relay
from tests.platforms import Streaming, eventually, flight_items
from trapnet.core.errors import TrapnetError, Unavailable
from trapnet.core.runtime import lag
from trapnet.core.runtime.settings import Settings

PIPELINE = ("gateway", "features", "classifier", "writer", "query")
CONSUMERS = ("features", "classifier", "writer")
SESSION_TIMEOUT_S = 3


class Site:
    def __init__(self, folder, brokers=1):
        self.folder, self.brokers = folder, brokers
        self.poisoned = 0
        #: What the supervisor must leave down for now.
        self.held = set()
        self._turn = threading.Lock()

    def __enter__(self):
        with ExitStack() as stack:
            self.disk = stack.enter_context(_small_disk(self.folder / "disk"))
            self.database = stack.enter_context(closing(timescale(self.folder / "disk/data")))
            self.database.start()
            self.relays = [stack.enter_context(closing(Relay(socket.AF_UNIX, str(self.database.socket))))]
            quorum = [free_port() for _ in range(self.brokers)]
            self.kafkas = [
                Kafka(self.folder / f"kafka-{n}", quorum=quorum, node=n) for n in range(self.brokers)
            ]
            for kafka in self.kafkas:
                relay = stack.enter_context(closing(Relay(socket.AF_INET, ("127.0.0.1", kafka.port))))
                # Brokers reach each other directly; only the services go through the relay.
                kafka.options["listeners"] += f",BROKERS://127.0.0.1:{free_port()}"
                kafka.options["listener.security.protocol.map"] += ",BROKERS:PLAINTEXT"
                kafka.options["inter.broker.listener.name"] = "BROKERS"
                kafka.options["advertised.listeners"] = kafka.options["listeners"].replace(
                    kafka.address, f"127.0.0.1:{relay.port}"
                )
                self.relays.append(relay)
                stack.callback(kafka.kill)
            _together(kafka.start for kafka in self.kafkas)
            self.servers = ",".join(f"127.0.0.1:{relay.port}" for relay in self.relays[1:])
            url = f"postgresql://trapnet@127.0.0.1:{self.relays[0].port}/postgres?sslmode=disable"
            self.platform = Streaming(
                self.folder / "logs",
                self.servers,
                url,
                kafka_session_timeout_s=SESSION_TIMEOUT_S,
                topic_replication=self.brokers,
            )
            stack.callback(self.platform.stack.close)
            self.services = self.platform.start(PIPELINE).stack.services
            self.prefix = self.platform.stack.settings["TRAPNET_TOPIC_PREFIX"]
            stack.enter_context(self._supervised())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_error):
        self._stack.close()

    def settle(self, timeout_s=180):
        """Wait until every stage has committed all that it was sent."""

        def drained():
            with suppress(Unavailable):
                settings = Settings(kafka_servers=self.servers, topic_prefix=self.prefix)
                return not any(each.messages for each in lag.measure(settings).values()) or time.sleep(0.5)

        eventually(drained, timeout_s)

    def ask(self, query):
        with psycopg.connect(self.database.url()) as connection:
            return connection.execute(query).fetchone()[0]

    def wait_for_progress(self, timeout_s=180):
        """Wait until a frame that reaches the gateway after this call has been stored with its answer."""
        began = time.time()

        def stored():
            with suppress(psycopg.OperationalError):
                newest = self.ask(
                    "SELECT max(received_at) FROM flights, (SELECT flown_at[cardinality(flown_at)] AS at"
                    " FROM arrivals ORDER BY arrived_at DESC LIMIT 1) last WHERE flown_at = at"
                )
                if newest and newest.timestamp() > began:
                    return True
            return time.sleep(0.2)

        eventually(stored, timeout_s)

    @contextmanager
    def down(self, *parts):
        """Kill these services or servers, and let the supervisor have them back on leaving."""
        with self._turn:
            self.held.update(parts)
            for part in parts:
                if part is self.database:
                    _kill_family(part.pid)
                part.kill()
        try:
            yield
        finally:
            self.held.difference_update(parts)

    # Each fault takes a seeded random.Random, and returns once its cause is gone.

    def kill_service(self, random, name=None):
        with self.down(self.services[name or random.choice(PIPELINE)]):
            time.sleep(random.uniform(0, 1))

    def kill_kafka(self, random):
        with self.down(*self.kafkas):
            time.sleep(random.uniform(0, 3))

    def lose_one_broker(self, random):
        with self.down(random.choice(self.kafkas)):
            self.wait_for_progress()

    def kill_database(self, random):
        with self.down(self.database):
            time.sleep(random.uniform(0, 3))

    def freeze_consumer(self, random):
        process = self.services[random.choice(CONSUMERS)].child.process
        process.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_TIMEOUT_S + 1.5)
        process.send_signal(signal.SIGCONT)

    def add_and_remove_replica(self, random):
        replica = Service(random.choice(CONSUMERS), self.platform.stack.settings, self.folder / "logs")
        replica.start()
        try:
            replica.wait_ready()
            time.sleep(random.uniform(0.5, 2))
        finally:
            random.choice([replica.stop, replica.kill])()

    def cut_connections(self, random):
        relays = random.choice([self.relays[:1], self.relays[1:], self.relays])
        for refusing in (True, False):
            for relay in relays:
                relay.refusing = refusing
                relay.cut()
            time.sleep(refusing * random.uniform(0.5, 3))

    def fill_disk(self, _random):
        with self.disk(self.database):
            time.sleep(4)

    def send_poison(self, random):
        """Bytes that are no batch, on every topic, and a batch whose one frame is silent."""
        frames = accepted(flight_items(1, seed=random.getrandbits(32)), trap_id=10**6)
        silent = replace(frames, waveforms=replace(frames.waveforms, data=frames.waveforms.data * 0))
        topics = ("frames", "features", "detections", "telemetry", "dead-letters")
        messages = [
            ("frames", silent.encode()),
            *((topic, b"\xff" + random.randbytes(99)) for topic in topics),
        ]
        with closing(KafkaProducer(bootstrap_servers=self.servers.split(","), acks="all")) as producer:
            for topic, data in messages:
                producer.send(self.prefix + topic, data).get(120)
        # Two stages read the frames.
        self.poisoned += len(messages) + 2

    @contextmanager
    def _supervised(self):
        """Start again whatever dies, as Kubernetes would, and do nothing else."""
        stop = threading.Event()

        def supervise():
            while not stop.wait(0.2):
                with self._turn, suppress(TrapnetError, RuntimeError):
                    parts = [self.database, *self.kafkas, *self.services.values()]
                    _together(part.start for part in parts if not part.alive and part not in self.held)

        (thread := threading.Thread(target=supervise, daemon=True)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


def _together(calls):
    async def each():
        await asyncio.gather(*map(asyncio.to_thread, calls))

    asyncio.run(each())


def _family(pid):
    with suppress(psutil.NoSuchProcess):
        return [parent := psutil.Process(pid), *parent.children()]
    return []


def _kill_family(pid):
    for process in _family(pid):
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def _small_disk(folder):
    """Yields `full(database)`, a context in which the database has no room to write.

    Root gets a real file system that fills. Others cannot mount one, and get a limit on the size of files.
    """
    folder.mkdir(parents=True)
    mounted = not subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=12g", "tmpfs", folder], capture_output=True
    ).returncode

    @contextmanager
    def full(database):
        def allow(size):
            if mounted:
                subprocess.run(["mount", "-o", f"remount,size={size}", folder], check=True)
                return
            for process in _family(database.pid):
                with suppress(psutil.NoSuchProcess):
                    process.rlimit(psutil.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        def fill():
            # The database may grow between measuring and shrinking.
            with suppress(subprocess.CalledProcessError):
                allow(shutil.disk_usage(folder).used + 2**16 if mounted else 0)
                return True

        eventually(fill)
        try:
            yield
        finally:
            allow(12 * 2**30 if mounted else resource.RLIM_INFINITY)

    try:
        yield full
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)
