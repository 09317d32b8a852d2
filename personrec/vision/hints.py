"""Making sure that somebody stands wherever the user says that somebody is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from personrec.vision.faces import Face, face_within
from personrec.vision.geometry import area, best_row, inside
from personrec.vision.instances import Floats, Hint, Part
from personrec.vision.people import Person, body_of_head, boxes_of, head_of_body, head_of_face
from personrec.vision.views import Task


def honour(
    hints: Sequence[Hint], found: list[Person], width: int, height: int, use_faces: bool
) -> Task[list[Person]]:
    """The people, with a box redrawn or a person added for each hint that picks nobody."""
    people = list(found)
    for hint in hints:
        boxes = boxes_of(people, width, height)
        if best_row(boxes, hint) is not None:
            continue
        box = np.array(hint.xyxy, dtype=np.float32) * np.array([width, height] * 2, dtype=np.float32)
        taken = {best_row(boxes, other) for other in hints}
        meant = [
            row for row, person in enumerate(people) if row not in taken and _means(box, hint.part, person)
        ]
        if meant:
            row = meant[0]
        else:
            row = len(people)
            people.append(
                Person(box, head_of_body(box)) if hint.part == "body" else Person(body_of_head(box), box)
            )
        person = people[row]
        if use_faces and person.face is None:
            known = [other.face for other in people if other.face]
            face = yield from face_within(_top_of(box) if hint.part == "body" else box, known)
            person = _with_face(person, face)
        people[row] = replace(person, body=box) if hint.part == "body" else replace(person, head=box)
    return people


def _means(box: Floats, part: Part, person: Person) -> bool:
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


def _with_face(person: Person, face: Face | None) -> Person:
    return replace(person, face=face, head=head_of_face(face)) if face else person
