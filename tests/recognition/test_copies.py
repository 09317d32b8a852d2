"""Copies of a photo are one sighting, and a collage may repeat a name."""

from dataclasses import replace

from tests.recognition.album import Seen


def copy(album, photo_id, copy_id):
    photo = album.photos[photo_id]
    ids = tuple(f"{copy_id}/{row}" for row in range(len(photo.instance_ids)))
    album.put({copy_id: replace(photo, instance_ids=ids, taken_at_s=None)})


def test_copies_share_a_name_without_a_face_or_a_time_and_a_rejection_too(album):
    album.add("photo", Seen(None, "red"), Seen(None, "blue"), at=0)
    copy(album, "photo", "copy")
    copy(album, "photo", "thumbnail")
    album.say("photo", tag="anna")
    assert (album.name("copy", 0), album.name("copy", 1)) == ("anna", None)
    assert album.predictions["copy"][0].evidence == "copy"
    album.say("photo")
    assert album.offered("copy") == set()

    album.add("tag", Seen(None, "red", tag="anna"), at=60)
    assert album.name("thumbnail") == "anna"
    album.say("copy", rejected=frozenset({"anna"}))
    assert album.name("photo") is album.name("thumbnail") is None
    album.say("photo", tag="anna")
    assert (album.name("copy"), album.name("thumbnail")) == (None, "anna")


def test_a_passer_by_and_their_copies_are_no_group(album):
    album.add("photo", Seen("jogger"))
    for number in range(6):
        copy(album, "photo", f"copy {number}")
    assert {album.group(photo_id) for photo_id in album.predictions} == {None}
    album.add("again", Seen("jogger"))
    assert album.group("again") == album.group("photo") is not None


def test_a_collage_repeats_a_name_and_twins_do_not_share_one(album):
    album.add("tag", Seen("anna", tag="anna"))
    album.add("collage", Seen("anna"), Seen("anna"), Seen("ben"), Seen("anna"))
    album.add("twins", Seen("anna"), Seen("anna"))
    assert [album.name("collage", row) for row in range(4)] == ["anna", "anna", None, "anna"]
    assert [album.name("twins", row) for row in range(2)].count("anna") == 1
