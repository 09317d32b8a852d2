"""The shard's own logic, in this process, with faults injected at each step of the commit order."""

from functools import partial

import pytest

from personrec.contract.records import DeadLetter, PhotoGone, PhotoPeople, Receipt
from personrec.store.store import Binding, Store, StoreConfig
from personrec.users import jobs
from personrec_services.metrics import ShardMetrics
from personrec_services.replay.listings import read_events
from personrec_services.replay.stream import BoundedStream, Share
from personrec_services.settings import PipelineSettings
from personrec_services.shard.backlog import Backlog
from personrec_services.shard.debouncer import Debouncer
from personrec_services.shard.messages import StreamError
from personrec_services.shard.processor import RunMode, UserProcessor
from personrec_services.shard.shard import Shard
from tests.library.world import ALL_CUES, USER, Camera, World, cut_small, event, tag, upload
from tests.store.interleaving import MemoryBlobs
from tests.store.searching import everything_in


class Sink:
    def __init__(self, fails_once_on=()):
        self.sent, self._fails_on = [], fails_once_on

    def send(self, outputs):
        if any(isinstance(output, self._fails_on) for output in outputs):
            self._fails_on = ()
            raise StreamError("The broker has gone.")
        self.sent += outputs

    def of_kind(self, kind):
        return [output for output in self.sent if isinstance(output, kind)]


def run(folder, events, sink, camera=None, publisher=True):
    Store(str(folder)).remember(StoreConfig())
    shard = Shard(
        PipelineSettings(store=str(folder)), RunMode(False, publisher, ALL_CUES), camera or Camera()
    )
    shard.run(partial(BoundedStream, partial(read_events, events), sink, Share()))
    return sink


def test_records_committed_but_not_sent_are_sent_without_extracting_again(tmp_path):
    camera = Camera()
    sink = run(
        tmp_path, [upload("a", "anna"), upload("b", "anna"), tag("a", "Anna")], Sink(PhotoPeople), camera
    )
    assert {record.photo_id: record.people[0].person_id for record in sink.sent} == {
        "a": "Anna",
        "b": "Anna",
    }
    assert len(camera.requests) == 2
    assert not list(tmp_path.glob("outbox/*/*"))


@pytest.mark.parametrize("failing", [PhotoGone, Receipt])
def test_an_erasure_interrupted_at_any_step_is_finished(tmp_path, failing):
    run(tmp_path, [upload("holiday", "anna", 1)], Sink())
    sink = run(tmp_path, [event("user.erased", 2)], Sink(failing))
    # The outbox and the request itself may both lead to the receipt.
    assert [type(output) for output in sink.sent] in ([PhotoGone, Receipt], [PhotoGone, Receipt, Receipt])
    assert USER.encode() not in everything_in(tmp_path)


@pytest.mark.parametrize("failing", [PhotoGone, Receipt])
def test_another_writers_erasure_gets_its_receipt_despite_a_failed_send(tmp_path, failing):
    run(tmp_path, [upload("holiday", "anna", 1)], Sink())
    run(tmp_path, [request := event("user.erased", 2)], Sink(), publisher=False)

    sink = run(tmp_path, [], Sink(failing))

    assert [receipt.data.request_id for receipt in sink.of_kind(Receipt)] == [request.id]
    assert USER.encode() not in everything_in(tmp_path)


def test_work_that_another_writer_left_is_found_in_the_outbox(tmp_path):
    events = [
        upload("kept", "anna", 1),
        upload("holiday", "ben", 1),
        event("photo.deleted", 2, photo_id="holiday"),
    ]
    run(tmp_path, events, Sink(), publisher=False)
    assert b"holiday" in everything_in(tmp_path)

    sink = run(tmp_path, [], Sink())

    assert {(record.photo_id, type(record)) for record in sink.sent} == {
        ("kept", PhotoPeople),
        ("holiday", PhotoGone),
    }
    assert b"holiday" not in everything_in(tmp_path)


def test_a_replay_leaves_its_outbox_entries_to_a_service_that_begins_meanwhile(tmp_path):
    def camera(requests):
        Store(str(tmp_path)).bind(Binding(group="g", topic="t"))
        return Camera()(requests)

    run(tmp_path, [upload("a", "anna")], Sink(), camera)
    assert Store(str(tmp_path)).outbox.of_user(USER, None)


def test_an_event_that_keeps_meeting_a_bug_is_set_aside_alone(tmp_path, caplog):
    def buggy(requests):
        if any(request.photo_id == "odd" for request in requests):
            raise ZeroDivisionError
        return Camera()(requests)

    sink = run(tmp_path, [upload("a", "anna"), upload("odd", "anna"), upload("b", "anna")], Sink(), buggy)

    assert {record.photo_id for record in sink.of_kind(PhotoPeople)} == {"a", "b"}
    assert [(each.reason, each.position.offset) for each in sink.of_kind(DeadLetter)] == [
        ("internal_error", 2)
    ]
    assert "ZeroDivisionError" in caplog.text


def test_a_damaged_user_gets_dead_letters_while_others_go_on(tmp_path):
    run(tmp_path, [upload("a", "anna")], Sink())
    max(tmp_path.glob("users/*/*")).write_bytes(b"")
    sink = run(tmp_path, [upload("b", "anna"), upload("c", "anna", user_id="other")], Sink())
    assert [(each.reason, each.retryable) for each in sink.of_kind(DeadLetter)] == [("store_damaged", True)]
    assert [record.user_id for record in sink.of_kind(PhotoPeople)] == ["other"]


def test_an_erasure_behind_the_users_own_import_spares_its_extraction(tmp_path):
    camera = Camera()
    uploads = [upload(f"holiday{number}", "anna", 1) for number in range(400)]

    sink = run(tmp_path, [*uploads, event("user.erased", 2)], Sink(), camera)

    assert ([type(output) for output in sink.sent], camera.requests) == ([Receipt], [])
    assert USER.encode() not in everything_in(tmp_path)


def test_settling_waits_for_a_quiet_spell_but_not_for_ever():
    now = 0
    debouncer = Debouncer(10, lambda: now)
    due_at = []
    for now in range(0, 150, 5):
        if debouncer.take(everybody=False):
            due_at.append(now)
            debouncer.finish("busy")
        debouncer.debounce("busy", 0)
    assert due_at == [100]
    now += 10
    assert debouncer.take(everybody=False) == ("busy", 0)


def test_a_retraining_waits_for_an_import_until_the_library_has_doubled(monkeypatch):
    cut_small(monkeypatch)
    world, backlog, retrained = World(None, blobs=MemoryBlobs()), Backlog(), []
    world.send(*(upload(f"p{number}", "") for number in range(8)))
    world.settle()

    def retrain(writer, user_id, thorough):
        retrained.append(world.state().user.photos)
        return jobs.retrain(writer, user_id, thorough)

    processor = UserProcessor(world.applier, RunMode(True, True, ALL_CUES), retrain, ShardMetrics())
    backlog.add(read_events(upload(f"p{number}", "") for number in range(8, 48)))
    while not backlog.is_empty:
        processor.process(batch := backlog.take(), Sink())
        backlog.finish(batch, 3)
        processor.settle(USER, Sink(), backlog)
    assert retrained == [16, 32, 48]
