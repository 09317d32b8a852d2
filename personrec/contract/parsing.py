"""Bytes to events, with one sentence for whatever is wrong with them."""

import json
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from personrec.contract.events import Event
from personrec.errors import InputError

MAX_MESSAGE_BYTES = 512 * 1024
EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])


def read_json(message: bytes) -> Any:
    if len(message) > MAX_MESSAGE_BYTES:
        raise InputError("message_too_large", f"The message is over the limit of {MAX_MESSAGE_BYTES} bytes.")
    try:
        return json.loads(message)
    except (ValueError, RecursionError) as error:
        raise InputError("not_json", f"The message is not JSON: {error}.") from None


def parse_event(
    message: bytes, headers: Mapping[str, str] | None = None, published: datetime | None = None
) -> Event:
    """Read a structured CloudEvent, or a binary-mode one whose attributes are in `ce_` headers.

    `published` is the message's Kafka timestamp, which stands in for a missing time.
    """
    document = read_json(message)
    if headers and "ce_type" in headers:
        attributes = {name[3:]: value for name, value in headers.items() if name.startswith("ce_")}
        document = {**attributes, "data": document}
    event = check_event(document)
    if published:
        event = event if event.time else event.model_copy(update={"time": published})
        event._published = published
    return event


def check_event(document: object) -> Event:
    try:
        return EVENT.validate_python(document)
    except ValidationError as error:
        first = error.errors()[0]
    if first["type"] == "union_tag_invalid":
        raise InputError("unknown_type", f"The event type {first['ctx']['tag'][:80]!r} is not known.")
    if first["type"] == "union_tag_not_found":
        raise InputError("invalid_event", "The event has no type.")
    field = ".".join(str(step) for step in first["loc"][1:]) or "body"
    raise InputError("invalid_event", f"The event's {field} is wrong: {first['msg']}.")


def new_event(event_type: str, source: str = "personrec", **data: object) -> Event:
    """An event that happens now."""
    envelope = {"id": uuid.uuid4().hex, "source": source, "type": event_type, "time": datetime.now(UTC)}
    return check_event({**envelope, "data": data})
