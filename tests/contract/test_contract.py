import json
from datetime import UTC, datetime
from pathlib import Path

import jsonschema
import pytest

from personrec.contract.parsing import MAX_MESSAGE_BYTES, parse_event
from personrec.contract.schemas import documents
from personrec.errors import InputError

SCHEMAS = Path(__file__).parents[2] / "schemas"
UPLOAD = {
    "specversion": "1.0",
    "id": "e1",
    "source": "uploads",
    "type": "photo.uploaded",
    "time": "2027-01-02T10:00:00Z",
    "data": {
        "user_id": "u1",
        "photo_id": 7,
        "uri": "s3://photos/u1/p1.jpg",
        "colour": "unknown fields are fine",
    },
}


def changed(event_type="photo.uploaded", **data):
    return json.dumps({**UPLOAD, "type": event_type, "data": {**UPLOAD["data"], **data}}).encode()


def test_the_schemas_match_the_types():
    on_disk = {path.name: path.read_text() for path in SCHEMAS.iterdir()}
    assert on_disk == documents(), "Run: python -m personrec.contract.schemas schemas"


def test_the_schema_and_the_parser_accept_the_same_event():
    schema = json.loads(documents()["event.json"])
    jsonschema.validate(UPLOAD, schema)
    assert parse_event(changed()).data.photo_id == "7"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(changed(user_id=None)), schema)


def test_the_events_own_time_outranks_the_brokers():
    broker_time = datetime(2030, 1, 1, tzinfo=UTC)
    assert parse_event(changed(), None, broker_time).time.year == 2027
    assert parse_event(json.dumps({**UPLOAD, "time": None}).encode(), None, broker_time).time == broker_time


@pytest.mark.parametrize(
    ("message", "reason", "named"),
    [
        (b"", "not_json", "not JSON"),
        (b"\xff\xfe{", "not_json", "not JSON"),
        (b"[" * 100_000, "not_json", "not JSON"),
        (b"[]", "invalid_event", "body"),
        (b"{}", "invalid_event", "no type"),
        (b" " * (MAX_MESSAGE_BYTES + 1), "message_too_large", "limit"),
        (changed("photo.liked"), "unknown_type", "photo.liked"),
        (changed(user_id=True), "invalid_event", "data.user_id"),
        (changed(user_id="\ud800"), "invalid_event", "data.user_id"),
        (changed(photo_id="x" * 20_000), "invalid_event", "data.photo_id"),
        (changed(taken_at="yesterday"), "invalid_event", "data.taken_at"),
        (changed("person.tagged", person_id="a"), "invalid_event", "instance_id"),
        (
            changed("person.tagged", person_id="a", part="face", box=[10, 10, 90, 90]),
            "invalid_event",
            "fractions",
        ),
        (
            changed("person.tagged", person_id="a", part="face", box=[0, 0, float("nan"), 1]),
            "invalid_event",
            "box",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_message_is_refused_with_its_cause(message, reason, named):
    with pytest.raises(InputError, match=named) as refusal:
        parse_event(message)
    assert refusal.value.failure.reason == reason
