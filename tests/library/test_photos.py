from dataclasses import replace

import pytest

from personrec.errors import Failure
from tests.library.world import ALL_CUES, USER, Camera, World, at, event, say, tag, upload


def test_the_same_version_again_only_updates_the_other_fields(world):
    world.send(upload("a", "anna", 1, version="1"))
    outcome = world.send(upload("a", "ben", 2, version="1", taken_at=at(0), album_id="trip"))

    assert len(world.camera.requests) == 1
    assert not outcome.records
    assert (world.state().uploads["a"].album_id, world.state().uploads["a"].taken_at_s) == (
        "trip",
        at(0).timestamp(),
    )


@pytest.mark.parametrize("in_one_turn", [False, True])
def test_tags_follow_appearance_across_versions_and_sleep_while_their_person_is_out(world, in_one_turn):
    events = [
        upload("a", "anna,ben", 1),
        tag("a", "Anna", 2),
        tag("a", "Ben", 2, 1),
        upload("a", "ben,anna", 3, version="mirror"),
    ]
    for turn in [events] if in_one_turn else [[each] for each in events]:
        world.send(*turn)
    assert world.names() == {"a": "Ben Anna"}
    ben = world.person("a").instance_id

    world.send(upload("a", "zed,anna", 4, version="crop"))
    assert world.names() == {"a": "? Anna"}
    assert world.person("a").instance_id != ben

    world.restart()
    world.send(upload("a", "anna,ben", 5, version="undone"))
    assert world.names() == {"a": "Anna Ben"}
    assert world.person("a", 1).instance_id == ben


def test_a_late_box_from_an_older_version_names_nobody(world):
    world.send(upload("a", "anna,ben", 1))
    world.send(upload("a", "ben,anna", 3, version="mirror"))
    world.send(tag("a", "Anna", 2))
    assert world.names() == {"a": "? ?"}


def test_an_unreadable_version_keeps_the_tags_for_when_it_can_be_read(world):
    world.send(upload("a", "anna", 1), tag("a", "Anna", 2))
    world.camera.missing.add("ben,anna")
    edit = upload("a", "ben,anna", 3, version="2")
    assert world.send(edit).failures[0].retryable
    assert (world.records["a"].failure, world.records["a"].people) == ("photo_missing", ())
    revision = world.sent
    assert world.send(edit).failures
    assert world.sent == revision

    world.camera.missing.clear()
    world.send(edit)

    assert world.names() == {"a": "? Anna"}


def test_instance_ids_are_not_reused_after_a_deletion(world):
    world.send(upload("a", "anna", 1))
    first = world.person("a").instance_id
    world.send(event("photo.deleted", 2, photo_id="a"), upload("a", "anna", 3))
    assert world.person("a").instance_id != first


def test_a_late_retraining_does_not_undo_a_withdrawn_tag(large_world):
    world = large_world
    world.send(upload("a", "anna"), upload("b", "anna"), tag("a", "Anna"))
    retraining = world.writer.query(USER, lambda library: library.predictor.retrain())
    world.send(say("person.untagged", "a"))

    world.writer.change(USER, lambda library: library.predictor.adopt(retraining))
    world.publish()

    assert world.names() == {"a": "?", "b": "?"}
    assert world.wants_retrain()


def test_a_writer_that_loses_the_commit_applies_again_without_extracting_again(world):
    other = World(None, blobs=world.store.blobs)
    camera = world.camera

    def slow_camera(requests):
        other.send(upload("b", "anna", 1), tag("b", "Anna", 2), event("photo.deleted", 3, photo_id="late"))
        return camera(requests)

    world.camera = slow_camera
    world.restart()
    world.send(upload("a", "anna", 1), upload("late", "anna", 2))

    assert world.names() == {"a": "Anna?", "b": "Anna"}
    assert len(camera.requests) == 2


def test_an_upgrade_switches_in_one_commit_and_keeps_ids_and_feedback(tmp_path):
    old = World(tmp_path, Camera({"face": "0"}))
    old.send(
        upload("a", "anna,-ben"),
        upload("b", "anna"),
        upload("c", "ben"),
        upload("lost", "cleo"),
        upload("d", "ben"),
    )
    old.send(
        tag("a", "Anna"),
        tag("a", "Ben", column=1),
        tag("lost", "Cleo"),
        say("suggestion.rejected", "d", person_id="Anna"),
    )
    old.settle()
    before = (
        old.names(),
        {key: [p.instance_id for p in record.people] for key, record in old.records.items()},
    )
    facts = dict(old.state().facts)
    new = World(tmp_path)
    new.camera.missing.add("cleo")
    seen_meanwhile = []

    def watch(request, result):
        seen_meanwhile.append(old.state().user.cue_versions)

    new.upgrade(watch)
    old.settle()

    assert seen_meanwhile == [{"face": "0"}] * 5
    assert old.state().user.cue_versions == old.state().detections["a"].metadata.cue_versions == ALL_CUES
    assert (old.names(), {key: [p.instance_id for p in r.people] for key, r in old.records.items()}) == before
    assert before[0] == {"a": "Anna Ben", "b": "Anna?", "c": "Ben?", "d": "Ben?", "lost": "Cleo"}
    assert dict(old.state().facts) == facts


def test_an_upgrade_keeps_people_without_cues_and_those_tagged_while_it_runs(tmp_path):
    old = World(tmp_path, Camera({"face": "0"}))
    old.send(upload("a", "anna,.ben,cleo,dan"))
    ids = [old.person("a", column).instance_id for column in range(3)]
    new = World(tmp_path, lambda requests: Camera()([replace(each, uri="anna,.ben") for each in requests]))

    new.upgrade(lambda *_: old.send(tag("a", "Cleo", column=2)))
    old.settle()

    assert [person.instance_id for person in old.records["a"].people] == ids
    assert old.names() == {"a": "? ? Cleo"}


def test_an_interrupted_upgrade_does_not_read_a_photo_twice(tmp_path):
    World(tmp_path, Camera({"face": "0"})).send(upload("a", "anna"), upload("b", "ben"))
    new = World(tmp_path)

    def die(request, result):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        new.upgrade(die)
    new.restart()
    new.upgrade(die)

    assert len(new.camera.requests) == 2
    assert new.state().user.cue_versions == ALL_CUES


def test_vectors_of_different_versions_are_never_compared(tmp_path):
    World(tmp_path, Camera({"face": "0"})).send(upload("a", "anna"), tag("a", "Anna"))
    new = World(tmp_path, Camera({"face": "1"}))
    new.send(upload("b", "anna"))
    new.settle()
    assert new.names() == {"a": "Anna", "b": "?"}


def test_the_same_events_under_new_ids_send_nothing_and_ask_for_no_retraining(world):
    def history():
        casts = ["anna,ben", "ben,cleo", "cleo,anna", "dan"] * 6
        photos = [upload(str(n), cast, n, taken_at=at(3 * n)) for n, cast in enumerate(casts)]
        rejection = say("suggestion.rejected", "4", 31, person_id="Anna")
        return [*photos, tag("0", "Anna", 30), rejection, event("photo.trashed", 32, photo_id="1")]

    world.send(*history())
    world.settle()

    for each in history():
        assert not world.send(each).records
    assert not world.wants_retrain()


def test_a_photo_that_crashed_its_worker_is_tried_again_from_its_dead_letter(tmp_path):
    World(tmp_path, lambda _: [Failure("worker_crash", "", True)]).send(sent := upload("a", "anna"))
    mended = World(tmp_path)
    mended.send(sent)
    assert mended.names() == {"a": "?"}
    assert mended.camera.requests[0].crashed_before
