"""Actions to the events topic, as a platform would send them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kafka.errors import KafkaError

from personrec.contract.events import Event
from personrec.errors import InputError
from personrec_services.kafka import clients
from personrec_services.review.service import Publish
from personrec_services.settings import TopicSettings

_TIMEOUT_S = 20


@contextmanager
def publishing(settings: TopicSettings) -> Iterator[Publish]:
    clients.check_topics(settings, [settings.events_topic])
    producer = clients.producer(settings, max_block_ms=_TIMEOUT_S * 1000)

    def publish(events: Sequence[Event]) -> None:
        try:
            futures = [
                producer.send(
                    settings.events_topic,
                    key=event.data.user_id.encode(),
                    value=event.model_dump_json(exclude_none=True).encode(),
                    headers=[("content-type", b"application/cloudevents+json")],
                )
                for event in events
            ]
            for future in futures:
                future.get(_TIMEOUT_S)
        except KafkaError as error:
            raise InputError("not_sent", f"Kafka has not confirmed it ({error}).") from None

    try:
        yield publish
    finally:
        producer.close(timeout=_TIMEOUT_S)
