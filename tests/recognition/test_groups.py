"""With no tags, recurring people get groups whose ids last."""

from tests.recognition.album import Album, Seen


def test_recurring_people_get_stable_groups_and_passers_by_do_not(album):
    album.add("p0", Seen("anna"), Seen("ben"), Seen("once"))
    album.add("p1", Seen("anna"), Seen("ben"))
    album.add("burst 0", Seen("jogger"), at=0)
    album.add("burst 1", Seen("jogger"), at=1)
    anna, ben = album.group("p0", 0), album.group("p0", 1)
    assert None not in (anna, ben) and anna != ben
    assert album.group("p0", 2) is album.group("burst 1") is None

    album.add("p2", Seen("ben"), Seen("anna"))
    assert (album.group("p2", 0), album.group("p2", 1)) == (ben, anna)
    album.put({"p0": None})
    album.settle()
    assert (album.group("p1", 0), album.group("p1", 1)) == (anna, ben)


def test_groups_merge_into_the_larger(album):
    for number, look in enumerate(["young"] * 3 + ["old"] * 2):
        album.add(f"p{number}", Seen({"anna": 0.8, look: 1}))
    young, old = album.group("p0"), album.group("p4")
    album.add("between", Seen({"anna": 1.6, "young": 1, "old": 1}))
    assert album.merged == {old: young}
    assert {album.group(photo_id) for photo_id in album.predictions} == {young}


def test_a_correction_splits_a_group():
    album, anna, ben = Album(), {"family": 0.8, "anna": 1}, {"family": 0.8, "ben": 1}
    for number, look in enumerate([anna] * 3 + [ben] * 2 + [{"family": 1.6, "anna": 1, "ben": 1}]):
        album.add(f"p{number}", Seen(look))
    whole = album.group("p4")
    assert album.group("p0") == whole
    album.say("p5", ignored=True)
    album.settle()
    assert album.group("p0") == whole
    assert album.group("p3") == album.group("p4") not in (whole, None)


def test_naming_a_group_ends_it_and_its_id_never_returns(album):
    album.add("p0", Seen("anna"))
    album.add("p1", Seen("anna"))
    first = album.group("p0")
    album.say("p0", tag="anna")
    album.add("p2", Seen("anna"))
    assert [(album.name(photo_id), album.group(photo_id)) for photo_id in ("p1", "p2")] == [
        ("anna", None)
    ] * 2
    album.say("p0")
    assert album.group("p0") == album.group("p2") not in (first, None)


def test_a_group_of_one_ends(album):
    album.add("p0", Seen("anna"))
    album.add("p1", Seen("anna"))
    album.put({"p0": None})
    assert album.group("p1") is None


def test_two_people_of_one_photo_are_never_one_group(album):
    for number in range(4):
        album.add(f"p{number}", Seen({"twins": 1, "anna": 0.5}), Seen({"twins": 1, "bea": 0.5}))
    assert all(album.group(photo_id, 0) != album.group(photo_id, 1) for photo_id in album.predictions)


def test_many_photos_of_each_day_do_not_keep_the_days_apart():
    days = Album()
    for day in range(3):
        for number in range(16):
            days.add(f"{day} {number}", Seen({"anna": 1, f"light {day}": 0.6}))
    album = Album()
    album.put(days.photos)
    album.settle()
    assert {album.group(photo_id) for photo_id in album.predictions} == {album.group("0 0")} != {None}
