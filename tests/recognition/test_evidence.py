"""Evidence counts by trust, and each photo is judged as a whole."""

from dataclasses import replace

import pytest

from personrec.arrays import to_int8, unit
from tests.recognition.album import DIMENSIONS, Album, Seen


def test_one_example_of_one_person_names_them_and_nobody_else(album):
    album.add("tag", Seen("anna", tag="anna"))
    album.add("new", Seen("stranger"), Seen("anna"))
    album.add("empty")
    prediction = album.predictions["new"][1]
    assert (prediction.person_id, prediction.evidence, prediction.witness_id) == ("anna", "face", "tag/0")
    assert prediction.confidence > 0.95
    assert album.offered("new", 0) == set()


@pytest.mark.parametrize("poor", [{"face_px": 18}, {"sharpness": 0.0}], ids=["tiny", "blurred"])
def test_a_poor_face_neither_seeds_nor_bridges(album, poor):
    album.add("poor tag", Seen("ben", tag="ben", **poor))
    album.add("ben", Seen("ben"))
    album.add("tag", Seen("anna", tag="anna"))
    album.add("bridge", Seen({"anna": 1, "cleo": 1}, **poor))
    album.add("cleo", Seen("cleo"))
    assert album.name("ben") is album.name("cleo") is None


@pytest.mark.parametrize("poor", [{"face_px": 26}, {"face_norm": 5}], ids=["small", "enlarged"])
def test_poor_faces_need_more_likeness_than_clear_ones(album, poor):
    for name, quality in (("anna", {}), ("ben", poor)):
        album.add(f"tag {name}", Seen(name, tag=name, **quality))
        album.add(name, Seen({name: 1, f"not {name}": 0.7}, **quality))
    assert (album.name("anna"), album.name("ben")) == ("anna", None)


def test_close_rivals_mean_abstaining(album):
    anna, bea = {"family": 1, "anna": 0.6}, {"family": 1, "bea": 0.6}
    album.add("anna", Seen(anna, tag="anna"))
    album.add("bea", Seen(bea, tag="bea"))
    album.add("either", Seen({"family": 1, "anna": 0.3, "bea": 0.3}))
    photo = album.photos["either"]
    midway = to_int8(sum(unit(each.instances.cues["face"]) for each in list(album.photos.values())[:2]))
    cues = {**photo.instances.cues, "face": midway}
    album.put({"either": replace(photo, instances=replace(photo.instances, cues=cues))})
    assert album.name("either") is None
    assert album.offered("either") == {"anna", "bea"}
    album.put({"either": None})
    album.add("plainly bea", Seen(bea))
    assert album.name("plainly bea") == "bea"


def test_a_person_has_several_looks(album):
    album.add("child", Seen("at 5", tag="anna"))
    album.add("adult", Seen("at 30", tag="anna"))
    album.add("another child", Seen("at 5"))
    album.add("another adult", Seen("at 30"))
    assert album.name("another child") == album.name("another adult") == "anna"


def test_a_name_is_suggested_once_in_a_photo_and_never_beside_its_tag(album):
    album.add("tag", Seen("anna", tag="anna"))
    album.add("two", Seen({"anna": 1, "other": 0.6}), Seen("anna"))
    assert (album.name("two", 0), album.name("two", 1)) == (None, "anna")
    album.add("beside", Seen("anna", tag="anna"), Seen("anna"))
    assert album.name("beside", 1) is None


def test_a_collage_does_not_cost_the_other_photos_their_name(album):
    album.add("tag", Seen("anna", tag="anna"))
    album.add("collage", Seen("anna"), Seen("anna"))
    for number in range(10):
        album.add(f"p{number}", Seen("anna"))
    assert {album.name(f"p{number}") for number in range(10)} == {"anna"}


def test_a_sibling_beside_her_settles_who_the_other_is(album):
    anna, bea = {"family": 1, "anna": 0.6}, {"family": 1, "bea": 0.6}
    album.add("anna", Seen(anna, tag="anna"))
    album.add("bea", Seen(bea, tag="bea"))
    album.add("both", Seen({"family": 1, "anna": 0.3, "bea": 0.3}), Seen(bea))
    assert (album.name("both", 0), album.name("both", 1)) == ("anna", "bea")


def test_usual_company_raises_the_confidence():
    def confidence(companion: str) -> float:
        album = Album(settling=True)
        for number in range(3):
            album.add(f"couple {number}", Seen("anna", tag="anna"), Seen("ben", tag="ben"))
            album.add(f"alone {number}", Seen("cleo", tag="cleo"))
        album.add("new", Seen({"anna": 1, "other": 1.3}), Seen(companion))
        prediction = album.predictions["new"][0]
        return prediction.confidence or dict(prediction.alternatives)["anna"]

    assert confidence("ben") > confidence("cleo")


def test_the_target_precision_moves_the_threshold():
    named = []
    for target in (0.9, 0.98, 0.999):
        album = Album(target_precision=target)
        album.add("tag", Seen("anna", tag="anna"))
        for step in range(30):
            album.add(f"p{step}", Seen({"anna": 1, f"other {step}": step / 12}))
        named.append(sum(album.name(photo_id) is not None for photo_id in album.predictions))
    assert named[0] > named[1] > named[2] > 0
    with pytest.raises(ValueError, match="target precision"):
        Album(target_precision=1.0)


def test_a_photo_may_lack_cues(album):
    album.add("tag", Seen("anna", "red", tag="anna"), at=0)
    album.add("new", Seen("anna", "red"), at=60)
    photo = album.photos["new"]
    for kept, name in ((["face"], "anna"), ([], None)):
        cues = {cue: photo.instances.cues[cue] for cue in kept}
        album.put({"new": replace(photo, instances=replace(photo.instances, cues=cues))})
        assert album.name("new") == name


def test_faces_alone_and_no_faces_at_all():
    faces, faceless = Album(("face",)), Album(tuple(DIMENSIONS)[1:])
    for album in (faces, faceless):
        album.add("tag", Seen("anna", "red", tag="anna"), at=0)
        album.add("back", Seen(None, "red"), at=60)
        album.add("later", Seen("anna", "red"), at=1e6)
    assert (faces.name("back"), faces.name("later")) == (None, "anna")
    assert (faceless.name("back"), faceless.name("later")) == ("anna", None)


def test_whoever_stands_beside_a_tag_is_not_that_person_elsewhere(album):
    anna, sister = {"family": 1, "anna": 0.8}, {"family": 1, "sister": 0.8}
    album.add("tag", Seen(anna, tag="anna"), Seen(sister))
    album.add("anna", Seen(anna))
    album.add("sister", Seen(sister))
    assert (album.name("anna"), album.name("sister")) == ("anna", None)


def test_a_face_that_clothes_have_named_reaches_other_days(album):
    album.add("tag", Seen(None, "red", tag="anna"), at=0)
    album.add("front", Seen("anna", "red"), at=60)
    album.add("later", Seen("anna", "blue"), at=1e6)
    album.add("back", Seen(None, "blue"), at=1e6 + 60)
    assert [album.name(key) for key in ("front", "later", "back")] == ["anna"] * 3


def test_the_clothes_of_an_earlier_release_name_nobody():
    album = Album(("face", "head", "upper", "body", "scene"))
    album.add("tag", Seen("anna", "red", tag="anna"), at=0)
    album.add("back", Seen(None, "red"), at=60)
    album.add("front", Seen("anna", "red"), at=120)
    assert (album.name("back"), album.name("front")) == (None, "anna")
