from itertools import permutations

import pytest

from personrec.library import effects, facts
from tests.library.world import World, event, say, tag, upload


@pytest.fixture
def family(world):
    world.send(upload("a", "anna", 1), upload("b", "anna,ben", 2), upload("c", "ben", 3), upload("d", "", 4))
    world.send(tag("a", "Anna", 5))
    return world


def test_a_tag_names_old_photos_at_once_and_only_changed_photos_are_sent(family):
    assert family.names() == {"a": "Anna", "b": "Anna? ?", "c": "?", "d": ""}
    family.settle()

    outcome = family.send(tag("c", "Ben", 6))

    assert {record.photo_id for record in outcome.records} == {"b", "c"}
    assert family.names()["b"] == "Anna? Ben?"


@pytest.mark.parametrize("settled", [False, True])
def test_a_box_beside_an_instance_tags_it_but_lends_the_name_to_nobody(family, settled):
    if settled:
        family.settle()
    beside = {"photo_id": "a", "person_id": "Anna", "box": [0.09, 0.1, 0.29, 0.9], "part": "body"}
    family.send(event("person.tagged", 6, **beside))
    assert family.names() == {"a": "Anna", "b": "? ?", "c": "?", "d": ""}
    family.restart()
    family.settle()
    assert family.names()["b"] == "? ?"

    instance_id = family.person("a").instance_id
    family.send(event("person.tagged", 7, photo_id="a", person_id="Anna", instance_id=instance_id))
    assert family.names()["b"] == "Anna? ?"


def test_a_withdrawn_tag_takes_back_what_followed_from_it(family):
    family.settle()
    family.send(say("person.untagged", "a", 6))
    assert family.names() == {"a": "?", "b": "? ?", "c": "?", "d": ""}
    assert "Anna" not in str(family.records)


@pytest.mark.parametrize(
    ("feedback", "expected"),
    [
        (say("suggestion.rejected", "b", 6, person_id="Anna"), "? ?"),
        (say("instance.ignored", "b", 6), "x ?"),
        (event("person.merged", 6, person_id="Anna", into="Ann"), "Ann? ?"),
        (event("person.deleted", 6, person_id="Anna"), "? ?"),
    ],
)
def test_feedback_survives_retraining_restarts_and_redelivery(family, feedback, expected):
    family.send(feedback)
    assert family.names()["b"] == expected
    family.settle()
    family.restart()
    assert not family.send(feedback).records
    family.send(upload("e", "anna", 7))
    family.settle()
    assert family.names()["b"] == expected


def test_restoring_an_ignored_instance_brings_back_its_tag(family):
    family.send(say("instance.ignored", "a", 6))
    assert family.names()["b"] == "? ?"
    family.send(event("instance.restored", 7, photo_id="a", instance_id=family.person("a").instance_id))
    assert (family.names()["a"], family.names()["b"]) == ("Anna", "Anna? ?")


def test_a_trashed_photo_keeps_its_facts_and_returns_without_extraction(family):
    family.send(event("photo.trashed", 6, photo_id="a"))
    assert family.records["a"].deleted
    assert family.names()["b"] == "? ?"
    family.settle()
    family.restart()
    family.camera.requests.clear()

    family.send(event("photo.restored", 7, photo_id="a"))

    assert (family.names()["a"], family.names()["b"]) == ("Anna", "Anna? ?")
    assert not family.camera.requests


def test_a_tag_on_nobody_makes_an_instance_and_keeps_the_others(world):
    world.send(upload("a", "anna,-ben"), upload("b", "ben"))
    anna = world.person("a").instance_id

    world.send(tag("a", "Ben", column=1))

    assert world.names() == {"a": "? Ben", "b": "Ben?"}
    assert world.person("a").instance_id == anna


def test_a_later_tag_on_a_small_person_gets_them_described(world):
    world.send(upload("a", "anna,.ben"), upload("b", "ben"))
    small = world.person("a", 1).instance_id

    world.send(event("person.tagged", photo_id="a", instance_id=small, person_id="Ben"))

    assert world.names() == {"a": "? Ben", "b": "Ben?"}
    assert world.person("a", 1).instance_id == small


def test_a_tag_on_nobody_in_a_missing_photo_fails_until_it_is_sent_again(world):
    world.send(upload("a", "anna,-ben"))
    world.camera.missing.add("anna,-ben")
    assert world.send(request := tag("a", "Ben", column=1)).failures[0].reason == "photo_missing"
    world.camera.missing.clear()
    assert not world.send(request).failures
    assert world.names() == {"a": "? Ben"}


def test_naming_a_group_tags_its_members_and_later_ones_are_suggested(world):
    world.send(*(upload(name, "anna") for name in "abcd"), upload("stranger", "zed"))
    world.settle()
    group = world.person("a").group_id
    assert {world.person(name).group_id for name in "abcd"} == {group} != {None}
    assert world.person("stranger").group_id is None

    world.send(naming := event("group.named", group_id=group, person_id="Anna"), upload("e", "anna"))
    world.send(naming)

    assert world.names() == {**dict.fromkeys("abcd", "Anna"), "e": "Anna?", "stranger": "?"}


def test_naming_a_group_tags_only_the_members_that_the_user_saw(world):
    world.send(*(upload(name, "anna") for name in "abcd"))
    world.settle()
    seen = [world.person(name).instance_id for name in "ab"]
    world.send(event("group.named", group_id=world.person("a").group_id, person_id="Anna", instance_ids=seen))
    assert world.names() == {"a": "Anna", "b": "Anna", "c": "Anna?", "d": "Anna?"}


def test_a_merged_groups_id_still_resolves_and_an_unknown_one_fails(world):
    world.send(*(upload(name, "anna") for name in "abcd"))
    world.settle()
    merged = {"first": "second", "second": world.person("a").group_id}
    world.writer.change("the-user", lambda library: library.state.groups.update(merged))

    assert (
        world.send(event("group.named", group_id="none", person_id="X")).failures[0].reason == "unknown_group"
    )
    world.send(event("group.named", group_id="first", person_id="Anna"))
    assert set(world.names().values()) == {"Anna"}


STORIES = {
    "the later tag wins": ([upload("a", "anna", 1), tag("a", "X", 2), tag("a", "Anna", 3)], {"a": "Anna"}),
    "waiting feedback follows a merge": (
        [tag("a", "X", 1), event("person.merged", 2, person_id="X", into="Anna"), upload("a", "anna", 3)],
        {"a": "Anna"},
    ),
    "a merge can be turned round": (
        [
            upload("a", "anna", 1),
            tag("a", "Anna", 2),
            event("person.merged", 3, person_id="Anna", into="X"),
            event("person.merged", 4, person_id="X", into="Anna"),
        ],
        {"a": "Anna"},
    ),
    "a deleted name takes its aliases": (
        [
            upload("a", "anna", 1),
            tag("a", "X", 2),
            event("person.merged", 3, person_id="X", into="Anna"),
            event("person.deleted", 4, person_id="Anna"),
        ],
        {"a": "?"},
    ),
    "a deleted name does not uncover an older tag": (
        [
            upload("a", "anna", 1),
            tag("a", "X", 2),
            tag("a", "Y", 3),
            event("person.deleted", 4, person_id="Y"),
        ],
        {"a": "?"},
    ),
    "a deletion outranks an older upload": (
        [upload("a", "anna", 1), event("photo.deleted", 2, photo_id="a")],
        {},
    ),
    "a new upload does not inherit deleted facts": (
        [
            upload("a", "anna", 1),
            tag("a", "X", 2),
            event("photo.deleted", 3, photo_id="a"),
            upload("a", "anna", 4),
        ],
        {"a": "?"},
    ),
    "a tag that is newer than a deletion is for the new upload": (
        [
            upload("a", "anna", 1),
            event("photo.deleted", 2, photo_id="a"),
            upload("a", "anna", 3),
            tag("a", "Anna", 4),
        ],
        {"a": "Anna"},
    ),
    "an erasure spares what is newer": (
        [upload("a", "anna", 1), tag("a", "X", 2), event("user.erased", 3), upload("b", "anna", 4)],
        {"b": "?"},
    ),
    "an event without a time is the oldest": (
        [upload("a", "anna", 1), tag("a", "X"), tag("a", "Y", 0)],
        {"a": "Y"},
    ),
}


@pytest.mark.parametrize("story", STORIES)
def test_the_order_of_arrival_does_not_matter(tmp_path, story):
    events, expected = STORIES[story]
    for number, order in enumerate(permutations(events)):
        world = World(tmp_path / str(number))
        for each in order:
            world.send(each)
        assert world.names() == expected, [each.type for each in order]


def test_at_equal_times_arrival_decides_and_a_redelivery_is_no_arrival(world):
    first = tag("a", "First", 1)
    world.send(upload("a", "anna", 1), first, tag("a", "Second", 1))
    world.restart()
    world.send(first)
    assert world.names() == {"a": "Second"}


def test_feedback_past_its_limits_is_refused_until_there_is_room(world, monkeypatch):
    monkeypatch.setattr(effects, "MAX_WAITING_FACTS", 3)
    monkeypatch.setattr(facts, "MAX_FACTS_PER_PHOTO", 2)

    waiting = world.send(*(tag(f"p{number}", "Anna") for number in range(4)))
    crowded = world.send(upload("p0", "anna"), tag("p0", "Ben"), tag("p0", "Cleo"))

    assert list(waiting.failures) == [3]
    assert list(crowded.failures) == [2]
    assert waiting.failures[3].reason == crowded.failures[2].reason == "too_much_feedback"
    assert not world.send(tag("p3", "Anna")).failures


def test_a_repeated_tag_is_one_fact_however_it_was_batched(world):
    world.send(upload("a", "anna"), tag("a", "Anna"))
    world.send(tag("a", "Anna"))
    assert len(world.state().facts["a"]) == 1


@pytest.mark.parametrize("kind", ["person.tagged", "suggestion.rejected", "instance.ignored"])
@pytest.mark.parametrize("in_one_turn", [False, True])
def test_feedback_on_an_instance_that_the_photo_lacks_is_refused(world, kind, in_one_turn):
    events = [upload("a", "anna"), event(kind, photo_id="a", instance_id="nobody", person_id="Anna")]
    outcomes = [world.send(*turn) for turn in ([events] if in_one_turn else [[each] for each in events])]
    assert [failure.reason for failure in outcomes[-1].failures.values()] == ["unknown_instance"]
    assert not world.state().facts


def test_a_photo_full_of_facts_can_be_corrected_and_trashed(world, monkeypatch):
    monkeypatch.setattr("personrec.library.facts.MAX_FACTS_PER_PHOTO", 10)
    world.send(upload("a", "anna"), upload("full", "anna"))
    ids = [world.person(photo_id).instance_id for photo_id in ("a", "full")]
    world.send(*(tag("full", f"Name {number}") for number in range(10)))

    refused = world.send(event("group.named", group_id="any", instance_ids=ids, person_id="Anna"))
    assert (refused.failures[0].reason, list(world.state().facts)) == ("too_much_feedback", ["full"])

    assert not world.send(say("person.untagged", "full")).failures
    assert world.names()["full"] == "?"
    world.send(*(say("instance.ignored", "full", column=number / 100 + 3) for number in range(20)))
    assert not world.send(event("photo.trashed", photo_id="full")).failures
    assert list(world.names()) == ["a"]
