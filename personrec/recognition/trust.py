"""How much a face or a body can tell."""

from collections.abc import Callable, Collection
from math import log

import numpy as np

from personrec.arrays import Floats, unit
from personrec.vision.geometry import area, intersection
from personrec.vision.instances import MIN_FACE_PX, QUALITIES, Instances

CLEAR_FACE_PX = 48
MIN_FACE_NORM = 4.0
CLEAR_FACE_NORM = 12.0
MIN_SHARPNESS = 0.1
CLEAR_SHARPNESS = 0.5
DUPLICATE_OVERLAP = 0.7
DUPLICATE_LIKENESS = 0.6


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


def duplicate_detections(
    instances: Instances, tagged: Collection[int], with_cues: Callable[[], Instances]
) -> tuple[int, ...]:
    """The rows whose body box mostly shows somebody who has a surer box: a double, or a person far behind.

    Their clothes are not their own, and as rivals they would count against the very person that they show.
    """
    if len(instances) < 2:
        return ()
    boxes = instances.boxes("body")
    sizes = area(boxes)
    doubled = intersection(boxes, boxes) > DUPLICATE_OVERLAP * np.minimum.outer(sizes, sizes)
    if doubled.sum() <= len(instances) or "body" not in (cues := with_cues().cues):
        return ()
    bodies = unit(cues["body"])
    doubled &= bodies @ bodies.T > DUPLICATE_LIKENESS
    rows = range(len(instances))
    kept: list[int] = []
    for row in np.argsort(-instances.quality_of("body_score") - [r in tagged for r in rows], kind="stable"):
        if row in tagged or not doubled[row, kept].any():
            kept.append(row)
    return tuple(row for row in rows if row not in kept)
