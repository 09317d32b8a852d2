"""Clothes carry a name within an occasion, and nowhere else."""

from dataclasses import replace

import pytest

from personrec.models.calibration import committed
from personrec.recognition.features import Feedback, PhotoFeatures
from personrec.recognition.gallery import Gallery, as_rows
from personrec.recognition.windows import BLOCK, MAX_PHOTOS_AT_ONCE, REACH, occasion_blocks
from tests.recognition.album import DAY_S, HOUR_S, MINUTE_S, Seen, instances_of


def test_a_recognised_face_names_earlier_backs(album):
    album.add("last year", Seen("anna", "blue", tag="anna"), at=-365 * DAY_S)
    album.add("back", Seen(None, "red"), Seen(None, "green"), at=0)
    assert album.name("back") is None
    album.add("front", Seen("anna", "red"), at=5 * MINUTE_S)
    prediction = album.predictions["back"][0]
    assert (prediction.person_id, prediction.evidence, prediction.witness_id) == (
        "anna",
        "body occasion",
        "front/0",
    )
    assert album.name("back", 1) is None


def test_a_name_travels_along_a_chain_and_stops_where_it_is_cut(album):
    for step in range(12):
        turning = {f"side {step + ahead}": 1.0 for ahead in range(10)}
        album.add(f"p{step}", Seen(None, turning), at=step * MINUTE_S)
    album.say("p0", tag="anna")
    assert album.name("p11") == "anna"
    album.put({f"p{step}": None for step in range(1, 11)})
    assert album.name("p11") is None


@pytest.mark.parametrize(("tag_s", "back_s"), [(0, DAY_S), (None, None), (0, None)])
def test_clothes_alone_name_nobody_across_occasions_even_in_one_album(album, tag_s, back_s):
    album.add("tag", Seen("anna", "red", tag="anna"), at=tag_s, album="holiday")
    album.add("back", Seen(None, "red"), at=back_s, album="holiday")
    assert album.offered("back") == set()


def test_an_album_stretches_an_occasion(album):
    album.add("tag", Seen("anna", "red", tag="anna"), at=0, album="wedding")
    album.add("inside", Seen(None, "red"), at=4 * HOUR_S, album="wedding")
    album.add("outside", Seen(None, "red"), at=-4 * HOUR_S)
    assert (album.name("inside"), album.name("outside")) == ("anna", None)


def test_a_corrected_time_takes_the_name_back(album):
    album.add("tag", Seen("anna", "red", tag="anna"), at=0)
    album.add("back", Seen(None, "red"), at=MINUTE_S)
    assert album.name("back") == "anna"
    album.put({"tag": replace(album.photos["tag"], taken_at_s=DAY_S)})
    assert album.offered("back") == set()


@pytest.mark.parametrize(("place", "name"), [("beach", "anna"), (None, None)], ids=["burst", "scans"])
def test_many_photos_with_one_time_are_an_occasion_only_at_one_place(album, place, name):
    for number in range(MAX_PHOTOS_AT_ONCE):
        album.add(f"other {number}", Seen(place=place), at=0)
    album.add("tag", Seen("anna", "red", tag="anna", place=place), at=0)
    album.add("back", Seen(None, "red", place=place), at=0)
    assert album.name("back") == name


def test_thousands_of_scans_with_one_time_are_compared_in_bounded_windows():
    photo = PhotoFeatures(("",), instances_of([Seen(place="scanner")], "scan"), (Feedback(),), 0)
    gallery = Gallery.of({f"{number:04}": photo for number in range(2000)}, committed())
    sizes = [len(each.around) for each in occasion_blocks(gallery, as_rows([0, 1000]))]
    assert sizes == [BLOCK + REACH, BLOCK + 2 * REACH]


@pytest.mark.parametrize("offset_h", [9, -7])
def test_a_camera_without_a_time_zone_is_at_the_phones_party(album, offset_h):
    local_s, offset_s = 100 * DAY_S + 23.9 * HOUR_S, int(offset_h * HOUR_S)
    album.add("camera", Seen(None, "red"), at=local_s + 20 * MINUTE_S, offset_s=None)
    album.add("phone", Seen("anna", "red", tag="anna"), at=local_s - offset_s, offset_s=offset_s)
    album.add("in UTC", Seen(None, "red"), at=local_s - offset_s + MINUTE_S)
    album.add("hours away", Seen(None, "red"), at=local_s - offset_s, offset_s=None)
    assert [album.name(key) for key in ("camera", "in UTC", "hours away")] == ["anna", "anna", None]

    album.put({"phone": replace(album.photos["phone"], utc_offset_s=0)})
    assert [album.name(key) for key in ("camera", "in UTC", "hours away")] == [None, "anna", "anna"]


@pytest.mark.parametrize(("stripes", "name"), [(5, "anna"), (2, None)], ids=["waist", "neck"])
def test_a_body_cut_short_matches_a_whole_one_if_it_shows_clothes(album, stripes, name):
    album.add("tag", Seen("anna", "red", tag="anna"), Seen(None, "blue"), at=0)
    album.add("cut", Seen(None, "red"), Seen(None, "green"), at=MINUTE_S)
    photo = album.photos["cut"]
    body = photo.instances.cues["body"].copy()
    body[:, body.shape[1] // 10 * stripes :] = 0
    album.put(
        {
            "cut": replace(
                photo, instances=replace(photo.instances, cues={**photo.instances.cues, "body": body})
            )
        }
    )
    assert (album.name("cut", 0), album.name("cut", 1)) == (name, None)


@pytest.mark.parametrize("together", [True, False], ids=["team photo", "one at a time"])
def test_a_team_kit_means_abstaining(album, together):
    team = [Seen("anna", "kit", tag="anna"), Seen("bea", "kit"), Seen("cleo", "kit")]
    for number, people in enumerate([team] if together else [[player] for player in team]):
        album.add(f"team {number}", *people, Seen("coach"), Seen("parent"), at=number * MINUTE_S)
    for number in range(5):
        album.add(f"back {number}", Seen(None, "kit"), Seen(), at=(10 + number) * MINUTE_S)
    album.add("face", Seen("anna", "kit"), at=20 * MINUTE_S)
    assert [photo_id for photo_id in album.predictions if album.name(photo_id)] == ["face"]


def test_another_face_in_the_same_clothes_is_somebody_else(album):
    album.add("tag", Seen("anna", "red", tag="anna"), at=0)
    album.add("back", Seen(None, "red"), at=MINUTE_S)
    album.add("other", Seen("bea", "red"), at=2 * MINUTE_S)
    assert album.offered("other") == set()


def test_a_tag_reaches_across_a_huge_occasion(album):
    settling, album.settling = album.settling, False
    album.add("tag", Seen("anna", "red", tag="anna"), at=0)
    for number in range(45):
        album.add(f"crowd {number}", *[Seen()] * 8, at=number + 1)
    album.settling = settling
    album.add("back", Seen(None, "red"), at=HOUR_S)
    assert [
        photo_id for photo_id, people in album.predictions.items() if any(a.person_id for a in people)
    ] == ["back"]
