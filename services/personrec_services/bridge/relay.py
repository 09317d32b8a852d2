"""Read, translate, send, await the acknowledgements, and only then commit the offsets."""

import time
from collections.abc import Sequence
from contextlib import closing

from kafka import KafkaProducer

from personrec_services.bridge.drafts import Dialect
from personrec_services.bridge.translation import Translation, translate
from personrec_services.health import Health
from personrec_services.kafka import clients
from personrec_services.kafka.group import GroupConsumer, stream_errors
from personrec_services.kafka.sending import Addressed, Sender
from personrec_services.metrics import BridgeMetrics, set_lag
from personrec_services.rejoining import RejoinLoop
from personrec_services.settings import BridgeSettings

_BATCH_MESSAGES = 2_000
_CHECK_EVERY_S = 2.0


class Relay(RejoinLoop):
    def __init__(self, settings: BridgeSettings, dialect: Dialect) -> None:
        self._settings = settings
        self._dialect = dialect
        self._sender = Sender(settings)
        self._metrics = BridgeMetrics()
        super().__init__(self._metrics.faults.inc)
        self._ready = False

    def health(self) -> Health:
        return Health(self._is_live(), self._ready and not self._stopping, self._metrics.collect())

    def run(self) -> None:
        """Runs until stopped. After a transient failure, new clients start from the committed offsets."""
        self._run_with_rejoins(self._connect_and_consume)

    def _connect_and_consume(self) -> None:
        settings = self._settings
        timeouts = dict.fromkeys(("bootstrap_timeout_ms", "max_block_ms"), clients.CALL_TIMEOUT_MS)
        consumer = GroupConsumer(settings, settings.bridge_group, settings.source_topic)
        with stream_errors(), closing(consumer):
            producer = clients.producer(settings, linger_ms=5, batch_size=2**17, **timeouts)
            try:
                self._consume(consumer, producer)
            finally:
                self._ready = False
                clients.abandon(producer)

    def _consume(self, consumer: GroupConsumer, producer: KafkaProducer) -> None:
        check_s = 0.0
        while self._should_poll():
            records = consumer.poll_records(max_records=_BATCH_MESSAGES)
            if consumer.joined and time.monotonic() >= check_s:
                consumer.check_broker()
                set_lag(self._metrics.lag, consumer.lag())
                check_s = time.monotonic() + _CHECK_EVERY_S
            translations = [translate(self._dialect, record) for record in records]
            outputs = [output for each in translations for output in self._outputs(each)]
            self._sender.send(producer, outputs, clients.CALL_TIMEOUT_MS / 1000)
            consumer.commit_offsets()
            self._count(translations)
            self._ready = consumer.joined

    def _outputs(self, translation: Translation) -> list[Addressed]:
        topic = self._settings.events_topic
        outputs = [
            {"topic": topic, "key": event.key, "value": event.value, "headers": clients.CLOUD_EVENT}
            for event in translation.events
        ]
        if translation.dead_letter:
            outputs.append(self._sender.addressed(translation.dead_letter))
        return outputs

    def _count(self, translations: Sequence[Translation]) -> None:
        for translation in translations:
            self._metrics.messages.labels(translation.outcome).inc()
            for event in translation.events:
                self._metrics.events.labels(event.type).inc()
            if translation.dead_letter:
                self._metrics.dead_letters.labels(translation.dead_letter.reason).inc()
