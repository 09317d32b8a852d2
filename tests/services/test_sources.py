"""What each source of `replay` yields."""

import json
import time
from datetime import UTC, datetime

import obstore
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from personrec.contract.parsing import MAX_MESSAGE_BYTES
from personrec.contract.records import Position
from personrec.errors import Failure, SetupError
from personrec_services.replay.files import read_file
from personrec_services.replay.listings import read_prefix
from personrec_services.replay.ranges import find_ranges, read_ranges
from personrec_services.replay.stream import BoundedStream, FileSink, Share
from personrec_services.settings import ReplaySettings
from personrec_services.shard.messages import Message, Unusable, dead_letter
from tests.services.harness import Topics, event

ROWS = [
    {"user_id": "007", "photo_id": "é, 1", "uri": "a.jpg", "taken_at": "2026-07-04T15:00:00+00:00"},
    {"user_id": "ann", "photo_id": "2", "uri": "b.jpg", "taken_at": None},
]
LINES = [json.dumps(event("photo.uploaded", **row), ensure_ascii=False) for row in ROWS]
CSV = 'user_id,photo_id,uri,taken_at\n007,"é, 1",a.jpg,2026-07-04T15:00:00Z\nann,2,b.jpg,\n'
FILES = {
    "clean.jsonl": "\n".join(LINES) + "\n",
    "notepad.jsonl": "\ufeff" + "\r\n\r\n".join(LINES),
    "manifest.jsonl": "\n".join(map(json.dumps, ROWS)),
    "clean.csv": CSV,
    "excel.CSV": "\ufeffUser_ID; Photo_ID;URI;Taken_At;note\r\n"
    "007;é, 1;a.jpg;2026-07-04 17:00+02:00;x\r\n;;;;\r\nann; 2 ;b.jpg\r\n",
}


def uploads(messages):
    return [message.content.data.model_dump(include=set(ROWS[0])) for message in messages]


EXPECTED = [{**row, "taken_at": row["taken_at"] and datetime.fromisoformat(row["taken_at"])} for row in ROWS]


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_save_them_give_the_same_uploads(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name].encode())
    assert uploads(read_file(tmp_path / name)) == EXPECTED


def test_a_parquet_manifest_gives_the_same_events_each_time(tmp_path):
    pq.write_table(pa.Table.from_pylist(EXPECTED), path := tmp_path / "uploads.parquet")
    assert uploads(read_file(path)) == EXPECTED
    assert list(read_file(path)) == list(read_file(path))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("wide.jsonl", FILES["clean.jsonl"].encode("utf-16"), "UTF-16"),
        ("array.json", json.dumps(ROWS, indent=2).encode(), "one event on each line"),
        ("headless.csv", b"ann,1,a.jpg\n", "no column user_id"),
        ("commas.csv", b"user_id,photo_id,uri\nann,1,a,b.jpg\n", "Line 2"),
        ("text.parquet", b"not Parquet at all", "Cannot read"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SetupError, match=cause):
        list(read_file(tmp_path / name))


def test_a_huge_or_misencoded_line_fails_alone(tmp_path):
    lines = [b"x" * (3 * MAX_MESSAGE_BYTES), LINES[0].encode("latin-1"), LINES[1].encode()]
    (path := tmp_path / "events").write_bytes(b"\n".join(lines))
    huge, misencoded, good = read_file(path)
    assert (huge.content.failure.reason, misencoded.content.failure.reason) == (
        "message_too_large",
        "not_json",
    )
    assert (good.position.offset, good.user_id) == (3, "ann")


def test_a_dead_letter_is_replayed_as_the_event_in_it(tmp_path):
    (path := tmp_path / "events").write_text(LINES[0])
    [message] = read_file(path)
    FileSink(dead_letters=tmp_path / "dead").send(
        [dead_letter(message, Failure("photo_missing", "Gone.", True))]
    )
    assert [each.content for each in read_file(tmp_path / "dead")] == [message.content]


@pytest.mark.parametrize("depth", [0, 1])
def test_a_dead_letter_loses_secret_fields_even_in_nested_json(depth):
    raw = json.dumps({"Access_Token": 'hunter"2', "kept": "yes"})
    raw = json.dumps({"Message": raw}) if depth else raw
    message = Message(
        Position(origin="topic", offset=0), Unusable(Failure("invalid_event", "No."), raw.encode())
    )
    quoted = json.loads(dead_letter(message, message.content.failure).message)
    assert (json.loads(quoted["Message"]) if depth else quoted) == {"Access_Token": "", "kept": "yes"}


def test_a_folder_or_prefix_is_one_user_or_one_for_each_subfolder(tmp_path, s3, monkeypatch):
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    for name in ("ann/trip/1.jpg", "ann/notes.txt", "bob/2.HEIC"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
        obstore.put(s3.store(), f"replayed/{name}", b"-")

    for prefix in (str(tmp_path), f"s3://{s3.bucket}/replayed"):
        found = [(row["user_id"], row["photo_id"], row["uri"]) for row in uploads(read_prefix(prefix, None))]
        assert found == [
            ("ann", "trip/1.jpg", f"{prefix}/ann/trip/1.jpg"),
            ("bob", "2.HEIC", f"{prefix}/bob/2.HEIC"),
        ]
        assert [(row["user_id"], row["photo_id"]) for row in uploads(read_prefix(prefix, "me"))][1] == (
            "me",
            "bob/2.HEIC",
        )
    with pytest.raises(SetupError, match="--owner"):
        list(read_prefix(str(tmp_path / "bob"), None))


def test_a_kafka_range_is_chosen_by_time_or_offset_and_leaves_the_group_alone(broker, tmp_path):
    with Topics(broker, partitions=1) as topics:
        start_s = int(time.time())
        for number in range(5):
            topics.send(
                event("photo.deleted", "ann", photo_id=number), timestamp_ms=(start_s + number) * 1000
            )

        def photo_ids(**bounds):
            settings = ReplaySettings(store=str(tmp_path), brokers=broker.address, **bounds)
            topic = topics.options["events_topic"]
            return "".join(
                each.content.data.photo_id
                for each in read_ranges(settings, topic, find_ranges(settings, topic))
            )

        since, until, later = (datetime.fromtimestamp(start_s + seconds, UTC) for seconds in (1, 3, 9))
        assert photo_ids() == "01234"
        assert photo_ids(since=since, until=until) == "12"
        assert photo_ids(from_offset=3, to_offset=4) == "3"
        assert photo_ids(since=later) == ""
        assert topics.committed() == [(0, 5)]


def test_shards_share_the_users_and_a_rate_holds_events_back(tmp_path, monkeypatch):
    (path := tmp_path / "events").write_text(
        "\n".join(json.dumps(event("user.opted_in", n)) for n in range(40))
    )
    now_s = 0
    monkeypatch.setattr(time, "monotonic", lambda: now_s)

    def stream(**share):
        return BoundedStream(lambda: read_file(path), FileSink(), Share(**share))

    halves = [{each.user_id for each in stream(index=index, count=2).poll(True)} for index in range(2)]
    assert all(halves)
    assert sorted(map(int, [*halves[0], *halves[1]])) == list(range(40))
    assert [each.user_id for each in stream(users=["7"]).poll(True)] == ["7"]
    slow = stream(rate_per_s=10)
    first = len(slow.poll(True))
    now_s = 1
    assert (first, len(slow.poll(True)), len(slow.poll(True))) == (1, 10, 0)
