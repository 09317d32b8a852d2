"""Messages as other systems send them."""

import json
from types import SimpleNamespace
from urllib.parse import quote_plus

from personrec.contract.parsing import parse_event
from personrec_services.bridge.translation import translate

TIME = "2027-01-02T10:00:00.123Z"
KAFKA_TIME_MS = 1_800_000_000_000


def s3_record(key, name="ObjectCreated:Put", time=TIME, **fields):
    found = {"key": quote_plus(key, safe="/"), "size": 9, "eTag": "etag-1", "sequencer": "0A1B", **fields}
    return {
        "eventVersion": "2.1",
        "eventSource": "aws:s3",
        "eventTime": time,
        "eventName": name,
        "s3": {"s3SchemaVersion": "1.0", "bucket": {"name": "photos"}, "object": found},
    }


def notification(key, *arguments, **fields):
    return {"Records": [s3_record(key, *arguments, **fields)]}


def encoded(document):
    return document if isinstance(document, bytes | None) else json.dumps(document).encode()


def translated(dialect, document, *, key=None, headers=(), offset=7):
    """The events as the service reads them, and the dead letter."""
    record = SimpleNamespace(
        topic="uploads",
        partition=1,
        offset=offset,
        timestamp=KAFKA_TIME_MS,
        key=key,
        headers=headers,
        value=encoded(document),
    )
    translation = translate(dialect, record)
    events = [parse_event(event.value) for event in translation.events]
    assert [event.key.decode() for event in translation.events] == [event.data.user_id for event in events]
    return events, translation.dead_letter
