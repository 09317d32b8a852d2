"""The read-ahead: its memory, its order and its offsets."""

import json
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from personrec.contract.parsing import parse_event
from personrec.contract.records import Position
from personrec_services.shard.backlog import MAX_MESSAGES, Backlog
from personrec_services.shard.messages import parsed
from tests.services.harness import event

START = datetime(2026, 1, 1, tzinfo=UTC)
FUTURE_S = 10**10


def message(offset, kind="photo.uploaded", at_s=0, published_s=None, user="bulk", partition=0):
    time = None if at_s is None else (START + timedelta(seconds=at_s)).isoformat()
    published = None if published_s is None else START + timedelta(seconds=published_s)
    raw = json.dumps(event(kind, user, time=time, photo_id=offset, uri=f"s3://photos/{offset}.jpg")).encode()
    position = Position(origin="events", partition=partition, offset=offset)
    return parsed(position, raw, partial(parse_event, published=published))


def filled(messages):
    backlog = Backlog()
    backlog.add(messages)
    return backlog


def batches(backlog):
    while not backlog.is_empty:
        yield (batch := backlog.take())
        backlog.finish(batch, 1)


def test_a_large_import_leaves_room_for_others_and_no_offset_passes_unfinished_work():
    count = MAX_MESSAGES + 1_000
    backlog = filled(map(message, range(count)))
    assert backlog.has_room
    backlog.add([message(count, user="other")])

    first, second = backlog.take(), backlog.take()
    assert (first.user_id, second.user_id) == ("bulk", "other")
    assert (backlog.has_waiting("bulk"), backlog.has_waiting("other")) == (True, False)
    backlog.finish(second, 1)
    assert backlog.offsets() == {0: 0}
    backlog.finish(first, 1)
    served = [each.position.offset for each in first.messages]
    for batch in batches(backlog):
        assert backlog.offsets() == {0: len(served)}
        served += [each.position.offset for each in batch.messages]
    assert (served, backlog.offsets()) == (list(range(count)), {0: count + 1})


def test_compressed_messages_count_towards_the_bytes_until_they_are_finished(monkeypatch):
    monkeypatch.setattr("personrec_services.shard.backlog.MAX_BYTES", 1)
    backlog = filled(map(message, range(1_024)))
    assert not any(backlog.has_room for _ in batches(backlog))
    assert backlog.has_room


def test_a_compressed_message_holds_back_the_offset_of_its_own_partition():
    backlog = filled(message(offset, partition=int(offset in (300, 301))) for offset in range(600))
    assert backlog.offsets() == {0: 0, 1: 300}


@pytest.mark.parametrize(
    ("queued", "erasure", "passes"),
    [
        ({}, {}, True),
        ({}, {"kind": "user.opted_out", "published_s": 1_000}, True),
        ({"kind": "photo.deleted"}, {}, True),
        ({"kind": "photo.deleted", "at_s": 900}, {}, False),
        ({"kind": "user.opted_in"}, {}, False),
        ({"kind": "user.erased"}, {}, False),
        ({"at_s": 1_000}, {}, False),
        ({"at_s": None}, {}, False),
        ({}, {"at_s": None}, False),
        ({}, {"at_s": FUTURE_S}, False),
        ({}, {"published_s": 999}, False),
    ],
)
def test_an_erasure_passes_only_what_it_would_erase_anyway(queued, erasure, passes):
    messages = [message(offset, **(queued if offset == 300 else {})) for offset in range(600)]
    backlog = filled([*messages, message(600, **{"kind": "user.erased", "at_s": 1_000, **erasure})])

    order = []
    for batch in batches(backlog):
        assert backlog.offsets() == {0: min(set(range(601)) - set(order))}
        order += [each.position.offset for each in batch.messages]

    assert order[0] == 600 if passes else order.index(600) > order.index(300)
    assert [offset for offset in order if offset != 600] == list(range(600))
