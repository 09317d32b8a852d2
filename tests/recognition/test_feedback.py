"""Feedback is law, and suggestions never turn into facts."""

import pytest

from tests.recognition.album import MINUTE_S, Seen


@pytest.fixture
def chain(album):
    """A tag, a face recognised from it, and a back named from that face."""
    album.add("tag", Seen("anna", tag="anna"))
    album.add("other look", Seen("young anna", tag="anna"))
    album.add("face", Seen("anna", "red"), at=0)
    album.add("back", Seen(None, "red"), at=MINUTE_S)
    assert album.name("back") == "anna"
    return album


def test_a_tag_names_all_old_photos_at_once(album):
    for number in range(40):
        album.add(f"p{number}", Seen("anna"))
    album.say("p7", tag="anna")
    assert sum(album.name(photo_id) == "anna" for photo_id in album.predictions) == 39


@pytest.mark.parametrize("feedback", [{}, {"ignored": True}, None], ids=["untagged", "ignored", "deleted"])
def test_a_withdrawn_tag_takes_back_all_that_followed(chain, feedback):
    if feedback is None:
        chain.put({"tag": None})
    else:
        chain.say("tag", **feedback)
    assert chain.offered("face") == chain.offered("back") == set()


def test_a_changed_tag_renames_all_that_followed(chain):
    chain.say("tag", tag="bea")
    assert chain.offered("face") == chain.offered("back") == {"bea"}


@pytest.mark.parametrize("feedback", [{"rejected": frozenset({"anna"})}, {"ignored": True}])
def test_a_correction_cuts_the_chain_until_it_is_undone(chain, feedback):
    chain.say("face", **feedback)
    assert chain.offered("face") == chain.offered("back") == set()
    chain.settle()
    assert chain.offered("face") == chain.offered("back") == set()
    chain.say("face")
    assert chain.name("face") == chain.name("back") == "anna"


def test_a_rejection_is_a_negative_example(album):
    anna, sister = {"family": 1, "anna": 0.6}, {"family": 1, "sister": 0.6}
    album.add("tag", Seen(anna, tag="anna"))
    album.add("anna", Seen(anna))
    for number in range(3):
        album.add(f"sister {number}", Seen(sister))
    assert album.name("sister 1") == "anna"
    album.say("sister 0", rejected=frozenset({"anna"}))
    album.add("sister 3", Seen(sister))
    assert [photo_id for photo_id in album.predictions if album.name(photo_id)] == ["anna"]
    assert album.group("sister 0") == album.group("sister 3") is not None


def test_a_rejection_counts_against_that_name_alone(album):
    album.add("anna", Seen("anna", tag="anna"))
    album.add("ben", Seen("ben", tag="ben"))
    for number in range(3):
        album.add(f"p{number}", Seen({"ben": 1, "older": 0.6}))
    album.settle()
    before = [album.predictions[f"p{number}"] for number in range(3)]
    album.say("p0", rejected=frozenset({"anna"}))
    assert [album.name(f"p{number}") for number in range(3)] == ["ben"] * 3
    album.settle()
    assert [album.predictions[f"p{number}"] for number in range(3)] == before
