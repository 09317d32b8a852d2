from dataclasses import replace

import numpy as np

from personrec.vision.faces import MAX_PEOPLE, Face
from personrec.vision.people import are_doubtful, join, share_shown, without_animals

UPRIGHT = np.array([[-0.2, -0.1], [0.2, -0.1], [0, 0.1], [-0.15, 0.3], [0.15, 0.3]], dtype=np.float32)


def face(x, y, height):
    centre = np.array([x, y], dtype=np.float32)
    return Face(centre, 0.8 * height, height, centre + UPRIGHT * height, 0.9)


def joined(faces, bodies, scores):
    return join(
        faces, np.array(bodies, dtype=np.float32).reshape(-1, 4), np.array(scores, dtype=np.float32), 50
    )


def test_a_child_in_arms_keeps_its_own_body():
    adult, child = face(200, 50, 60), face(240, 190, 40)
    people = joined([child, adult], [[190, 160, 290, 380], [100, 0, 300, 600]], [0.9, 0.99])
    assert [(person.face is adult, person.body[3]) for person in people] == [(True, 600), (False, 380)]


def test_a_distant_face_is_not_given_to_a_near_back():
    back, distant = joined([face(200, 30, 12)], [[100, 0, 300, 600]], [0.99])
    assert back.face is None
    assert distant.body_score == 0


def test_a_doubtful_body_counts_only_with_a_face():
    assert joined([], [[100, 0, 300, 600]], [0.4]) == []
    (person,) = joined([face(200, 50, 60)], [[100, 0, 300, 600]], [0.4])
    assert person.body.tolist() == [100, 0, 300, 600]


def test_one_person_reported_twice_is_one_person():
    assert len(joined([face(200, 50, 70)], [[100, 0, 300, 600], [120, 0, 290, 450]], [0.99, 0.8])) == 1


def test_one_back_reported_twice_is_one_person_unless_both_boxes_are_sure():
    boxes = [[100, 0, 300, 600], [140, 0, 340, 560]]
    assert len(joined([], boxes, [0.99, 0.8])) == 1
    assert len(joined([], boxes, [0.99, 0.95])) == 2


def test_a_body_too_small_to_name_must_be_surer():
    bodies = [[0, 0, 15, 40], [100, 0, 130, 80], [200, 0, 215, 40]]
    assert sorted(person.body[0] for person in joined([], bodies, [0.9, 0.7, 0.7])) == [0, 100]


def test_an_unsure_box_is_doubtful_only_where_surer_ones_cover_it():
    near, sure_behind, unsure_behind, apart = (
        [0, 0, 300, 600],
        [0, 0, 90, 300],
        [200, 0, 280, 290],
        [400, 0, 470, 280],
    )
    people = joined([], [near, sure_behind, unsure_behind, apart], [0.99, 0.95, 0.7, 0.6])
    assert are_doubtful(people).tolist() == [False, False, True, False]
    assert are_doubtful([]).tolist() == []


def test_the_largest_people_are_kept():
    people = joined([face(300 * index, 50, 20 + index) for index in range(MAX_PEOPLE + 5)], [], [])
    assert [person.face.height for person in people] == list(range(24 + MAX_PEOPLE, 24, -1))


def test_only_the_photo_s_edge_cuts_a_body_short():
    (person,) = joined([face(200, 50, 60)], [[100, 0, 300, 270]], [0.99])
    assert share_shown(person, person.body, 400, 270) == 0.5
    assert share_shown(person, person.body, 400, 400) == 1


def test_a_box_that_starts_at_the_nose_is_still_that_persons():
    (person,) = joined([face(200, 50, 60)], [[100, 52, 300, 600]], [0.99])
    assert person.face and person.body_score


def test_no_second_person_has_their_head_where_a_face_shows():
    assert len(joined([face(200, 50, 70)], [[60, 0, 280, 600], [140, 10, 290, 480]], [0.97, 0.96])) == 1


def test_a_doubtful_face_on_an_animal_is_dropped_unless_it_has_a_body():
    dog, sure = replace(face(100, 100, 60), score=0.84), face(300, 100, 60)
    rider = replace(face(500, 100, 60), score=0.84)
    people = joined([dog, sure, rider], [[440, 50, 560, 500]], [0.99])
    kept = without_animals(people, np.array([[0, 0, 600, 600]], dtype=np.float32))
    assert sorted(person.face.centre[0] for person in kept) == [300, 500]
    assert len(without_animals(people, np.zeros((0, 4), dtype=np.float32))) == 3
