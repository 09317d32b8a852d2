"""One photo to its instances, stage by stage, on whichever engine runs the networks."""

from collections.abc import Sequence

import numpy as np

from personrec.arrays import Floats, to_int8
from personrec.models.bundle import Bundle
from personrec.models.crops import Task
from personrec.vision import appearance_cues
from personrec.vision.bodies import NO_BODIES, find_bodies
from personrec.vision.face_cue import describe_faces
from personrec.vision.faces import find_faces
from personrec.vision.geometry import best_row, inside
from personrec.vision.instances import QUALITIES, Instances, UserBox
from personrec.vision.people import (
    Detection,
    are_doubtful,
    boxes_of,
    join,
    least_body_px,
    share_shown,
    upright_extent,
    without_animals,
)
from personrec.vision.user_boxes import apply_user_boxes


def find_people(
    width: int, height: int, user_boxes: Sequence[UserBox], bundle: Bundle
) -> Task[list[Detection]]:
    # Bodies come first: they take one step, so the photos of a batch are still in step for the faces.
    bodies = NO_BODIES if not bundle.has_bodies else (yield from find_bodies(width, height))
    faces = [] if not bundle.has_faces else (yield from find_faces(width, height))
    found = join(faces, bodies.xyxy, bodies.scores, least_body_px(width, height))
    found = without_animals(found, bodies.animals_xyxy)
    return (yield from apply_user_boxes(user_boxes, found, width, height, bundle.has_faces))


def describe(
    people: list[Detection], width: int, height: int, user_boxes: Sequence[UserBox], bundle: Bundle
) -> Task[Instances]:
    xyxy = boxes_of(people, width, height)
    bodies = xyxy[:, 0] * np.array([width, height] * 2, dtype=np.float32)
    quality = _body_quality(people, bodies, width, height)
    cues = {}
    if bundle.has_faces:
        cues["face"], face_quality = yield from describe_faces([person.face for person in people])
        quality |= face_quality
    if bundle.has_bodies:
        cues |= {
            name: np.zeros((len(people), size), np.float32)
            for name, size in appearance_cues.dimensions().items()
        }
        telling = (quality["body_px"] >= least_body_px(width, height)) & ~are_doubtful(people)
        telling |= quality.get("face_norm", 0) > 0
        boxed = {best_row(xyxy, user_box) for user_box in user_boxes}
        rows = [row for row in range(len(people)) if telling[row] or row in boxed]
        if rows:
            affines = appearance_cues.body_affines(bodies[rows], [people[row].quarter_turns for row in rows])
            described = yield from appearance_cues.describe_regions(
                affines, quality["body_shown"][rows], width, height
            )
            for name, vectors in appearance_cues.to_cues(*described).items():
                cues[name][rows] = vectors
    absent = np.zeros(len(people), dtype=np.float32)
    table = np.stack([quality.get(name, absent) for name in QUALITIES], axis=1, dtype=np.float32)
    return Instances(xyxy, table, {name: to_int8(vectors) for name, vectors in cues.items()})


def _body_quality(people: list[Detection], bodies: Floats, width: int, height: int) -> dict[str, Floats]:
    values = [
        (
            person.body_score,
            upright_extent(body, person.quarter_turns)[1],
            share_shown(person, body, width, height),
        )
        for person, body in zip(people, bodies, strict=True)
    ]
    score, pixels, shown = np.array(values, dtype=np.float32).reshape(-1, 3).T
    free = 1 - inside(bodies, bodies) * (1 - np.eye(len(people), dtype=np.float32))
    return {
        "body_score": score,
        "body_px": pixels,
        "body_shown": shown,
        "body_covered": 1 - free.prod(axis=1),
    }
