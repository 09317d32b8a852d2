"""The shard's own logic, in this process, with faults injected at each step of the commit order."""

from functools import partial

import pytest

from personrec.contract.records import DeadLetter, PhotoGone, PhotoPeople, Receipt
from personrec.recognition.recogniser import retrain
from personrec.store.store import Binding, Choices, Store
from personrec_services.actors.backlog import Backlog
from personrec_services.actors.chores import Chores
from personrec_services.actors.courier import Role
from personrec_services.actors.shard import Shard
from personrec_services.settings import PipelineSettings
from personrec_services.streams.bounded import BoundedStream, Share
from personrec_services.streams.listings import read_events
from personrec_services.streams.messages import StreamError
from tests.library.world import ALL_CUES, USER, Camera, event, tag, upload
from tests.store.searching import everything_in


class Outlet:
    def __init__(self, fails_once_on=()):
        self.sent, self._fails_on = [], fails_once_on

    def send(self, outputs):
        if any(isinstance(output, self._fails_on) for output in outputs):
            self._fails_on = ()
            raise StreamError("The broker has gone.")
        self.sent += outputs

    def of_kind(self, kind):
        return [output for output in self.sent if isinstance(output, kind)]


def run(folder, events, outlet, camera=None, publisher=True):
    Store(str(folder)).remember(Choices())
    shard = Shard(
        PipelineSettings(store=str(folder)), Role(False, publisher, ALL_CUES), camera or Camera(), retrain
    )
    shard.run(partial(BoundedStream, partial(read_events, events), outlet, Share()))
    return outlet


def test_records_committed_but_not_sent_are_sent_without_extracting_again(tmp_path):
    camera = Camera()
    outlet = run(
        tmp_path, [upload("a", "anna"), upload("b", "anna"), tag("a", "Anna")], Outlet(PhotoPeople), camera
    )
    assert {record.photo_id: record.people[0].person_id for record in outlet.sent} == {
        "a": "Anna",
        "b": "Anna",
    }
    assert len(camera.requests) == 2
    assert not list(tmp_path.glob("owed/*"))


@pytest.mark.parametrize("failing", [PhotoGone, Receipt])
def test_an_erasure_interrupted_at_any_step_is_finished(tmp_path, failing):
    run(tmp_path, [upload("holiday", "anna", 1)], Outlet())
    outlet = run(tmp_path, [event("user.erased", 2)], Outlet(failing))
    assert [type(output) for output in outlet.sent] == [PhotoGone, Receipt]
    assert USER.encode() not in everything_in(tmp_path)


@pytest.mark.parametrize("failing", [PhotoGone, Receipt])
def test_another_writers_erasure_gets_its_receipt_despite_a_failed_send(tmp_path, failing):
    run(tmp_path, [upload("holiday", "anna", 1)], Outlet())
    run(tmp_path, [request := event("user.erased", 2)], Outlet(), publisher=False)

    outlet = run(tmp_path, [], Outlet(failing))

    assert [receipt.data.request_id for receipt in outlet.of_kind(Receipt)] == [request.id]
    assert USER.encode() not in everything_in(tmp_path)


def test_work_that_another_writer_left_is_found_by_its_marks(tmp_path):
    events = [
        upload("kept", "anna", 1),
        upload("holiday", "ben", 1),
        event("photo.deleted", 2, photo_id="holiday"),
    ]
    run(tmp_path, events, Outlet(), publisher=False)
    assert b"holiday" in everything_in(tmp_path)

    outlet = run(tmp_path, [], Outlet())

    assert {(record.photo_id, type(record)) for record in outlet.sent} == {
        ("kept", PhotoPeople),
        ("holiday", PhotoGone),
    }
    assert b"holiday" not in everything_in(tmp_path)


def test_a_replay_leaves_its_marks_to_a_service_that_begins_meanwhile(tmp_path):
    def camera(requests):
        Store(str(tmp_path)).bind(Binding(group="g", topic="t"))
        return Camera()(requests)

    run(tmp_path, [upload("a", "anna")], Outlet(), camera)
    assert Store(str(tmp_path)).marks.of_user(USER)


def test_an_event_that_keeps_meeting_a_bug_is_set_aside_alone(tmp_path, caplog):
    def buggy(requests):
        if any(request.photo_id == "odd" for request in requests):
            raise ZeroDivisionError
        return Camera()(requests)

    outlet = run(tmp_path, [upload("a", "anna"), upload("odd", "anna"), upload("b", "anna")], Outlet(), buggy)

    assert {record.photo_id for record in outlet.of_kind(PhotoPeople)} == {"a", "b"}
    assert [(each.reason, each.position.offset) for each in outlet.of_kind(DeadLetter)] == [
        ("internal_error", 2)
    ]
    assert "ZeroDivisionError" in caplog.text


def test_a_damaged_user_gets_dead_letters_while_others_go_on(tmp_path):
    run(tmp_path, [upload("a", "anna")], Outlet())
    max(tmp_path.glob("users/*/*")).write_bytes(b"")
    outlet = run(tmp_path, [upload("b", "anna"), upload("c", "anna", user_id="other")], Outlet())
    assert [(each.reason, each.retryable) for each in outlet.of_kind(DeadLetter)] == [("store_damaged", True)]
    assert [record.user_id for record in outlet.of_kind(PhotoPeople)] == ["other"]


def test_an_import_delays_nobody_and_no_offset_passes_unfinished_work():
    backlog = Backlog()
    backlog.add(
        read_events(
            [*(upload(f"p{n}", "", user_id="bulk") for n in range(5000)), upload("p", "", user_id="one")]
        )
    )

    first, second = backlog.take(), backlog.take()
    backlog.finish(second, 1)

    assert (first.user_id, second.user_id) == ("bulk", "one")
    assert backlog.offsets() == {0: 1}
    backlog.finish(first, 1)
    assert backlog.offsets() == {0: 1 + len(first.messages)}


def test_settling_waits_for_a_quiet_spell_but_not_for_ever():
    now = 0
    chores = Chores(10, lambda: now)
    due_at = []
    for now in range(0, 150, 5):
        if chores.take(everybody=False):
            due_at.append(now)
            chores.finish("busy")
        chores.debounce("busy", 0)
    assert due_at == [100]
    now += 10
    assert chores.take(everybody=False) == ("busy", 0)
