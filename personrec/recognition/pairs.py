"""What speaks for two instances being one person. Each cue counts as far as it can be trusted."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from personrec.recognition.calibration import Features
from personrec.recognition.faces import Rows
from personrec.recognition.gallery import Gallery
from personrec.recognition.occasions import share_occasion
from personrec.vision.instances import Floats

APPEARANCE_CUES = ("head", "upper", "body")
Columns = NDArray[Any]


def face_features(first: Columns, second: Columns, similarity: Floats) -> Features:
    trust = np.minimum(first["face_trust"], second["face_trust"])
    return {"similarity": similarity, "doubt": 1 - trust}


def both_have_faces(first: Columns, second: Columns) -> NDArray[np.bool_]:
    return np.logical_and(first["face_trust"] > 0, second["face_trust"] > 0)


def in_one_occasion(first: Columns, second: Columns) -> NDArray[np.bool_]:
    same_album = (first["album"] == second["album"]) & (first["album"] != 0)
    return share_occasion(np.abs(first["time_s"] - second["time_s"]), same_album)


def occasion_features(gallery: Gallery, rows: Rows, others: Rows, face_odds: Floats) -> Features:
    """Each of shape (rows, others). `face_odds` is 0 where a face is missing."""
    features = {"face": face_odds}
    for name in gallery.cue_names.intersection(APPEARANCE_CUES):
        vectors = gallery.cue(name, np.concatenate([rows, others]))
        features[name] = vectors[: len(rows)] @ vectors[len(rows) :].T
    return features
