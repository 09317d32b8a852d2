"""What two faces say of being one person."""

from typing import Any

import numpy as np

from personrec.arrays import Floats
from personrec.models.calibration import Features
from personrec.recognition.gallery import Columns
from personrec.recognition.occasions import DAY_S

FACE_PRIOR = 1 / 500
"""The odds that two faces of a small library are one person, before looking at them."""
CLEAR_FACE = 0.5
OTHER_FACE = 0.28
"""Two clear frontal faces less alike than this are two people."""


def face_features(first: Columns, second: Columns, similarity: Floats) -> Features:
    return {
        "similarity": similarity,
        "doubt": similarity * face_doubt(first, second),
        **conditions(first, second),
    }


def face_doubt(first: Columns, second: Columns) -> Any:
    """From 0 to 1. Poor faces resemble each other far more than they resemble clear ones."""
    return np.sqrt((1 - first["face_trust"]) * (1 - second["face_trust"]))


def conditions(first: Columns, second: Columns) -> Features:
    """What makes two faces of one person unlike, or those of two people alike."""
    years = np.nan_to_num(np.abs(first["time_s"] - second["time_s"])) / (365 * DAY_S)
    return {
        "turn": np.abs(first["face_yaw"] - second["face_yaw"]),
        "growth": np.log1p(years, dtype=np.float32) * np.maximum(first["youth"], second["youth"]),
        "children": first["youth"] * second["youth"],
    }


def other_face(similarity: Any, trust: Any, yaw: Any) -> Any:
    """Whether two faces are surely not one person, given their lower trust and their higher yaw."""
    return (trust >= CLEAR_FACE) & (similarity < OTHER_FACE * trust * (1 - yaw))
