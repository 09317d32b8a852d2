import gc
import time
import weakref

import pytest

from personrec.users import cache
from tests.library.world import USER, World, cut_small, event, tag, upload
from tests.services.harness import eventually
from tests.store.searching import everything_in


@pytest.fixture(params=["small", "large"])
def layout(request, monkeypatch):
    if request.param == "large":
        cut_small(monkeypatch)


def held(world):
    """A weak reference to the faces in the writer's cache."""
    return world.writer.query(USER, lambda library: weakref.ref(library.predictor.gallery.face_codes))


@pytest.mark.usefixtures("layout")
@pytest.mark.parametrize("minutes", [(1, 2, 3), (None, None, None), (5, 5, 5)])
def test_erasure_leaves_only_the_marker_and_older_events_restore_nothing(tmp_path, minutes):
    world = World(tmp_path)
    history = [upload("holiday", "anna", minutes[0], album_id="an-album"), tag("holiday", "Anna", minutes[1])]
    world.send(*history)
    in_memory, vector = (
        held(world),
        world.state().detections.with_cues("holiday").instances.cues["face"].tobytes(),
    )
    secrets = [USER.encode(), b"holiday", b"Anna", b"anna", b"an-album", vector]
    assert all(secret in everything_in(tmp_path) for secret in secrets)
    revision = world.records["holiday"].revision

    world.send(erasure := event("user.erased", minutes[2]))
    [receipt] = world.settle()

    assert receipt.data.request_id == erasure.id
    assert world.records["holiday"].deleted
    gc.collect()
    assert in_memory() is None
    files = sorted(tmp_path.rglob("*.*"))
    world.restart()
    assert not world.send(*history, erasure).records
    assert sorted(tmp_path.rglob("*.*")) == files
    assert len(files) == 1
    assert not [secret for secret in secrets if secret in everything_in(tmp_path)]

    world.send(upload("holiday", "anna", minutes[2]))
    assert world.names() == {"holiday": "?"}
    assert world.records["holiday"].revision > revision + 1


@pytest.mark.usefixtures("layout")
def test_a_deleted_photo_and_a_deleted_name_leave_the_disk(tmp_path):
    world = World(tmp_path)
    world.send(
        upload("kept", "ben"), upload("also", "ben"), upload("holiday", "anna"), tag("kept", "Benjamin")
    )
    world.send(event("person.merged", person_id="Benjamin", into="Benny"))
    secrets = [
        b"holiday",
        b"Benjamin",
        b"Benny",
        world.state().detections.with_cues("holiday").instances.cues["body"].tobytes(),
    ]

    assert all(secret in everything_in(tmp_path) for secret in secrets)
    world.send(event("photo.deleted", photo_id="holiday"), event("person.deleted", person_id="Benny"))
    world.restart()
    world.settle()

    assert not [secret for secret in secrets if secret in everything_in(tmp_path)]
    assert world.names() == {"kept": "?", "also": "?"}


def test_an_opt_out_ignores_uploads_until_an_opt_in_and_for_good(world):
    world.send(
        upload("before", "anna", 1), event("user.opted_out", 2), meanwhile := upload("meanwhile", "anna", 3)
    )
    assert len(world.settle()) == 1
    world.send(event("user.opted_in", 4), upload("after", "anna", 5), meanwhile)

    assert list(world.names()) == ["after"]
    assert [request.photo_id for request in world.camera.requests] == ["after"]


def test_an_erasure_does_not_end_an_opt_out(world):
    world.send(event("user.opted_out", 1), event("user.erased", 2), upload("a", "anna", 3))
    assert not world.camera.requests


def test_where_consent_is_required_nothing_is_fetched_or_stored_before_it(tmp_path):
    world = World(tmp_path, consent_assumed=False)
    world.send(old := upload("a", "anna", 1), tag("a", "Anna", 2))
    assert not world.camera.requests
    assert not list(tmp_path.rglob("*"))

    world.send(event("user.opted_in", 3), upload("b", "ben", 4), old)

    assert world.names() == {"a": "?", "b": "?"}


def test_dropped_events_are_counted_by_reason(tmp_path):
    world = World(tmp_path, consent_assumed=False)
    assert world.send(upload("a", "anna", 1), tag("a", "Anna", 1)).dropped == {"no_consent": 2}
    world.send(event("user.opted_out", 2), event("user.opted_in", 3), event("photo.deleted", 6, photo_id="b"))

    kept = upload("c", "anna", 5)
    outcome = world.send(upload("a", "anna", 1), upload("a", "anna"), upload("b", "anna", 5), kept, kept)

    assert outcome.dropped == {"before_erasure": 2, "before_deletion": 1}


@pytest.mark.parametrize("large", [False, True])
def test_another_process_lets_go_of_an_erased_library(tmp_path, monkeypatch, large):
    monkeypatch.setattr(cache, "IDLE_S", 0.05)
    monkeypatch.setattr(cache, "EXPIRE_EVERY_S", 0.02)
    monkeypatch.setattr(cache, "_LARGE_BYTES", 0 if large else 2**30)
    idle = World(tmp_path)
    idle.send(upload("a", "anna", 1))
    gc.disable()  # An idle process may never collect.
    try:
        in_memory = held(idle)
        if large:
            time.sleep(0.3)
            assert in_memory() is not None
        World(tmp_path).send(event("user.erased", 2))
        eventually(lambda: in_memory() is None, 20)
    finally:
        gc.enable()
