"""Settled names depend on content alone, and a late result never undoes newer events."""

import random
from dataclasses import replace

import numpy as np
import pytest

from personrec.arrays import unit
from personrec.recognition.features import Feedback
from personrec.recognition.gallery import Gallery
from personrec.recognition.index import nearest, to_codes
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
        photo_id: [
            (prediction.person_id, prediction.confidence, prediction.alternatives) for prediction in people
        ]
        for photo_id, people in album.predictions.items()
    }


@pytest.mark.parametrize("seed", range(6))
def test_settled_names_do_not_depend_on_history(seed):
    dice, album, running = random.Random(seed), Album(), None
    for step in range(120):
        peopled = [photo_id for photo_id, photo in album.photos.items() if photo.feedback]
        roll = dice.random()
        if roll < 0.55 or not peopled:
            add_at_random(album, f"p{step}", dice)
        elif roll < 0.75:
            name = dice.choice(PEOPLE)
            said = dice.choice([{}, {"tag": name}, {"rejected": frozenset({name})}, {"ignored": True}])
            album.say(dice.choice(peopled), **said)
        elif roll < 0.8:
            album.put({dice.choice(peopled): None})
        elif running:
            album.adopt(running)
            running = None
        else:
            running = album.retrain()
    album.settle()

    other = Album()
    shuffled = dice.sample(list(album.photos.items()), len(album.photos))
    other.put(
        {
            photo_id: replace(photo, instance_ids=tuple(str(dice.random()) for _ in photo.instance_ids))
            for photo_id, photo in shuffled
        }
    )
    other.settle()
    assert names(other) == names(album)
    assert any(prediction.person_id for people in album.predictions.values() for prediction in people)
    assert album.adopt(album.retrain()).predictions == {}


@pytest.fixture
def running():
    album = Album()
    album.add("tag", Seen("anna", tag="anna"))
    album.add("anna", Seen("anna"))
    album.add("ben", Seen("ben"))
    return album, album.retrain()


@pytest.mark.parametrize("feedback", [Feedback(), Feedback("bea"), None])
def test_a_late_fit_does_not_bring_back_a_withdrawn_label(running, feedback):
    album, retrained = running
    album.put({"tag": feedback and replace(album.photos["tag"], feedback=(feedback,))})
    album.adopt(retrained)
    assert album.offered("anna") == ({feedback.tag} - {None} if feedback else set())


def test_a_late_fit_keeps_newer_photos_groups_and_feedback(running):
    album, retrained = running
    album.add("cleo", Seen("cleo", tag="cleo"))
    album.add("cleo again", Seen("cleo"))
    album.add("ben again", Seen("ben"))
    album.say("anna", rejected=frozenset({"anna"}))
    group = album.group("ben")
    album.adopt(retrained)
    assert (album.name("cleo again"), album.offered("anna")) == ("cleo", set())
    assert album.group("ben") == album.group("ben again") == group is not None


def test_a_large_library_is_searched_by_cells_and_still_finds_its_neighbours():
    random = np.random.default_rng(0)
    people = unit(random.standard_normal((6000, 128)))
    codes = to_codes(unit(np.repeat(people, 2, axis=0) + 0.05 * random.standard_normal((12_000, 128))))
    rows = np.arange(len(codes))
    assert 0.95 < np.mean(nearest(codes, rows, rows, 2)[0][:, 1] == rows ^ 1) < 1


def test_stored_links_spare_the_cues_of_every_occasion_that_has_not_changed(monkeypatch):
    album, read = Album(), []
    for day in range(3):
        for number in range(3):
            album.add(f"{day} {number}", Seen(None, f"red {day}"), at=day * DAY_S + number * MINUTE_S)
    album.settle()
    appearance = Gallery.appearance

    def noting(gallery, rows, *others):
        read.extend(gallery.photo_ids.take(gallery.photo[rows]).to_pylist())
        return appearance(gallery, rows, *others)

    monkeypatch.setattr(Gallery, "appearance", noting)
    album.say("1 0", tag="anna")
    album.settle()

    assert sorted(read) == ["1 0", "1 1", "1 2"]
    assert album.name("1 2") == "anna"
