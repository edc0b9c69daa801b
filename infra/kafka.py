"""Apache Kafka from Maven Central, on loopback."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from infra.ports import free_port
from trapnet.core.runtime.programs import conda_programs, installed
from trapnet.core.runtime.tether import Tethered

VERSION = "4.2.2"
_CLUSTER_ID = "dHJhcG5ldC1sb2NhbC0wMQ"
_LOGGING = """
rootLogger.level = WARN
rootLogger.appenderRef.out.ref = out
appender.out.type = Console
appender.out.name = out
appender.out.layout.type = PatternLayout
appender.out.layout.pattern = %d %p %m%n
"""


class Kafka:
    """`quorum` is the controller port of every node of a cluster, of which this is number `node`."""

    def __init__(
        self,
        folder: Path,
        options: Mapping[str, object] | None = None,
        *,
        quorum: Sequence[int] = (),
        node: int = 0,
    ) -> None:
        self.folder = folder.absolute()
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        controllers = [f"127.0.0.1:{port}" for port in quorum or [free_port()]]
        self.options = {
            "node.id": node,
            "process.roles": "broker,controller",
            "controller.quorum.voters": ",".join(
                f"{node}@{address}" for node, address in enumerate(controllers)
            ),
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controllers[node]}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": len(controllers),
            "transaction.state.log.replication.factor": 1,
            "share.coordinator.state.topic.replication.factor": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1_000,
            "broker.session.timeout.ms": 3_000,
            "broker.heartbeat.interval.ms": 500,
            "log.cleaner.dedupe.buffer.size": 8 * 2**20,
            # The system then sizes them. Kafka's own 100 kB would take a batch in twenty pieces.
            "socket.receive.buffer.bytes": -1,
            "socket.send.buffer.bytes": -1,
            # With no second replica, only the disk keeps an acknowledged frame through a power cut.
            **({"log.flush.interval.messages": 1} if len(controllers) == 1 else {}),
            **(options or {}),
        }
        self._server: Tethered | None = None

    def start(self) -> None:
        """Returns once it listens."""
        self.folder.mkdir(parents=True, exist_ok=True)
        properties, logging = self.folder / "server.properties", self.folder / "log4j2.properties"
        properties.write_text("".join(f"{name}={value}\n" for name, value in self.options.items()))
        logging.write_text(_LOGGING)
        java: list[str | Path] = [
            _programs() / "java",
            f"-Dlog4j2.configurationFile={logging}",
            "-cp",
            f"{_jars()}/*",
            "-Xmx1G",
        ]
        java += ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        journal = self.folder / "kafka.log"
        with journal.open("ab") as output:
            if not (self.folder / "data/meta.properties").exists():
                command = [*java, "kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", properties]
                subprocess.run(command, stdout=output, stderr=output, check=True)
            self._server = Tethered([*java, "kafka.Kafka", properties], stdout=output, stderr=output)
        deadline = time.monotonic() + 120
        while self._server.alive and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.1)
        raise RuntimeError(f"Kafka did not start:\n{journal.read_text()[-2_000:]}")

    @property
    def alive(self) -> bool:
        return self._server is not None and self._server.alive

    def stop(self) -> None:
        if self._server:
            self._server.stop()

    def kill(self) -> None:
        if self._server:
            self._server.kill()

    close = kill


def _programs() -> Path:
    """A folder with `java` and `mvn`: the system's if Java is 17 or later, or else conda-forge's."""
    java, maven = shutil.which("java"), shutil.which("mvn")
    if java and maven and Path(java).parent == Path(maven).parent:
        banner = subprocess.run([java, "--version"], capture_output=True, text=True).stdout.split()
        if banner[1:] and int(banner[1].split(".")[0]) >= 17:
            return Path(java).parent
    return conda_programs("java", ["openjdk 17.*", "maven"])


def _jars() -> Path:
    def fetch(folder: Path) -> None:
        programs, pom = _programs(), Path(__file__).with_name("kafka.pom.xml")
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={folder}", f"-Dkafka.version={VERSION}"]
        environment = {**os.environ, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
        subprocess.run([programs / "mvn", "-q", "-B", "-f", pom, *goal], env=environment, check=True)

    return installed(f"kafka-{VERSION}", fetch)
