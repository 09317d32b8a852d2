"""Runs the real commands, and talks to them through a real broker."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import closing, suppress
from itertools import count

import httpx
import psutil
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from personrec_services.kafka.broker import free_ports

COMMAND = [sys.executable, "-m", "personrec_services.cli"]
_numbers = count()


def event(event_type, user_id, *, time=None, **data):
    """An event as a platform would send it."""
    envelope = {"specversion": "1.0", "id": f"e{next(_numbers)}", "source": "tests", "type": event_type}
    return {**envelope, **({"time": time} if time else {}), "data": {"user_id": user_id, **data}}


def flags(**options):
    named = {f"--{name.replace('_', '-')}": value for name, value in options.items() if value is not None}
    return [name if value is True else f"{name}={value}" for name, value in named.items()]


def personrec(*arguments, check=True, env=None, prefix=(), **options):
    command = [*prefix, *COMMAND, *map(str, arguments), *flags(**options)]
    done = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, **(env or {})}, timeout=1200
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, done.stderr
    return done


def write_jsonl(path, documents):
    path.write_text("".join(f"{json.dumps(document)}\n" for document in documents))
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def last_records(path):
    """The last record of each (user, photo) in a JSONL output."""
    records = [line["data"] for line in read_jsonl(path) if line["type"] == "photo.people"]
    return {(record["user_id"], record["photo_id"]): record for record in records}


def names_in(record):
    return sorted(person["person_id"] for person in record["people"] if person["person_id"])


def eventually(condition, timeout_s=180, describe=lambda: ""):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Not so after {timeout_s} s. {describe()}"
        time.sleep(0.2)
    return value


class Reader:
    """Follows a topic as the documented consumer does: committed records only."""

    def __init__(self, address, topic, partitions):
        self._consumer = KafkaConsumer(
            bootstrap_servers=address, isolation_level="read_committed", auto_offset_reset="earliest"
        )
        self._consumer.assign([TopicPartition(topic, number) for number in range(partitions)])
        self._seen = []

    def next(self, wait_ms=1000):
        records = [record for batch in self._consumer.poll(wait_ms).values() for record in batch]
        self._seen += records
        return records

    def all(self):
        """Everything that is committed by now."""
        ends = self._consumer.end_offsets(list(self._consumer.assignment()))
        while any(self._consumer.position(partition) < end for partition, end in ends.items()):
            self.next(50)
        return self._seen

    def values(self):
        return [json.loads(record.value) for record in self.all()]

    def close(self):
        self._consumer.close()


class Topics:
    """A fresh set of the four topics, with a producer and readers."""

    def __init__(self, broker, partitions=2):
        self.broker, self.partitions = broker, partitions
        name = uuid.uuid4().hex[:8]
        kinds = {"events": partitions, "suggestions": 1, "receipts": 1, "dead_letters": 1}
        self.options = {"brokers": broker.address, **{f"{kind}_topic": f"{name}.{kind}" for kind in kinds}}
        self.group = name
        for kind, size in kinds.items():
            broker.create_topic(f"{name}.{kind}", size)
        self.producer = KafkaProducer(bootstrap_servers=broker.address)
        self.suggestions, self.receipts, self.dead_letters = (
            Reader(broker.address, f"{name}.{kind}", 1)
            for kind in ("suggestions", "receipts", "dead_letters")
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in (self.suggestions, self.receipts, self.dead_letters):
            client.close()
        self.producer.close(timeout=5)

    def send(self, *events, **options):
        futures = [
            self.producer.send(
                self.options["events_topic"],
                each if isinstance(each, bytes) else json.dumps(each).encode(),
                **{
                    "key": None if isinstance(each, bytes) else str(each["data"]["user_id"]).encode(),
                    **options,
                },
            )
            for each in events
        ]
        self.producer.flush()
        return [future.get() for future in futures]

    def photos(self):
        """What a compacted topic would hold: each key's last record, None for a tombstone."""
        return {
            tuple(json.loads(record.key)): record.value and json.loads(record.value)["data"]
            for record in self.suggestions.all()
        }

    def committed(self):
        """The group's offset and the end of each partition."""
        with closing(KafkaConsumer(bootstrap_servers=self.broker.address, group_id=self.group)) as consumer:
            partitions = [TopicPartition(self.options["events_topic"], n) for n in range(self.partitions)]
            ends = consumer.end_offsets(partitions)
            return [(consumer.committed(each) or 0, ends[each]) for each in partitions]

    def is_consumed(self):
        return all(offset == end for offset, end in self.committed())


class Service:
    """`personrec serve` in a process of its own. Options are its flags."""

    def __init__(self, topics, log, *, command=COMMAND, env=None, **options):
        self.port = free_ports(1)[0]
        defaults = {
            "consent": "assumed",
            "retrain_delay_s": 0.5,
            "session_timeout_s": 6,
            "group": topics.group,
        }
        self._command = [
            *command,
            "serve",
            *flags(**{**topics.options, **defaults, **options}, http_port=self.port),
        ]
        self._env = {**os.environ, **(env or {})}
        self.log = log

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        if self.process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                self.stop(30)
        self.kill()

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log, env=self._env)
        return self

    def get(self, path):
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{self.port}{path}", trust_env=False, timeout=30)
        return httpx.Response(599)

    def wait_until_ready(self):
        self.eventually(lambda: self.get("/readyz").status_code == 200)
        return self

    def eventually(self, condition, timeout_s=180):
        def checked():
            assert self.process.poll() is None, self.log.read_text()
            return condition()

        return eventually(checked, timeout_s, lambda: self.log.read_text()[-6000:])

    def log_lines(self):
        return [json.loads(line) for line in self.log.read_text().splitlines() if line.startswith("{")]

    def metric(self, name):
        """The sum of the samples whose line starts so."""
        lines = self.get("/metrics").text.splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(f"personrec_{name}"))

    def processes(self, title=""):
        """Its processes whose command line starts with `title`, such as "ray::ShardActor"."""
        found = []
        with suppress(psutil.NoSuchProcess):
            for process in psutil.Process(self.process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    found += [process] * " ".join(process.cmdline()).startswith(title)
        return found

    def stop(self, timeout_s=60):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(timeout_s)

    def kill(self):
        """SIGKILL for every process, as a lost machine would."""
        for process in [*self.processes(), self.process]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
