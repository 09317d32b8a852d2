import json
from datetime import datetime

import pytest

from personrec.errors import SetupError
from personrec.library.effects import apply_event
from personrec.library.state import State
from personrec_services.bridge.notifications import Notifications
from personrec_services.settings import BridgeSettings
from tests.bridge.messages import TIME, encoded, notification, s3_record, translated

KEY = "zoë/summer 26/a+b%.jpg"


def read(document, offset=7, **options):
    return translated(
        Notifications(BridgeSettings(source_topic="uploads", **options)), document, offset=offset
    )


def event_bridge(detail_type, **detail):
    found = {
        "key": "zo%C3%AB/summer+26/a%2Bb%25.jpg",
        "etag": "etag-1",
        "sequencer": "0A1B",
        "version-id": "v1",
    }
    detail = {"bucket": {"name": "photos"}, "object": found, **detail}
    return {"source": "aws.s3", "detail-type": detail_type, "time": TIME, "detail": detail}


def minio():
    record = s3_record(KEY, "s3:ObjectCreated:Put")
    record["s3"]["object"]["key"] = record["s3"]["object"]["key"].replace("/", "%2F")
    return {"EventName": "s3:ObjectCreated:Put", "Key": f"photos/{KEY}", "Records": [record]}


@pytest.mark.parametrize(
    "document",
    [
        notification(KEY),
        notification(KEY, "ObjectCreated:CompleteMultipartUpload", eTag='"etag-1"'),
        minio(),
        {"Type": "Notification", "Message": json.dumps(notification(KEY))},
        event_bridge("Object Created"),
        b"\0\0\0\0\x2a" + encoded(notification(KEY)),
    ],
    ids=["s3", "multipart", "minio", "sns", "eventbridge", "confluent"],
)
def test_a_new_object_is_an_upload(document):
    (event,), letter = read(document)
    assert (event.type, event.time, letter) == ("photo.uploaded", datetime.fromisoformat(TIME), None)
    assert event.data.model_dump(exclude_none=True) == {
        "user_id": "zoë",
        "photo_id": "summer 26/a+b%.jpg",
        "uri": f"s3://photos/{KEY}",
        "version": "etag-1",
    }


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (notification(KEY, "ObjectRemoved:Delete"), ["deleted"]),
        (notification(KEY, "LifecycleExpiration:Delete"), ["deleted"]),
        (notification(KEY, "s3:ObjectRemoved:DeleteMarkerCreated", versionId="v1"), ["trashed"]),
        (notification(KEY, "LifecycleExpiration:DeleteMarkerCreated", versionId="v1"), ["trashed"]),
        (event_bridge("Object Deleted", **{"deletion-type": "Delete Marker Created"}), ["trashed"]),
        (
            notification(KEY, "ObjectRemoved:DeleteMarkerCreated", versionId="null"),
            ["trashed", "version_removed"],
        ),
        (notification(KEY, "ObjectRemoved:Delete", versionId="v1"), ["version_removed"]),
        (notification(KEY, "ObjectRemoved:Delete", versionId="null"), ["version_removed"]),
        (notification(KEY, "LifecycleExpiration:Delete", versionId="v1"), ["version_removed"]),
        (event_bridge("Object Deleted", reason="Lifecycle Expiration"), ["version_removed"]),
    ],
)
def test_only_an_unversioned_removal_deletes_unasked(document, expected):
    for skip in (False, True):
        events, letter = read(document, skip_version_removals=skip)
        wanted = [f"photo.{kind}" for kind in expected if not (skip and kind == "version_removed")]
        assert ([event.type for event in events], letter) == (wanted, None)


@pytest.mark.parametrize(
    "document",
    [
        {"Service": "Amazon S3", "Event": "s3:TestEvent", "Bucket": "photos"},
        None,
        notification(KEY, "s3:ObjectCreated:PutTagging"),
        notification(KEY, "s3:ObjectAccessed:Get"),
        notification("u1/summer/"),
        notification("u1/a.jpg.xmp"),
        notification("u1/.DS_Store"),
        notification("u1/thumbs/a.jpg"),
    ],
)
def test_what_is_no_photo_or_no_change_is_skipped(document):
    assert read(document, skip_keys="/thumbs/") == ([], None)


def test_the_pattern_names_user_album_and_photo():
    pattern = r"originals/(?P<user_id>\d+)/(?P<album_id>[^/]+)/(?P<photo_id>\w+)\.jpg"
    (event,), _ = read(notification("originals/42/trip/p1.jpg"), key_pattern=pattern)
    assert (event.data.user_id, event.data.album_id, event.data.photo_id) == ("42", "trip", "p1")


@pytest.mark.parametrize("pattern", ["(", "(?P<user_id>.+)", "(?P<user_id>.)(?P<photo_id>.)(?P<album>.)"])
def test_a_wrong_pattern_is_refused(pattern):
    with pytest.raises(SetupError, match="--key-pattern"):
        read(None, key_pattern=pattern)


def test_bad_records_spare_their_neighbours_and_share_one_letter():
    events, letter = read({"Records": [s3_record("u1/a"), s3_record("nobody.jpg"), 3, s3_record("u2/b")]})
    assert [event.data.photo_id for event in events] == ["a", "b"]
    assert "2 parts failed" in letter.error
    assert letter.position.model_dump() == {"origin": "uploads", "partition": 1, "offset": 7}


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        (notification("nobody.jpg"), "key_mismatch"),
        (notification(KEY, time="yesterday"), "invalid_notification"),
        ({"action": "upload"}, "unmapped"),
        (b"\0\0\0\0\x01\x02avro\xff", "not_json"),
        (b"", "not_json"),
    ],
)
def test_what_cannot_be_mapped_is_a_dead_letter(document, reason):
    events, letter = read(document)
    assert (events, letter.reason) == ([], reason)


def applied(*documents):
    state = State()
    for offset, document in enumerate(documents):
        for event in read(document, offset)[0]:
            apply_event(state, event, consent_assumed=True, now_us=2**60)
    return state.uploads


def test_a_notification_sent_twice_does_not_undo_a_deletion_at_the_same_time():
    upload, removal = notification("u1/a"), notification("u1/a", "ObjectRemoved:Delete", sequencer="0A1C")
    assert "a" in applied(upload)
    assert "a" not in applied(upload, removal, upload)


def test_records_at_one_time_follow_their_sequencers():
    upload, removal = (
        s3_record("u1/a", sequencer="100"),
        s3_record("u1/a", "ObjectRemoved:Delete", sequencer="00FF"),
    )
    assert "a" in applied({"Records": [upload, removal]})


def test_only_an_overwrite_with_other_bytes_is_read_again():
    first = notification("u1/a")
    origins = [
        applied(first, *later)["a"].upload_id
        for later in (
            [],
            [notification("u1/a", sequencer="B00")],
            [notification("u1/a", sequencer="B00", eTag="2")],
        )
    ]
    assert origins[0] == origins[1] != origins[2]
