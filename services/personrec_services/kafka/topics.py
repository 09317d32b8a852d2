"""The live stream: a share of the events topic, and a transactional outlet for each partition."""

import logging
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError
from kafka.partitioner import murmur2

from personrec.contract.parsing import parse_event
from personrec.contract.records import Position
from personrec.errors import SetupError
from personrec_services.kafka import clients
from personrec_services.kafka.binding import check_offsets
from personrec_services.kafka.refusals import raise_if_lasting
from personrec_services.kafka.sending import Addressed, Sender
from personrec_services.settings import ServeSettings
from personrec_services.shard.messages import Message, Output, StreamError, parsed

log = logging.getLogger(__name__)
_POLL_MS = 100
_JOIN_POLL_MS = 1_000
_STUCK_AFTER_S = 20
_CALL_TIMEOUT_MS = 10_000


@contextmanager
def _stream_errors() -> Iterator[None]:
    try:
        yield
    except KafkaError as error:
        raise_if_lasting(error)
        raise StreamError(repr(error)) from error


def message_of(record: Any) -> Message:
    position = Position(origin=record.topic, partition=record.partition, offset=record.offset)
    parse = partial(parse_event, headers=clients.headers_of(record), published=clients.time_of(record))
    return parsed(position, record.value or b"", parse)


class TopicSink:
    """Its producer is named after the partition, so opening it fences the partition's former owner."""

    def __init__(self, settings: ServeSettings, sender: Sender, partition: int) -> None:
        self._sender = sender
        name = f"{settings.group}-{settings.events_topic}-{partition}"
        self._producer = clients.producer(settings, transactional_id=name, linger_ms=2, batch_size=2**17)
        try:
            self._producer.init_transactions()
        except KafkaError:
            clients.abandon(self._producer)  # Left alive, it would go on trying, and fence a later owner.
            raise
        self._waiting: list[Addressed] = []
        self._waiting_lock, self._sending_lock = threading.Lock(), threading.Lock()
        self._closed = False
        self._failed = False
        self._refusal: SetupError | None = None
        self._sending_since_s: float | None = None

    @property
    def is_stuck(self) -> bool:
        """After a broker restart the client can wait for ever on a transaction, and it takes no time-out."""
        since_s = self._sending_since_s
        return since_s is not None and time.monotonic() - since_s > _STUCK_AFTER_S

    def send(self, outputs: Sequence[Output]) -> None:
        """Callers that wait together share one transaction."""
        records = [self._sender.addressed(output) for output in outputs]
        with self._waiting_lock:
            self._waiting += records
        with self._sending_lock:
            if self._closed or self._failed:
                raise self._refusal or StreamError("The partition's producer is closed.")
            with self._waiting_lock:
                batch, self._waiting = self._waiting, []
            # Should this fail, the callers whose records it took must fail too.
            self._failed, self._sending_since_s = True, time.monotonic()
            try:
                self._transact(batch)
            except SetupError as error:
                self._refusal = error
                raise
            except Exception as error:  # A producer closed meanwhile raises more than KafkaError.
                raise_if_lasting(error)
                raise StreamError(repr(error)) from error
            self._failed, self._sending_since_s = False, None

    def _transact(self, batch: Sequence[Addressed]) -> None:
        if batch:
            self._producer.begin_transaction()
            self._sender.send(self._producer, batch)
            self._producer.commit_transaction()

    def close(self) -> None:
        self._closed = True
        clients.abandon(self._producer)


class _Rebalances(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's I/O thread, where nothing slow may be done, so it only takes note."""

    def __init__(self) -> None:
        self.happened = threading.Event()
        self.joining = True

    def on_partitions_revoked(self, revoked: object) -> None:
        self.joining = True

    def on_partitions_lost(self, lost: object) -> None:
        self.joining = True

    def on_partitions_assigned(self, assigned: object) -> None:
        self.joining = False
        self.happened.set()


class TopicStream:
    exhausted = False

    def __init__(self, settings: ServeSettings, sender: Sender, store_id: str) -> None:
        self._settings = settings
        self._sender = sender
        self._store_id = store_id
        self._rebalances = _Rebalances()
        self.sinks: dict[int, TopicSink] = {}
        self._finished: dict[int, int] = {}
        self._handed_out: dict[int, int] = {}
        with _stream_errors():
            clients.recheck_topics(settings, settings.topics)
            self._consumer = clients.group_consumer(settings, settings.group, settings.session_timeout_s)
            self._consumer.subscribe([settings.events_topic], listener=self._rebalances)

    @property
    def joined(self) -> bool:
        return not self._rebalances.joining

    def poll(self, wanted: bool) -> list[Message]:
        if any(sink.is_stuck for sink in self.sinks.values()):
            raise StreamError(f"A transaction has not ended in {_STUCK_AFTER_S} s.")
        with _stream_errors():
            assigned = self._consumer.assignment()
            (self._consumer.resume if wanted else self._consumer.pause)(*assigned)
            batches = self._consumer.poll(_JOIN_POLL_MS if self._rebalances.joining else _POLL_MS)
            if self._rebalances.happened.is_set():
                self._take_over()
                return []
        self._handed_out |= {key.partition: batch[-1].offset + 1 for key, batch in batches.items() if batch}
        return [message_of(record) for batch in batches.values() for record in batch]

    def _take_over(self) -> None:
        """Start every partition afresh. One that we keep has kept its position, ahead of unfinished work."""
        self._rebalances.happened.clear()
        self._close_sinks()
        self._handed_out.clear()
        assigned = sorted(self._consumer.assignment())
        for partition in assigned:
            committed = self._consumer.committed(partition, metadata=True, timeout_ms=_CALL_TIMEOUT_MS)
            check_offsets(self._settings, self._store_id, [committed.metadata] if committed else [])
            offset = self._finished[partition.partition] = max(
                committed.offset if committed else 0, self._finished.get(partition.partition, 0)
            )
            if offset:
                self._consumer.seek(partition, offset)
            else:
                self._consumer.seek_to_beginning(partition)
        for partition in assigned:
            self.sinks[partition.partition] = TopicSink(self._settings, self._sender, partition.partition)
        log.info("Partitions assigned", extra={"partitions": list(self.sinks)})

    def commit(self, offsets: Mapping[int, int]) -> None:
        if self._rebalances.joining:
            return
        try:
            reached = {number: self._reached(number, offsets.get(number, 0)) for number in self.sinks}
            moved = {number: offset for number, offset in reached.items() if offset > self._finished[number]}
            marks = {
                self._partition(number): OffsetAndMetadata(offset, self._store_id, -1)
                for number, offset in moved.items()
            }
            if marks:
                self._consumer.commit(marks, timeout_ms=_CALL_TIMEOUT_MS)
        except KafkaError as error:  # The next commit covers these too; at worst they are delivered again.
            raise_if_lasting(error)
            log.warning("Offsets were not committed", extra={"cause": repr(error)})
        else:
            self._finished |= moved

    def _reached(self, number: int, finished: int) -> int:
        """Once every message is finished, that includes what no poll returns: a transaction's marker, and
        the messages of one that was aborted."""
        if finished < self._handed_out.get(number, 0):
            return finished
        return int(self._consumer.position(self._partition(number), timeout_ms=0) or finished)

    def lag(self) -> Mapping[int, int]:
        owned = self._consumer.assignment()
        ends = {each.partition: self._consumer.highwater(each) for each in owned}
        # A paused partition is not fetched, so its end must be asked for.
        with suppress(KafkaError):
            if paused := list(self._consumer.paused()):
                asked = self._consumer.end_offsets(paused, timeout_ms=_JOIN_POLL_MS)
                ends |= {each.partition: end for each, end in asked.items()}
        return {
            number: max(end - self._finished.get(number, 0), 0)
            for number, end in ends.items()
            if end is not None
        }

    def partition_of(self, user_id: str) -> int:
        with _stream_errors():
            count = len(self._consumer.partitions_for_topic(self._settings.events_topic) or ())
        return int(murmur2(user_id.encode()) & 0x7FFFFFFF) % max(count, 1)

    def close(self) -> None:
        self._close_sinks()
        with suppress(KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=_CALL_TIMEOUT_MS)

    def _close_sinks(self) -> None:
        sinks, self.sinks = self.sinks, {}
        for sink in sinks.values():
            sink.close()

    def _partition(self, number: int) -> TopicPartition:
        return TopicPartition(self._settings.events_topic, number)
