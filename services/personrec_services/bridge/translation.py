"""One of the platform's Kafka records to our events and at most one dead letter. No I/O."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from personrec.contract.events import Event, Instant
from personrec.contract.parsing import MAX_MESSAGE_BYTES, check_event, read_json
from personrec.contract.records import DeadLetter, Position
from personrec.errors import Failure, InputError
from personrec_services.bridge.drafts import Dialect, Draft
from personrec_services.kafka import clients
from personrec_services.shard.messages import Message, Unusable, dead_letter

_CONFLUENT_FRAME_BYTES = 5
"""A zero byte and a schema id. JSON needs no schema to be read, so the registry is never asked."""
_QUOTED_BYTES = 32 * 1024
_TIME: TypeAdapter[Any] = TypeAdapter(Instant)


@dataclass(frozen=True, slots=True)
class Outgoing:
    type: str
    key: bytes
    value: bytes


@dataclass(frozen=True, slots=True)
class Translation:
    events: list[Outgoing]
    dead_letter: DeadLetter | None

    @property
    def outcome(self) -> str:
        return "dead_letter" if self.dead_letter else "mapped" if self.events else "skipped"


def translate(dialect: Dialect, record: Any) -> Translation:
    """The same record always gives the same events, ids and times included."""
    payload = _unframed(record.value or b"")
    key = None if record.key is None else _unframed(record.key).decode(errors="replace")
    try:
        document = None if record.value is None else read_json(payload)
        drafts = dialect.drafts(document, key, clients.headers_of(record))
    except InputError as error:
        drafts = [error.failure]
    failures = [draft for draft in drafts if isinstance(draft, Failure)]
    events: list[Outgoing] = []
    ids: Counter[str] = Counter()
    for draft in (draft for draft in drafts if isinstance(draft, Draft)):
        try:
            event = _checked(draft, record)
            # The service would take two tags on one photo with one id for a redelivery.
            repeats, ids[event.id] = ids[event.id], ids[event.id] + 1
            events.append(
                _encoded(event.model_copy(update={"id": f"{event.id}#{repeats}"}) if repeats else event)
            )
        except InputError as error:
            failures.append(error.failure)
    return Translation(events, _letter(record, payload, failures) if failures else None)


def _unframed(value: bytes) -> bytes:
    return value[_CONFLUENT_FRAME_BYTES:] if value.startswith(b"\0") else value


def _checked(draft: Draft, record: Any) -> Event:
    try:
        time = clients.time_of(record) if draft.time is None else _TIME.validate_python(draft.time)
    except ValidationError as error:
        raise InputError("invalid_event", f"The event's time is wrong: {error.errors()[0]['msg']}.") from None
    event_id = f"{record.partition}-{record.offset}" if draft.id is None else draft.id
    source = f"bridge/{record.topic}"
    return check_event(
        {"id": event_id, "source": source, "type": draft.type, "time": time, "data": draft.data}
    )


def _encoded(event: Event) -> Outgoing:
    value = event.model_dump_json(exclude_none=True).encode()
    if len(value) > MAX_MESSAGE_BYTES:
        raise InputError("message_too_large", f"The event is over the limit of {MAX_MESSAGE_BYTES} bytes.")
    return Outgoing(event.type, event.data.user_id.encode(), value)


def _letter(record: Any, payload: bytes, failures: list[Failure]) -> DeadLetter:
    failure = failures[0]
    if len(failures) > 1:
        failure = replace(failure, message=f"{failure.message} In all, {len(failures)} parts failed.")
    position = Position(origin=record.topic, partition=record.partition, offset=record.offset)
    return dead_letter(Message(position, Unusable(failure, payload[:_QUOTED_BYTES])), failure)
