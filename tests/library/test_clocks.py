"""Events from a clock that is fast. The service's own says that it is minute 0."""

import json
from dataclasses import replace

import pytest

from personrec.contract.parsing import parse_event
from tests.library.world import USER, World, at, event, say, tag, upload

DAY, DECADE = 24 * 60, 10 * 365 * 24 * 60
SKEWS = pytest.mark.parametrize("ahead", [1 / 60, 1, DAY, DECADE], ids=["second", "minute", "day", "decade"])


def world_at(folder, minute):
    return World(folder, clock_ns=lambda: int(at(minute).timestamp()) * 10**9)


@pytest.fixture
def world(tmp_path):
    return world_at(tmp_path, 0)


def through_kafka(sent, minute):
    return parse_event(json.dumps(sent.model_dump(mode="json")).encode(), published=at(minute))


@SKEWS
@pytest.mark.parametrize("removal", ["user.erased", "user.opted_out", "photo.deleted"])
def test_no_upload_outlives_its_removal_or_comes_back(tmp_path, world, ahead, removal):
    world.send(early := upload("a", "anna", ahead))
    assert world.names() == {"a": "?"}

    world.send(event(removal, -0.5, photo_id="a"))

    assert [receipt.data.photos_kept for receipt in world.settle()] == [0] * (removal != "photo.deleted")
    assert world.names() == {}
    later = world_at(tmp_path, 2 * DECADE)
    later.send(event("user.opted_in", 0), early)
    assert not later.state().uploads


@SKEWS
@pytest.mark.parametrize("undoing", ["person.untagged", "person.deleted"])
def test_no_tag_outlives_its_withdrawal(world, ahead, undoing):
    world.send(upload("a", "anna", -DAY), tag("a", "Anna", ahead))
    assert world.names() == {"a": "Anna"}
    world.send(say(undoing, "a", 0, person_id="Anna"))
    assert world.names() == {"a": "?"}


def test_in_a_replayed_history_a_senseless_date_counts_where_it_stands(world):
    history = [
        upload("a", "anna", -90 * DAY),
        tag("a", "Anna", 7 * DAY),
        say("person.untagged", "a", -80 * DAY),
    ]
    world.send(*history)
    assert world.names() == {"a": "?"}


@pytest.mark.parametrize("minute", [-1, 1, DAY])
@pytest.mark.parametrize("removal", ["user.erased", "user.opted_out"])
def test_a_replayed_old_erasure_spares_newer_uploads(world, minute, removal):
    world.send(upload("old", "anna", -9 * DAY), upload("new", "anna", minute), event(removal, -7 * DAY))
    assert list(world.names()) == ["new"]


@SKEWS
def test_an_erasure_from_a_fast_clock_keeps_out_the_past_and_not_the_future(world, ahead):
    world.send(upload("a", "anna", -1), event("user.erased", ahead))
    world.send(upload("late", "anna", -60), upload("untimed", "anna"), upload("next", "anna", 0))
    assert list(world.names()) == ["next"]


@SKEWS
def test_consent_follows_the_last_word(world, ahead):
    world.send(event("user.opted_in", ahead), event("user.opted_out", -1), upload("a", "anna", 0))
    assert not world.names()
    world.send(event("user.opted_out", ahead), event("user.opted_in", 0), upload("b", "anna", 0))
    assert list(world.names()) == ["b"]


@pytest.mark.parametrize("removal", ["user.erased", "photo.deleted"])
def test_in_a_backlog_the_kafka_timestamp_shows_the_skew(world, removal):
    early = through_kafka(upload("a", "anna", -500), -600)
    world.send(early, through_kafka(event(removal, -599, photo_id="a"), -599))
    assert not world.names()
    world.send(through_kafka(event("user.erased", -1), -1), early)
    assert not world.names()


@pytest.mark.parametrize("removal", ["user.erased", "photo.deleted", "person.deleted"])
def test_a_removal_takes_what_came_before_it_from_a_producer_whose_clock_is_fast(world, removal):
    world.send(through_kafka(upload("a", "anna", -58), -58), through_kafka(tag("a", "Anna", -58), -58))
    world.send(through_kafka(event(removal, -60, photo_id="a", person_id="Anna"), -60))
    world.send(through_kafka(upload("b", "anna", -59), -59))
    assert world.names() == {"b": "?"} | ({"a": "?"} if removal == "person.deleted" else {})


@pytest.mark.parametrize("removal", ["user.erased", "photo.deleted"])
def test_a_removal_that_is_a_moment_ahead_keeps_out_the_minute_before(world, removal):
    world.send(event(removal, 0.001, photo_id="a"), upload("a", "anna", -1))
    assert not world.names()


def test_on_an_old_topic_a_senseless_date_counts_at_its_timestamp(world):
    world.send(upload("live", "anna", -1))
    world.send(through_kafka(upload("old", "anna", DECADE), -101 * DAY))
    world.send(through_kafka(event("user.erased", DECADE), -100 * DAY))
    world.send(through_kafka(upload("since", "anna", -50 * DAY), -50 * DAY))
    assert set(world.names()) == {"live", "since"}


def test_an_erasure_that_is_merely_late_spares_the_next_minutes_upload(world):
    world.send(through_kafka(upload("a", "anna", -59), -59), through_kafka(event("user.erased", -60), -58))
    assert list(world.names()) == ["a"]


@pytest.mark.parametrize("ahead", [1, DAY])
def test_an_opt_out_takes_uploads_that_seem_to_follow_it(world, ahead):
    world.send(upload("a", "anna", ahead - 5 * DAY), event("user.opted_out", -5 * DAY))
    assert not world.names()


def test_an_opt_out_counts_although_a_later_erasure_overtook_it(world):
    world.send(event("user.erased", -5), event("user.opted_out", -6), upload("a", "anna", -4))
    assert not world.names()


def test_future_stamps_that_a_release_stored_lose_too(tmp_path):
    old = world_at(tmp_path, 2 * DECADE)
    old.send(event("user.erased", DECADE), upload("a", "anna", DECADE), upload("b", "ben", DECADE))
    old.send(tag("a", "Anna", DECADE), tag("b", "Ben", DECADE))

    def as_released(library):
        library.state.user = replace(library.state.user, latest_us=None)

    old.writer.change(USER, as_released)
    world = world_at(tmp_path, 0)
    world.send(say("person.untagged", "a", 0), upload("c", "cleo", 0))
    assert world.names() == {"a": "?", "b": "Ben", "c": "?"}
