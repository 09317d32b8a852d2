"""A member of a consumer group, for a shard or the bridge: polling, rebalances, offsets and lag."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from personrec_services.kafka import clients
from personrec_services.kafka.refusals import raise_if_lasting
from personrec_services.settings import BridgeSettings, ServeSettings
from personrec_services.shard.messages import StreamError

log = logging.getLogger(__name__)
_POLL_MS = 100
_JOIN_POLL_MS = 1_000  # A join that completes between two polls is begun again.
_SHORT_TIMEOUT_MS = 1_000


@contextmanager
def stream_errors() -> Iterator[None]:
    """Turns Kafka's errors into SetupError if they are lasting, and otherwise into StreamError."""
    try:
        yield
    except KafkaError as error:
        raise_if_lasting(error)
        raise StreamError(repr(error)) from error


class GroupConsumer(ConsumerRebalanceListener):  # type: ignore[misc]
    """One thread calls its methods. The listeners run on the client's I/O thread, so they only set flags."""

    def __init__(self, settings: ServeSettings | BridgeSettings, group: str, topic: str) -> None:
        self.joined = self._reassigned = False
        self._topic = topic
        self._committed: dict[int, int] = {}
        self._polled_to: dict[int, int] = {}
        """For each assigned partition, the offset after the last record that a poll has returned."""
        session_ms = int(settings.session_timeout_s * 1000)
        with stream_errors():
            clients.recheck_topics(settings, settings.topics)
            self._consumer = clients.consumer(
                settings,
                group_id=group,
                session_timeout_ms=session_ms,
                heartbeat_interval_ms=min(session_ms // 5, 3_000),
                request_timeout_ms=max(30_000, session_ms + 5_000),
            )
            self._consumer.subscribe([topic], listener=self)

    def on_partitions_revoked(self, revoked: object) -> None:
        self.joined = False

    on_partitions_lost = on_partitions_revoked

    def on_partitions_assigned(self, assigned: object) -> None:
        self._reassigned = self.joined = True

    def poll_records(self, wanted: bool = True, max_records: int | None = None) -> list[Any]:
        """Returns the next records. Unless they are `wanted`, it only stays in the group."""
        with stream_errors():
            (self._consumer.resume if wanted else self._consumer.pause)(*self._consumer.assignment())
            batches = self._consumer.poll(_POLL_MS if self.joined else _JOIN_POLL_MS, max_records=max_records)
            if self._reassigned:
                self._take_over()
                return []
        self._polled_to |= {key.partition: batch[-1].offset + 1 for key, batch in batches.items() if batch}
        return [record for batch in batches.values() for record in batch]

    def _take_over(self) -> dict[int, str]:
        """Seeks to the committed offsets, and returns their metadata by partition."""
        # Even a partition that we keep must seek, since its position is past any unfinished work.
        self._reassigned = False
        metadata: dict[int, str] = {}
        for partition in sorted(self._consumer.assignment()):
            number = partition.partition
            stored = self._consumer.committed(partition, metadata=True, timeout_ms=clients.CALL_TIMEOUT_MS)
            metadata[number] = stored.metadata if stored else ""
            self._committed[number] = max(stored.offset if stored else 0, self._committed.get(number, 0))
            if self._committed[number]:
                self._consumer.seek(partition, self._committed[number])
            else:
                self._consumer.seek_to_beginning(partition)
        self._polled_to = dict.fromkeys(metadata, 0)
        log.info("Partitions assigned", extra={"partitions": list(metadata)})
        return metadata

    def commit_offsets(self, unfinished: Mapping[int, int] | None = None, metadata: str = "") -> None:
        """Commits up to each partition's lowest unfinished offset; by default, all that was polled."""
        if not self.joined or self._reassigned:
            return
        offsets = self._polled_to if unfinished is None else unfinished
        try:
            reached = {number: self._reached(number, offsets.get(number, 0)) for number in self._polled_to}
            moved = {number: offset for number, offset in reached.items() if offset > self._committed[number]}
            if moved:
                commits = {
                    TopicPartition(self._topic, number): OffsetAndMetadata(offset, metadata, -1)
                    for number, offset in moved.items()
                }
                self._consumer.commit(commits, timeout_ms=clients.CALL_TIMEOUT_MS)
                self._committed |= moved
        except KafkaError as error:  # The next commit covers these too; at worst they are delivered again.
            raise_if_lasting(error)
            log.warning("Offsets were not committed", extra={"cause": repr(error)})

    def _reached(self, number: int, unfinished: int) -> int:
        """Returns the offset to commit. With all finished, it passes transaction markers and aborts too."""
        if unfinished < self._polled_to[number]:
            return unfinished
        return int(self._consumer.position(TopicPartition(self._topic, number), timeout_ms=0) or unfinished)

    def lag(self) -> dict[int, int]:
        """Returns each partition's number of messages past its committed offset."""
        ends = {each: self._consumer.highwater(each) for each in self._consumer.assignment()}
        # A paused partition is not fetched, so its end must be asked for.
        with suppress(KafkaError):
            if paused := list(self._consumer.paused()):
                ends |= self._consumer.end_offsets(paused, timeout_ms=_SHORT_TIMEOUT_MS)
        known = {each.partition: end for each, end in ends.items() if end is not None}
        return {number: max(end - self._committed.get(number, 0), 0) for number, end in known.items()}

    def check_broker(self) -> None:
        """Raises KafkaError in an outage, which polling would take for a quiet topic."""
        self._consumer.end_offsets(list(self._consumer.assignment()), timeout_ms=clients.CALL_TIMEOUT_MS)

    def close(self) -> None:
        with suppress(KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=_SHORT_TIMEOUT_MS)
