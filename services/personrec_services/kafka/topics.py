"""The live stream: a share of the events topic, and a transactional sink for each partition."""

import threading
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from kafka.errors import KafkaError

from personrec.contract.parsing import parse_event
from personrec.contract.records import Position
from personrec.errors import SetupError
from personrec.store.outbox import Entry, Queue
from personrec_services.kafka import clients
from personrec_services.kafka.binding import check_offsets
from personrec_services.kafka.group import GroupConsumer
from personrec_services.kafka.refusals import raise_if_lasting
from personrec_services.kafka.sending import Addressed, Sender
from personrec_services.settings import ServeSettings
from personrec_services.shard.messages import Message, Output, StreamError, parsed

_STUCK_AFTER_S = 20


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


class TopicStream(GroupConsumer):
    exhausted = False

    def __init__(self, settings: ServeSettings, sender: Sender, store_id: str) -> None:
        self._settings = settings
        self._sender = sender
        self._store_id = store_id
        self.sinks: dict[int, TopicSink] = {}
        self._partitions = 1
        super().__init__(settings, settings.group, settings.events_topic)

    def poll(self, wanted: bool) -> list[Message]:
        if any(sink.is_stuck for sink in self.sinks.values()):
            raise StreamError(f"A transaction has not ended in {_STUCK_AFTER_S} s.")
        return [message_of(record) for record in self.poll_records(wanted)]

    def commit(self, offsets: Mapping[int, int]) -> None:
        self.commit_offsets(offsets, self._store_id)

    def may_hold(self, queue: Queue) -> bool:
        return any(queue.may_hold(partition, self._partitions) for partition in list(self.sinks))

    def partition_of(self, entry: Entry) -> int | None:
        return partition if (partition := entry.partition(self._partitions)) in self.sinks else None

    def close(self) -> None:
        self._close_sinks()
        super().close()

    def _take_over(self) -> dict[int, str]:
        self._close_sinks()
        store_ids = super()._take_over()
        check_offsets(self._settings, self._store_id, store_ids.values())
        self._partitions = len(self._consumer.partitions_for_topic(self._topic) or store_ids)
        for partition in store_ids:
            self.sinks[partition] = TopicSink(self._settings, self._sender, partition)
        return store_ids

    def _close_sinks(self) -> None:
        sinks, self.sinks = self.sinks, {}
        for sink in sinks.values():
            sink.close()
