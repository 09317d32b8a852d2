"""How much a face or a body can tell."""

from math import log

import numpy as np

from personrec.recognition.answers import Subject
from personrec.recognition.faces import unit
from personrec.vision.geometry import area, intersection
from personrec.vision.instances import MIN_FACE_PX, TRAITS, Floats

CLEAR_FACE_PX = 80
MIN_SHARPNESS = 0.1
CLEAR_SHARPNESS = 0.4
ECHO_OVERLAP = 0.7
ECHO_LIKENESS = 0.6


def face_trust(traits: Floats) -> Floats:
    """From 0 to 1, and 0 for a tiny or blurred face: such faces resemble anybody."""
    face_px, sharpness = traits[:, TRAITS.index("face_px")], traits[:, TRAITS.index("face_sharpness")]
    large = np.log(np.maximum(face_px, 1) / MIN_FACE_PX) / log(CLEAR_FACE_PX / MIN_FACE_PX)
    sharp = (sharpness - MIN_SHARPNESS) / (CLEAR_SHARPNESS - MIN_SHARPNESS)
    return np.asarray(np.minimum(large, sharp).clip(0, 1), dtype=np.float32)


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
    for row in np.argsort(-(instances.trait("body_score") + tagged), kind="stable").tolist():
        if tagged[row] or not doubled[row, kept].any():
            kept.append(row)
    return set(range(len(instances))).difference(kept)
