"""Outputs as Kafka messages, sent and acknowledged."""

from collections.abc import Sequence
from typing import Any

from kafka import KafkaProducer
from kafka.errors import KafkaError

from personrec.contract.records import DeadLetter, PhotoGone, Receipt, RecordEvent, record_key
from personrec_services.kafka import clients
from personrec_services.kafka.refusals import TOO_LARGE, raise_if_lasting
from personrec_services.settings import TopicSettings
from personrec_services.shard.messages import Output

Addressed = dict[str, Any]
"""The arguments of `KafkaProducer.send`."""
# The first fits a topic with Kafka's default limit. Each refusal moves on to the next.
_LETTER_BYTES = (900 * 1024, 48 * 1024, 3 * 1024, 400)
_CUT = " The letter was cut to fit."


class Sender:
    """It learns how large a dead letter may be, so one should outlive its producers."""

    def __init__(self, settings: TopicSettings) -> None:
        self._settings = settings
        self._letter_bytes = _LETTER_BYTES[0]

    def addressed(self, output: Output) -> Addressed:
        settings = self._settings
        if isinstance(output, DeadLetter):
            return {"topic": settings.dead_letters_topic, "value": _fitted(output, self._letter_bytes)}
        if isinstance(output, Receipt):
            key, value = output.data.user_id.encode(), output.model_dump_json().encode()
            return {
                "topic": settings.receipts_topic,
                "key": key,
                "value": value,
                "headers": clients.CLOUD_EVENT,
            }
        where = {"topic": settings.suggestions_topic, "key": record_key(output)}
        revision = ("revision", str(output.revision).encode())
        if isinstance(output, PhotoGone):
            return {**where, "value": None, "headers": [revision]}
        value = RecordEvent(data=output).model_dump_json().encode()
        return {**where, "value": value, "headers": [*clients.CLOUD_EVENT, revision]}

    def send(
        self, producer: KafkaProducer, messages: Sequence[Addressed], timeout_s: float | None = None
    ) -> None:
        """Raises SetupError for a lasting refusal, and KafkaError where a new producer may succeed."""
        futures = []
        try:
            for message in messages:
                futures.append(producer.send(**message))
            # Not flush(), which raises when the client splits a batch that is too large for the topic.
            for future in futures:
                future.get(timeout_s)
        except KafkaError as error:
            # One refusal fails the rest of a transaction, so the first error need not be the cause.
            causes = [future.exception for future in futures] + [error]
            for message, cause in zip(messages, causes, strict=False):
                if isinstance(cause, TOO_LARGE) and self._shortens(message):
                    raise KafkaError("A dead letter is too large for its topic, and will be cut.") from None
                raise_if_lasting(cause, message["topic"])
            raise

    def _shortens(self, message: Addressed) -> bool:
        smaller = [size for size in _LETTER_BYTES if size < len(message["value"] or b"")]
        if message["topic"] != self._settings.dead_letters_topic or not smaller:
            return False
        if self._letter_bytes == smaller[0] == _LETTER_BYTES[-1]:  # It cannot be cut any further.
            return False
        self._letter_bytes = min(self._letter_bytes, smaller[0])
        return True


def _fitted(letter: DeadLetter, most_bytes: int) -> bytes:
    """Halves the longer of the quoted message and the sentence until the letter fits."""
    message, error = letter.message, letter.error
    while len(encoded := letter.model_dump_json().encode()) > most_bytes and (message or error):
        if len(message) >= len(error):
            message = message[: len(message) // 2]
        else:
            error = error[: len(error) // 2]
        letter = letter.model_copy(update={"message": message, "error": error + _CUT})
    return encoded
