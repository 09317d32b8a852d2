"""Making sure that somebody stands wherever the user says that somebody is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from personrec.arrays import Floats
from personrec.models.crops import Task
from personrec.vision.faces import Face, face_within
from personrec.vision.geometry import area, best_row, inside
from personrec.vision.instances import Part, UserBox
from personrec.vision.people import Detection, body_of_head, boxes_of, head_of_body, head_of_face


def apply_user_boxes(
    user_boxes: Sequence[UserBox], found: list[Detection], width: int, height: int, use_faces: bool
) -> Task[list[Detection]]:
    """The people, with a box redrawn or a person added for each user box that picks nobody."""
    people = list(found)
    for user_box in user_boxes:
        boxes = boxes_of(people, width, height)
        if best_row(boxes, user_box) is not None:
            continue
        box = np.array(user_box.xyxy, dtype=np.float32) * np.array([width, height] * 2, dtype=np.float32)
        taken = {best_row(boxes, other) for other in user_boxes}
        meant = [
            row
            for row, person in enumerate(people)
            if row not in taken and _means(box, user_box.part, person)
        ]
        if meant:
            row = meant[0]
        else:
            row = len(people)
            people.append(
                Detection(box, head_of_body(box))
                if user_box.part == "body"
                else Detection(body_of_head(box), box)
            )
        person = people[row]
        if use_faces and person.face is None:
            known = [other.face for other in people if other.face]
            face = yield from face_within(_top_of(box) if user_box.part == "body" else box, known)
            person = _with_face(person, face)
        people[row] = replace(person, body=box) if user_box.part == "body" else replace(person, head=box)
    return people


def _means(box: Floats, part: Part, person: Detection) -> bool:
    """Whether the box is plainly this person's, though it is drawn loosely or our estimate is off."""
    if part == "body":
        return not person.body_score and _holds(_top_of(box), person.head, 0.03)
    if person.face:
        return _holds(box, person.face.xyxy, 0.05) or _holds(person.head, box, 0.05)
    return _holds(_top_of(person.body), box, 0.03)


def _holds(outer: Floats, inner: Floats, min_share: float) -> bool:
    return bool(inside(inner[None], outer[None])[0, 0] >= 0.7 and area(inner) >= min_share * area(outer))


def _top_of(body: Floats) -> Floats:
    """Where a body's head may be."""
    left, top, right, bottom = body.tolist()
    return np.array(
        [left, top, right, min(bottom, top + max(right - left, (bottom - top) / 3))], dtype=np.float32
    )


def _with_face(person: Detection, face: Face | None) -> Detection:
    return replace(person, face=face, head=head_of_face(face)) if face else person
