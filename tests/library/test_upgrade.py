"""Who is switched to new cues when originals cannot be read."""

import pytest

from personrec.errors import Failure
from personrec.users.upgrade import switch_undecided
from tests.library.world import ALL_CUES, USER, Camera, World, event, tag, upload

OLD_CUES = {"face": "0"}


def library_of(folder, photos):
    old = World(folder, Camera(OLD_CUES))
    old.send(*(upload(str(number), "anna") for number in range(photos)), tag("0", "Anna"))
    old.settle()
    return old


def upgraded(folder, failing, reason):
    def read(requests):
        results = zip(requests, Camera()(requests), strict=True)
        return [Failure(reason, "") if int(request.photo_id) < failing else good for request, good in results]

    return World(folder, read).upgrade()


@pytest.mark.parametrize(
    ("photos", "failing", "reason", "outcome"),
    [
        (20, 1, "outside_photo_root", "held"),
        (20, 1, "photo_forbidden", "held"),
        (20, 1, "source_unavailable", "held"),
        (20, 20, "photo_missing", "held"),
        (20, 8, "photo_missing", "held"),
        (3, 3, "photo_missing", "undecided"),
        (20, 3, "photo_missing", "switched"),
        (80, 8, "not_an_image", "switched"),
    ],
)
def test_only_a_few_lasting_failures_let_a_user_switch(tmp_path, photos, failing, reason, outcome):
    old = library_of(tmp_path, photos)
    names = old.names()

    assert upgraded(tmp_path, failing, reason).outcome == outcome

    old.settle()
    assert old.state().user.cue_versions == (ALL_CUES if outcome == "switched" else OLD_CUES)
    assert outcome == "switched" or old.names() == names
    assert upgraded(tmp_path, 0, reason).outcome == "switched"
    old.settle()
    assert (old.names(), old.state().user.cue_versions) == (names, ALL_CUES)


def test_trashed_photos_hold_nobody_up(tmp_path):
    library_of(tmp_path, 10).send(*(event("photo.trashed", photo_id=str(number)) for number in range(9)))
    assert upgraded(tmp_path, 9, "photo_missing").outcome == "switched"


@pytest.mark.parametrize(("photos", "cues"), [(2, ALL_CUES), (9, OLD_CUES)])
def test_only_a_small_library_is_switched_on_the_word_of_others(tmp_path, photos, cues):
    old = library_of(tmp_path, photos)
    switch_undecided(old.writer, USER, ALL_CUES)
    assert old.state().user.cue_versions == cues
