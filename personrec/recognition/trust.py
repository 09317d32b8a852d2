"""How much a face or a body can tell."""

from math import log

import numpy as np

from personrec.arrays import Floats, unit
from personrec.recognition.answers import Subject
from personrec.vision.geometry import area, intersection
from personrec.vision.instances import MIN_FACE_PX, QUALITIES

CLEAR_FACE_PX = 48
MIN_FACE_NORM = 4.0
CLEAR_FACE_NORM = 12.0
MIN_SHARPNESS = 0.1
CLEAR_SHARPNESS = 0.5
ECHO_OVERLAP = 0.7
ECHO_LIKENESS = 0.6


def face_trust(quality: Floats) -> Floats:
    """From 0 to 1, and 0 for a tiny or blurred face: such faces resemble anybody.

    Enlarging a poor face gives it pixels, but its vector stays short.
    """
    face_px, sharpness, norm = (
        quality[:, QUALITIES.index(f"face_{name}")] for name in ("px", "sharpness", "norm")
    )
    legible = (norm - MIN_FACE_NORM) / (CLEAR_FACE_NORM - MIN_FACE_NORM)
    large = np.log(np.maximum(face_px, 1) / MIN_FACE_PX) / log(CLEAR_FACE_PX / MIN_FACE_PX)
    sharp = (sharpness - MIN_SHARPNESS) / (CLEAR_SHARPNESS - MIN_SHARPNESS)
    return np.asarray(np.minimum(large, sharp).clip(0, 1) * legible.clip(0.05, 1), dtype=np.float32)


def echoes(subject: Subject) -> set[int]:
    """The rows whose body box mostly shows somebody who has a surer box: a double, or a person far behind.

    Their clothes are not their own, and as rivals they would count against the very person that they show.
    """
    instances = subject.instances
    if len(instances) < 2 or "body" not in instances.cues:
        return set()
    boxes = instances.boxes("body")
    sizes = area(boxes)
    doubled = intersection(boxes, boxes) > ECHO_OVERLAP * np.minimum.outer(sizes, sizes)
    if doubled.sum() <= len(instances):
        return set()
    bodies = unit(instances.cues["body"])
    doubled &= bodies @ bodies.T > ECHO_LIKENESS
    tagged = np.array([said.tag is not None for said in subject.feedback])
    kept: list[int] = []
    for row in np.argsort(-(instances.quality_of("body_score") + tagged), kind="stable").tolist():
        if tagged[row] or not doubled[row, kept].any():
            kept.append(row)
    return set(range(len(instances))).difference(kept)
