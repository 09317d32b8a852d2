"""A real single-node Apache Kafka on loopback, for trying the service and for its tests."""

import base64
import re
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Self

from filelock import FileLock
from kafka import KafkaAdminClient
from kafka.errors import TopicAlreadyExistsError

from personrec.errors import SetupError

KAFKA_VERSION = "4.2.0"
_MIN_JAVA = 17
_START_TIMEOUT_S = 120
_STOP_TIMEOUT_S = 30

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>personrec</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""

_JVM_OPTIONS = (
    "-Xmx512m",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
)

_PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "INTERNAL",
    "listener.security.protocol.map": "CLIENT:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": "1",
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "log.cleaner.dedupe.buffer.size": str(8 << 20),
    # After a kill, the broker may not register again until its former session has run out.
    "broker.session.timeout.ms": "4000",
    "broker.heartbeat.interval.ms": "300",
    "metric.reporters": "",
}


class Broker:
    """Keeps its topics in `data_dir`, and Kafka's jars in `cache_dir`.

    `address` is the listener named CLIENT. Topics are made through another, so `extra_properties` may put
    SASL or TLS on it. `format_args` go to Kafka's storage tool, for example `--add-scram`.
    """

    def __init__(
        self,
        data_dir: Path,
        cache_dir: Path,
        port: int | None = None,
        extra_properties: Mapping[str, str] = {},
        format_args: Sequence[str] = (),
    ) -> None:
        client_port, internal_port, controller_port = free_ports(3)
        self.address = f"127.0.0.1:{port or client_port}"
        self.log_path = data_dir / "kafka.log"
        self._internal_address = f"127.0.0.1:{internal_port}"
        self._data_dir = data_dir.absolute()
        self._cache_dir = cache_dir
        self._format_args = format_args
        self._process: subprocess.Popen[bytes] | None = None
        listeners = f"CLIENT://{self.address},INTERNAL://{self._internal_address}"
        self._properties = {
            **_PROPERTIES,
            "log.dirs": str(self._data_dir / "topics"),
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{controller_port}",
            "advertised.listeners": listeners,
            "controller.quorum.voters": f"1@127.0.0.1:{controller_port}",
            **extra_properties,
        }

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Returns once clients can use the broker. Topics from an earlier run are kept."""
        java = [_java(), *_JVM_OPTIONS, "-cp", str(_jars(self._cache_dir) / "*")]
        self._data_dir.mkdir(parents=True, exist_ok=True)
        config = self._data_dir / "server.properties"
        lines = (f"{key}={value}\n" for key, value in self._properties.items())
        config.write_text("".join(lines), encoding="latin-1", errors="backslashreplace")
        with self.log_path.open("wb") as log:
            if not (self._data_dir / "topics" / "meta.properties").exists():
                cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
                tool = [
                    "kafka.tools.StorageTool",
                    "format",
                    f"--cluster-id={cluster_id}",
                    f"--config={config}",
                ]
                if subprocess.run([*java, *tool, *self._format_args], stdout=log, stderr=log).returncode:
                    raise self._failure()
            self._process = subprocess.Popen([*java, "kafka.Kafka", config], stdout=log, stderr=log)
        with ExitStack() as unless_ready:
            unless_ready.callback(self.kill)
            deadline = time.monotonic() + _START_TIMEOUT_S
            while b"Kafka Server started" not in self.log_path.read_bytes():
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise self._failure()
                time.sleep(0.1)
            unless_ready.pop_all()

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_TIMEOUT_S)
        self.kill()

    def kill(self) -> None:
        if self._process:
            self._process.kill()
        self.wait()

    def wait(self) -> None:
        """Blocks until the broker has ended."""
        if self._process:
            self._process.wait()

    def create_topic(self, name: str, partitions: int, compacted: bool = False) -> None:
        """A topic that exists is left as it is."""
        topic = {
            "num_partitions": partitions,
            "replication_factor": 1,
            "configs": {"cleanup.policy": "compact" if compacted else "delete"},
        }
        admin = KafkaAdminClient(bootstrap_servers=self._internal_address)
        with closing(admin), suppress(TopicAlreadyExistsError):
            admin.create_topics({name: topic}, wait_for_metadata=True)

    def _failure(self) -> SetupError:
        causes = re.findall(r"\w(?:Exception|Error): (.+)", self.log_path.read_text(errors="replace"))
        cause = f" ({causes[-1].rstrip('.')})" if causes else ""
        return SetupError(f"Kafka did not start on {self.address}{cause}; see {self.log_path}.")


def free_ports(count: int) -> list[int]:
    """Distinct loopback ports that nothing listens on just now."""
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def _java() -> str:
    java = shutil.which("java")
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(\d+)', banner)
    if not java or not version or int(version[1]) < _MIN_JAVA:
        raise SetupError(f"Kafka needs Java {_MIN_JAVA} or later: install it and put `java` on PATH.")
    return java


def _jars(cache_dir: Path) -> Path:
    """The folder of Kafka's jars, copied on first use. It appears whole or not at all."""
    jars = cache_dir / f"kafka-{KAFKA_VERSION}"
    cache_dir.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{jars}.lock"):
        if jars.is_dir():
            return jars
        maven = shutil.which("mvn")
        if not maven:
            raise SetupError("Kafka's jars are fetched once with Maven: install it and put `mvn` on PATH.")
        with tempfile.TemporaryDirectory(dir=cache_dir) as work:
            Path(work, "pom.xml").write_text(_POM)
            command = [maven, "--batch-mode", "--quiet", "dependency:copy-dependencies"]
            result = subprocess.run(command, cwd=work, capture_output=True, text=True)
            if result.returncode:
                cause = (result.stdout + result.stderr).strip().partition("\n")[0]
                raise SetupError(f"Maven could not fetch Kafka {KAFKA_VERSION}; check its settings: {cause}")
            Path(work, "target", "dependency").rename(jars)
    return jars
