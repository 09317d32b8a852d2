import json
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from personrec.errors import SetupError
from personrec_services.bridge.mapping import FieldMapping
from personrec_services.bridge.notifications import Notifications
from personrec_services.options import load
from personrec_services.settings import BridgeSettings
from tests.bridge.messages import KAFKA_TIME_MS, s3_record, translated
from tests.conftest import CHECKOUT

UPLOAD = {"type": "photo.uploaded", "user_id": "user", "photo_id": "photo", "uri": "url", "time": "at"}
MESSAGE = {"user": 42, "photo": "p1", "url": "/photos/p1.jpg"}


def test_the_manuals_example(tmp_path):
    manual = (CHECKOUT / "docs" / "bridge.md").read_text()
    config = tmp_path / "personrec.toml"
    config.write_text(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])
    message = json.loads(re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1])
    mapping = FieldMapping(load(BridgeSettings, {}, config).mapping)

    (upload, anna, ben), letter = translated(mapping, message)
    assert letter is None
    assert (upload.type, upload.data.user_id, upload.data.uri) == (
        "photo.uploaded",
        "42",
        "s3://photos/42/a.jpg",
    )
    assert (anna.type, anna.data.person_id, anna.data.box) == ("person.tagged", "anna", (0.1, 0.2, 0.3, 0.4))
    assert len({upload.id, anna.id, ben.id}) == 3
    assert translated(mapping, message, offset=8)[0] == [upload, anna, ben]
    (erasure,), _ = translated(mapping, {**message, "action": "account_closed"})
    assert (erasure.type, erasure.id) == ("user.erased", message["event_id"])
    assert translated(mapping, {"action": "view"}) == ([], None)
    assert translated(mapping, {"action": "new"})[1].reason == "unmapped"


def test_a_mapping_may_be_a_variable_or_an_option(monkeypatch):
    text = json.dumps([UPLOAD])
    assert load(BridgeSettings, {"source_topic": "t", "mapping": text}).mapping == [UPLOAD]
    monkeypatch.setenv("PERSONREC_MAPPING", text)
    assert load(BridgeSettings, {"source_topic": "t"}).mapping == [UPLOAD]


def test_the_position_and_timestamp_stand_in_for_id_and_time():
    (first,), (again,), (other,) = (
        translated(FieldMapping([UPLOAD]), MESSAGE, offset=n)[0] for n in (1, 1, 2)
    )
    assert first == again
    assert first.id != other.id
    assert first.time.timestamp() * 1000 == KAFKA_TIME_MS


@pytest.mark.parametrize(
    "at", ["2027-01-02T11:00:00+01:00", "2027-01-02 10:00:00", 1798884000, 1798884000000]
)
def test_times_are_iso_or_unix(at):
    (event,), _ = translated(FieldMapping([UPLOAD]), {**MESSAGE, "at": at})
    assert event.time == datetime(2027, 1, 2, 10, tzinfo=UTC)


def test_a_tombstone_can_be_mapped_from_its_key_and_headers():
    rule = {
        "type": "photo.deleted",
        "when": "_value == null",
        "user_id": "_headers.owner",
        "photo_id": "_key",
    }
    (event,), _ = translated(FieldMapping([rule]), None, key=b"p1", headers=[("owner", b"u1")])
    assert (event.type, event.data.user_id, event.data.photo_id) == ("photo.deleted", "u1", "p1")


@pytest.mark.parametrize(
    ("rule", "message", "reason", "words"),
    [
        ({}, {"user": None}, "invalid_event", "user_id"),
        ({}, {"at": "soon"}, "invalid_event", "time"),
        ({"uri": "join('/', [url, user])"}, {}, "mapping_failed", "rule 1's uri"),
        ({"each": "url"}, {}, "mapping_failed", "array"),
        ({"uri": "join('', [url, url])"}, {"url": "x" * 300_000}, "message_too_large", "event"),
    ],
)
def test_a_letter_names_the_field(rule, message, reason, words):
    events, letter = translated(FieldMapping([UPLOAD | rule]), MESSAGE | message)
    assert (events, letter.reason) == ([], reason)
    assert words in letter.error


def test_a_letter_holds_no_secret():
    message = {**MESSAGE, "url": "https://me:hunter2@photos.example/a?sig=hunter2", "api_token": "hunter2"}
    _, letter = translated(FieldMapping([UPLOAD | {"uri": "abs(api_token)"}]), message)
    assert "photos.example/a" in letter.message
    assert "hunter2" not in letter.model_dump_json()


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (UPLOAD | {"type": "upload"}, "needs a type, one of: photo.uploaded"),
        (UPLOAD | {"album": "a"}, "has the key 'album'"),
        ({"type": "person.merged", "user_id": "u", "person_id": "p"}, "needs into"),
        (UPLOAD | {"uri": "s3://photos"}, "uri is not a JMESPath expression"),
    ],
)
def test_a_wrong_rule_is_refused_at_the_start(rule, words):
    with pytest.raises(SetupError, match=f"Mapping rule 2.*{words}"):
        FieldMapping([UPLOAD, rule])


ANYTHING = st.recursive(
    st.none()
    | st.integers()
    | st.floats()
    | st.text()
    | st.sampled_from(["u/\ud800", "u/p", "0001-01-01T00:00+14:00"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)


@settings(deadline=None, max_examples=300)
@given(st.sampled_from(["user", "photo", "url", "at", "key", "eTag", "sequencer", "eventTime"]), ANYTHING)
def test_any_value_ends_as_an_event_or_a_letter(field, value):
    record = s3_record("u/p")
    (record if field in record else record["s3"]["object"])[field] = value
    for dialect, document in (
        (FieldMapping([UPLOAD]), {**MESSAGE, field: value}),
        (Notifications(BridgeSettings(source_topic="t")), {"Records": [record]}),
    ):
        events, letter = translated(dialect, document)
        assert events or field == "key" or letter
        assert not letter or json.loads(letter.model_dump_json())["reason"]
