"""Past events from a range of a Kafka topic. It joins no group, so the service's offsets stay as they are."""

import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaError

from personrec.errors import SetupError
from personrec_services.kafka import clients
from personrec_services.kafka.topics import message_of
from personrec_services.replay.files import past_event
from personrec_services.settings import ReplaySettings
from personrec_services.shard.messages import Message, parsed

Ranges = dict[int, range]
_SILENCE_S = 120


def find_ranges(settings: ReplaySettings, topic: str) -> Ranges:
    """The offsets to read in each partition, fixed now so that the replay has an end."""
    count = clients.check_topics(settings, [topic])[topic]
    if settings.partition is not None and settings.partition >= count:
        raise SetupError(f"The topic {topic} has only partitions 0 to {count - 1}; correct --partition.")
    partitions = [
        TopicPartition(topic, number) for number in range(count) if settings.partition in (None, number)
    ]
    with closing(clients.consumer(settings)) as consumer:
        firsts, ends = consumer.beginning_offsets(partitions), consumer.end_offsets(partitions)

        def at(moment: datetime | None, otherwise: dict[Any, int]) -> dict[Any, int]:
            if moment is None:
                return otherwise
            time_ms = max(int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000), 0)
            found = consumer.offsets_for_times(dict.fromkeys(partitions, time_ms))
            return {each: found[each].offset if found.get(each) else ends[each] for each in partitions}

        starts, stops = at(settings.since, firsts), at(settings.until, ends)
    last = float("inf") if settings.to_offset is None else settings.to_offset
    return {
        each.partition: range(
            max(starts[each], settings.from_offset or 0), int(min(stops[each], ends[each], last))
        )
        for each in partitions
    }


def read_ranges(settings: ReplaySettings, topic: str, ranges: Ranges) -> Iterator[Message]:
    """Events, or the events inside dead letters."""
    left = {TopicPartition(topic, number): offsets for number, offsets in ranges.items() if offsets}
    if not left:
        return
    try:
        with closing(clients.consumer(settings)) as consumer:
            consumer.assign(list(left))
            for partition, offsets in left.items():
                consumer.seek(partition, offsets.start)
            while left:
                records = _next_records(consumer, left)
                yield from (
                    _past_message(record) for record in records if record.offset in ranges[record.partition]
                )
    except KafkaError as error:
        raise SetupError(f"Kafka failed while {topic} was read ({error!r}); run again to go on.") from None


def _next_records(consumer: Any, left: dict[Any, range]) -> list[Any]:
    """Some records, or none if a partition has ended; those that have are taken out of `left`."""
    deadline_s = time.monotonic() + _SILENCE_S
    while time.monotonic() < deadline_s:
        records = [record for batch in consumer.poll(200).values() for record in batch]
        ended = [
            partition for partition, offsets in left.items() if consumer.position(partition) >= offsets.stop
        ]
        for partition in ended:
            consumer.pause(partition)
            del left[partition]
        if records or ended:
            return records
    raise SetupError(f"Kafka sent nothing for {_SILENCE_S} s; check the broker, and run again to go on.")


def _past_message(record: Any) -> Message:
    message = message_of(record)
    if message.user_id or "ce_type" in clients.headers_of(record):
        return message
    return parsed(message.position, record.value or b"", past_event)
