import numpy as np
import pytest

from personrec.vision.geometry import best_row, inside, iou, lies_aside, suppress
from personrec.vision.instances import QUALITIES, Instances, UserBox

NO_FACE = [np.nan] * 4
PEOPLE = np.array(
    [
        [[0.0, 0.0, 0.4, 1.0], [0.1, 0.0, 0.3, 0.3], [0.14, 0.1, 0.26, 0.28]],
        [[0.5, 0.0, 0.9, 1.0], [0.6, 0.0, 0.8, 0.3], NO_FACE],
    ],
    dtype=np.float32,
)


def boxes(*rows):
    return np.array(rows, dtype=np.float32).reshape(-1, 4)


def test_overlaps():
    first, second = boxes([0, 0, 2, 2]), boxes([1, 0, 2, 2], [5, 5, 6, 6], NO_FACE)
    assert iou(first, second).tolist() == [[0.5, 0, 0]]
    assert inside(second[:2], first).tolist() == [[1], [0]]
    assert iou(boxes(), second).shape == (0, 3)


def test_suppression_groups_boxes_under_the_best():
    xyxy = boxes([0, 0, 10, 10], [1, 0, 11, 10], [20, 0, 30, 10], [2, 2, 4, 4])
    scores = np.array([0.8, 0.9, 0.7, 0.6], dtype=np.float32)
    assert [group.tolist() for group in suppress(xyxy, scores, 0.5, 0.9, 9)] == [[1, 0, 3], [2]]
    assert [group.tolist() for group in suppress(xyxy, scores, 0.5, 1.01, 2)] == [[1, 0], [2]]
    assert suppress(boxes(), scores[:0], 0.5, 0.9, 9) == []


@pytest.mark.parametrize(
    ("user_box", "row"),
    [
        (UserBox((0.55, 0.1, 0.95, 1.0), "body"), 1),
        (UserBox((0.14, 0.1, 0.26, 0.28), "face"), 0),
        (UserBox((0.05, 0.0, 0.35, 0.4), "face"), 0),
        (UserBox((0.62, 0.05, 0.78, 0.3), "face"), 1),
        (UserBox((0.1, 0.6, 0.3, 0.9), "head"), None),
        (UserBox((0.14, 0.1, 0.26, 0.28), "body"), None),
    ],
)
def test_a_box_picks_by_its_part(user_box, row):
    assert best_row(PEOPLE, user_box) == row
    assert best_row(PEOPLE[:0], user_box) is None


@pytest.mark.parametrize(
    ("user_box", "aside"),
    [
        (UserBox((0.69, 0.0, 1.0, 1.0), "body"), True),
        (UserBox((0.59, 0.0, 0.99, 1.0), "body"), False),
        (UserBox((0.5, 0.0, 0.9, 0.4), "body"), False),
        (UserBox((0.68, 0.0, 0.88, 0.3), "head"), False),
        (UserBox((0.19, 0.0, 0.5, 1.0), "body"), True),
        (UserBox((0.13, 0.0, 0.6, 1.0), "body"), False),
    ],
    ids=["beside a back", "a little off", "upper body", "a head", "beside a face", "holding the face"],
)
def test_only_a_body_box_well_to_one_side_may_mean_a_neighbour(user_box, aside):
    people = Instances(PEOPLE, np.zeros((2, len(QUALITIES)), dtype=np.float32), {})
    assert lies_aside(people, best_row(PEOPLE, user_box), user_box) == aside
