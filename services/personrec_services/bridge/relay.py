"""Read, translate, send, await the acknowledgements, and only then commit the offsets."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import CommitFailedError, KafkaError, RebalanceInProgressError
from kafka.structs import MemberState

from personrec_services.bridge.drafts import Dialect
from personrec_services.bridge.translation import Translation, translate
from personrec_services.health import Health
from personrec_services.kafka import clients
from personrec_services.kafka.refusals import raise_if_lasting
from personrec_services.kafka.sending import Addressed, Sender
from personrec_services.metrics import BridgeMetrics
from personrec_services.settings import BridgeSettings

log = logging.getLogger(__name__)
_POLL_MS = 1_000
_BATCH_MESSAGES = 2_000
_CALL_TIMEOUT_MS = 10_000
_LAG_EVERY_S = 2.0
_REJOIN_AFTER_S = 1.0
_STUCK_AFTER_S = 300.0

Batches = Mapping[TopicPartition, Sequence[Any]]


class Relay:
    def __init__(self, settings: BridgeSettings, dialect: Dialect) -> None:
        self._settings = settings
        self._dialect = dialect
        self._sender = Sender(settings)
        self._metrics = BridgeMetrics()
        self._stopping = False
        self._ready = False
        self._polled_s = time.monotonic()

    def health(self) -> Health:
        live = time.monotonic() - self._polled_s < _STUCK_AFTER_S
        return Health(live, self._ready and not self._stopping, self._metrics.collect())

    def stop(self) -> None:
        """The batch in hand is finished first."""
        self._stopping = True

    def run(self) -> None:
        """After a passing failure of Kafka, new clients start again from the committed offsets."""
        while not self._stopping:
            with ExitStack() as opened:
                try:
                    self._follow(*self._connect(opened))
                except KafkaError as error:
                    raise_if_lasting(error)
                    self._ready, self._polled_s = False, time.monotonic()
                    self._metrics.faults.inc()
                    log.warning("Joining the topic afresh", extra={"cause": repr(error)})
            time.sleep(0 if self._stopping else _REJOIN_AFTER_S)

    def _connect(self, opened: ExitStack) -> tuple[KafkaConsumer, KafkaProducer]:
        settings = self._settings
        clients.recheck_topics(settings, settings.topics)
        producer = clients.producer(
            settings,
            linger_ms=5,
            batch_size=2**17,
            bootstrap_timeout_ms=_CALL_TIMEOUT_MS,
            max_block_ms=_CALL_TIMEOUT_MS,
        )
        opened.callback(clients.abandon, producer)
        consumer = clients.group_consumer(settings, settings.bridge_group, settings.session_timeout_s)
        opened.callback(consumer.close, autocommit=False, timeout_ms=1_000)
        consumer.subscribe([settings.source_topic])
        return consumer, producer

    def _follow(self, consumer: KafkaConsumer, producer: KafkaProducer) -> None:
        lag_due_s = 0.0
        while not self._stopping:
            batches = consumer.poll(_POLL_MS, max_records=_BATCH_MESSAGES)
            self._polled_s = time.monotonic()
            joined = consumer.group_metadata().state == MemberState.STABLE
            # Not while joining: a join that completes between two polls is begun again.
            if joined and self._polled_s >= lag_due_s:
                self._measure_lag(consumer, batches)
                lag_due_s = self._polled_s + _LAG_EVERY_S
            if batches:
                self._pass_on(batches, consumer, producer)
            self._ready = joined

    def _pass_on(self, batches: Batches, consumer: KafkaConsumer, producer: KafkaProducer) -> None:
        translations = [translate(self._dialect, record) for batch in batches.values() for record in batch]
        outputs = [output for each in translations for output in self._outputs(each)]
        self._sender.send(producer, outputs, _CALL_TIMEOUT_MS / 1000)
        ends = {
            partition: OffsetAndMetadata(batch[-1].offset + 1, "", -1) for partition, batch in batches.items()
        }
        try:
            consumer.commit(ends, timeout_ms=_CALL_TIMEOUT_MS)
        except (CommitFailedError, RebalanceInProgressError):
            log.info("Partitions are moving, so their next owner sends the last batch again")
        self._count(translations)

    def _outputs(self, translation: Translation) -> list[Addressed]:
        topic = self._settings.events_topic
        outputs = [
            {"topic": topic, "key": event.key, "value": event.value, "headers": clients.CLOUD_EVENT}
            for event in translation.events
        ]
        return (
            [*outputs, self._sender.addressed(translation.dead_letter)]
            if translation.dead_letter
            else outputs
        )

    def _count(self, translations: Sequence[Translation]) -> None:
        for translation in translations:
            self._metrics.messages.labels(translation.outcome).inc()
            for event in translation.events:
                self._metrics.events.labels(event.type).inc()
            if translation.dead_letter:
                self._metrics.dead_letters.labels(translation.dead_letter.reason).inc()

    def _measure_lag(self, consumer: KafkaConsumer, unfinished: Batches) -> None:
        """It asks the broker, so it also finds an outage that polling would take for a quiet topic."""
        ends = consumer.end_offsets(list(consumer.assignment()), timeout_ms=_CALL_TIMEOUT_MS)
        self._metrics.lag.clear()
        for partition, end in ends.items():
            if (position := consumer.position(partition, timeout_ms=_CALL_TIMEOUT_MS)) is not None:
                in_hand = len(unfinished.get(partition, ()))
                self._metrics.lag.labels(partition.partition).set(max(end - position, 0) + in_hand)
