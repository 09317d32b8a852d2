import pytest

from personrec.recognition.matching import match_versions
from tests.recognition.album import DIMENSIONS, Seen, instances_of

ANNA, BEN, CLEO = Seen("anna", "red"), Seen("ben", "blue"), Seen("cleo", "green")


@pytest.mark.parametrize("cues", [tuple(DIMENSIONS), ("face",), ("head", "upper", "body", "scene")])
def test_people_are_followed_through_a_mirror_and_a_crop(cues):
    old = instances_of([ANNA, BEN, CLEO], "old")
    assert match_versions(old, instances_of([CLEO, BEN, ANNA], "new", cues)) == [(0, 2), (1, 1), (2, 0)]
    assert match_versions(old, instances_of([BEN], "new", cues)) == [(1, 0)]
    assert match_versions(old, instances_of([], "new", cues)) == []


def test_somebody_cropped_out_is_not_matched_to_whoever_is_in_their_place():
    assert match_versions(instances_of([ANNA], "old"), instances_of([BEN], "new")) == []
    assert match_versions(instances_of([ANNA], "old"), instances_of([Seen("ben", "red")], "new")) == []


def test_look_alikes_are_left_unmatched():
    team = [Seen(None, "kit")] * 2
    assert match_versions(instances_of(team, "old"), instances_of(team, "new")) == []
