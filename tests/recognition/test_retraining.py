"""Settled names depend on content alone, and a late result never undoes newer events."""

import pickle
import random
from dataclasses import replace

import numpy as np
import pytest

from personrec.recognition import faces
from personrec.recognition.answers import Feedback
from personrec.recognition.recogniser import retrain
from tests.recognition.album import DAY_S, MINUTE_S, Album, Seen

PEOPLE = ["anna", "bea", "cleo", "dan", "eve"]


def add_at_random(album: Album, photo_id: str, dice: random.Random) -> None:
    day = dice.randrange(3)
    people = [
        Seen(
            {"family": 0.7, name: 1, f"{photo_id} {name}": dice.random()} if dice.random() < 0.6 else None,
            {f"{name} {day}": 1, f"{photo_id} {name}": dice.random()},
            name if dice.random() < 0.1 else None,
        )
        for name in dice.sample(PEOPLE, dice.randrange(4))
    ]
    album.add(photo_id, *people, at=day * DAY_S + dice.randrange(20) * MINUTE_S if day else None)


def names(album: Album) -> dict:
    return {
        photo_id: [(answer.person_id, answer.confidence, answer.alternatives) for answer in people]
        for photo_id, people in album.answers.items()
    }


@pytest.mark.parametrize("seed", range(6))
def test_settled_names_do_not_depend_on_history(seed):
    dice, album, running = random.Random(seed), Album(), None
    for step in range(120):
        peopled = [photo_id for photo_id, subject in album.subjects.items() if subject.feedback]
        roll = dice.random()
        if roll < 0.55 or not peopled:
            add_at_random(album, f"p{step}", dice)
        elif roll < 0.75:
            name = dice.choice(PEOPLE)
            said = dice.choice([{}, {"tag": name}, {"rejected": frozenset({name})}, {"ignored": True}])
            album.say(dice.choice(peopled), **said)
        elif roll < 0.8:
            album.put({dice.choice(peopled): None})
        elif roll < 0.83:
            album.restart()
        elif running:
            album.adopt(running)
            running = None
        else:
            running = retrain(album.recogniser.snapshot())
    album.settle()

    other = Album()
    shuffled = dice.sample(list(album.subjects.items()), len(album.subjects))
    other.put(
        {
            photo_id: replace(subject, instance_ids=tuple(str(dice.random()) for _ in subject.instance_ids))
            for photo_id, subject in shuffled
        }
    )
    other.settle()
    assert names(other) == names(album)
    assert any(answer.person_id for people in album.answers.values() for answer in people)
    assert album.recogniser.adopt(retrain(album.recogniser.snapshot()), "again").answers == {}


@pytest.fixture
def running():
    album = Album()
    album.add("tag", Seen("anna", tag="anna"))
    album.add("anna", Seen("anna"))
    album.add("ben", Seen("ben"))
    # The snapshot and the result cross between processes.
    snapshot = pickle.loads(pickle.dumps(album.recogniser.snapshot()))
    return album, pickle.loads(pickle.dumps(retrain(snapshot)))


@pytest.mark.parametrize("feedback", [Feedback(), Feedback("bea"), None])
def test_a_fit_is_refused_once_a_label_is_withdrawn(running, feedback):
    album, retrained = running
    album.put({"tag": feedback and replace(album.subjects["tag"], feedback=(feedback,))})
    assert not album.adopt(retrained)


def test_a_late_fit_keeps_newer_photos_groups_and_feedback(running):
    album, retrained = running
    album.add("cleo", Seen("cleo", tag="cleo"))
    album.add("cleo again", Seen("cleo"))
    album.add("ben again", Seen("ben"))
    album.say("anna", rejected=frozenset({"anna"}))
    group = album.group("ben")
    album.restart()
    assert album.adopt(retrained)
    assert (album.name("cleo again"), album.offered("anna")) == ("cleo", set())
    assert album.group("ben") == album.group("ben again") == group is not None


def test_a_large_library_is_searched_by_cells_and_still_finds_its_neighbours():
    random = np.random.default_rng(0)
    people = faces.unit(random.standard_normal((faces.MAX_EXACT // 2 + 1, 128)))
    vectors = faces.unit(np.repeat(people, 2, axis=0) + 0.05 * random.standard_normal((2 * len(people), 128)))
    index = faces.FaceIndex(approximate=True)
    index.add(np.arange(len(vectors)), vectors)
    assert np.mean(index.search(vectors[:400:2], 2)[0][:, 1] == np.arange(1, 400, 2)) > 0.95
