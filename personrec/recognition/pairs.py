"""What speaks for two instances being one person. Each cue counts as far as it can be trusted."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from personrec.recognition.calibration import Features, Weights, log_odds
from personrec.recognition.faces import Rows
from personrec.recognition.gallery import Gallery
from personrec.recognition.occasions import share_occasion
from personrec.vision.geometry import iou
from personrec.vision.instances import Floats

Columns = NDArray[Any]
Mask = NDArray[np.bool_]

APPEARANCE_CUES = ("head", "upper", "body")
FACE_PRIOR = 1 / 500
"""The odds that two faces of a small library are one person, before looking at them."""
CLEAR_FACE = 0.5
OTHER_FACE = 0.28
"""Two clear frontal faces less alike than this are two people."""
BURST_S = 1.0
FAR_PHOTOS = 12
"""Beyond this many photos, a longer way between two says nothing more."""
USUAL_LIKENESS = 0.2
"""How alike two people at one place look, assumed until an occasion's own photos tell."""


def face_features(first: Columns, second: Columns, similarity: Floats) -> Features:
    return {
        "similarity": similarity,
        "doubt": similarity * (1 - np.minimum(first["face_trust"], second["face_trust"])),
        "turn": np.abs(first["face_yaw"] - second["face_yaw"]),
    }


def other_face(similarity: Any, trust: Any, yaw: Any) -> Any:
    """Whether two faces are surely not one person, given their lower trust and their higher yaw."""
    return (trust >= CLEAR_FACE) & (similarity < OTHER_FACE * trust * (1 - yaw))


class Window:
    """The rows of a few photos, compared with the rows around them in time. Matrices are (rows, around)."""

    def __init__(self, gallery: Gallery, rows: Rows, around: Rows, face_weights: Weights) -> None:
        """`around` is sorted and includes `rows`."""
        self.rows, self.around = rows, around
        self.own = own = np.searchsorted(around, rows)
        second = gallery.columns[around]
        first = second[own, None]

        faces, trust, yaw, tags = (
            gallery.faces[around],
            second["face_trust"],
            second["face_yaw"],
            second["tag"],
        )
        similarity = faces @ faces.T
        together = (second["photo"][:, None] == second["photo"]) & ~np.eye(len(around), dtype=bool)
        other_faces = other_face(similarity, np.minimum.outer(trust, trust), np.maximum.outer(yaw, yaw))
        self.different: Mask = together | np.where(_both(tags != 0), tags[:, None] != tags, other_faces)
        """Shape (around, around): surely two people."""
        self.mates: Mask = together[own][:, own]
        face_odds = log_odds(face_weights, face_features(first, second, similarity[own]))
        self.face_odds = np.where(_both(trust > 0)[own], face_odds, np.log(FACE_PRIOR, dtype=np.float32))

        cues = gallery.cues((*APPEARANCE_CUES, "scene"), around)
        a_mate = np.where(together.any(axis=1), together.argmax(axis=1), -1)
        self.looks = {name: _likeness(cues[name], own, a_mate) for name in APPEARANCE_CUES}

        gap_s = np.abs(first["time_s"] - second["time_s"])
        self.near = share_occasion(gap_s, (first["album"] == second["album"]) & (first["album"] != 0))
        self.near &= (rows[:, None] != around) & (self.looks["body"] != 0)
        self.comparable: Mask = self.near & ~self.different[own]

        order = np.searchsorted(np.unique(second["time_s"]), second["time_s"]).astype(np.float32)
        self.photos_apart = np.abs(order[own, None] - order).clip(1, FAR_PHOTOS)
        scenes = cues["scene"]
        same_spot = iou(second["xyxy"][own], second["xyxy"]) * (scenes[own] @ scenes.T)
        self.features: Features = {
            **self.looks,
            "face": (self.face_odds - np.log(FACE_PRIOR, dtype=np.float32)).clip(-6, 6),
            "apart": np.log(self.photos_apart),
            # Boxes on one spot of one scene share their background, whoever stands in them.
            "backdrop": same_spot * (1 - 1 / self.photos_apart),
            "burst": _burst(first["xyxy"], second["xyxy"], gap_s.astype(np.float32)),
        }


def _both(mask: Mask) -> Mask:
    return mask[:, None] & mask


def _burst(first_xyxy: Floats, second_xyxy: Floats, gap_s: Floats) -> Floats:
    """In photos a moment apart, a person has hardly moved. Equal times may just be coarse, so say nothing."""
    height = (first_xyxy[..., 3] - first_xyxy[..., 1] + second_xyxy[..., 3] - second_xyxy[..., 1]) / 2
    moved = sum(np.abs(first_xyxy[..., side] - second_xyxy[..., side]) for side in range(4)) / 2
    steps: Floats = gap_s / BURST_S + moved / np.maximum(height, 1e-3)
    return np.exp(-np.minimum(steps, 30)) * (gap_s > 0)


def _likeness(vectors: Floats, own: Rows, mates: Rows) -> Floats:
    """Cosines, without what everybody here has in common: the light, the backdrop, a uniform.

    The mean is removed only as far as people in one photo resemble each other, since with one or two
    people it is mostly their own looks. `mates` gives each row another of its photo, or -1.
    """
    present = np.einsum("ij,ij->i", vectors, vectors).round()
    mean = present @ vectors / max(present.sum(), 1)
    paired = present * present[mates] * (mates >= 0)
    common = (paired @ np.einsum("ij,ij->i", vectors, vectors[mates]) + USUAL_LIKENESS) / (paired.sum() + 1)
    mean *= min(max(common / max(mean @ mean, 1e-6), 0), 1)
    # Expanding the products of (vector - mean) spares copies of the vectors.
    offsets = vectors @ mean - mean @ mean / 2
    scales = present / np.sqrt(np.maximum(1 - 2 * offsets, 1e-3))
    cosines: Floats = (vectors[own] @ vectors.T - offsets[own, None] - offsets) * scales[own, None] * scales
    return cosines
