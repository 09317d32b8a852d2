"""Instances that were photographed close together, in windows of bounded size."""

from collections.abc import Iterator, Sequence

import numpy as np

from personrec.arrays import Floats, Mask, Rows
from personrec.models.calibration import Features, Weights, log_odds
from personrec.recognition.gallery import APPEARANCE_CUES, Gallery, as_rows
from personrec.recognition.occasions import OCCASION_S, Moment, share_occasion
from personrec.recognition.pair_features import Constraints, PairFeatures
from personrec.recognition.pairs import FACE_PRIOR, face_features, other_face
from personrec.vision.geometry import iou
from personrec.vision.instances import STRIPES

REACH = 96
BLOCK = 128
BURST_S = 1.0
CHEST_STRIPE = 2
"""A body that ends above this shows no clothes, and one head is much like another."""
MAX_PHOTOS_AT_ONCE = 12
"""More photos than this with the very same time are a burst, or were stamped by a scanner or an upload."""
SAME_PLACE = 0.65
"""How alike the scenes of a burst are."""


def windows(gallery: Gallery, rows: Rows, face_weights: Weights) -> Iterator["Window"]:
    """The rows in blocks of time, each with the nearest rows and tags of its occasion."""
    for block in _blocks(gallery, rows) if gallery.has_appearance else ():
        span = block[0], block[-1], REACH
        around = {*gallery.timeline.around(*span), *gallery.example_timeline.around(*span)}
        if len({gallery.entries[row].photo_id for row in around}) > 1:
            window = Window(gallery, as_rows(row for *_, row in block), as_rows(sorted(around)), face_weights)
            if window.comparable.any():
                yield window


def _blocks(gallery: Gallery, rows: Rows) -> Iterator[list[Moment]]:
    """Whole photos that follow each other on the timeline, so that what lies around them is bounded."""
    photo_ids = {gallery.entries[row].photo_id for row in rows.tolist()}
    block: list[Moment] = []
    for moment in sorted(gallery.moments(as_rows(row for key in photo_ids for row in gallery.rows_of[key]))):
        is_next_photo = block and moment[1] != block[-1][1]
        if is_next_photo and (
            moment[0] - block[-1][0] > OCCASION_S or gallery.timeline.count(block[0], moment) > BLOCK
        ):
            yield block
            block = []
        block.append(moment)
    if block:
        yield block


class Window:
    """Some rows, and those around them in time. Matrices are (around, around)."""

    def __init__(self, gallery: Gallery, rows: Rows, around: Rows, face_weights: Weights) -> None:
        """`around` is sorted and includes `rows`."""
        self.rows, self.around = rows, around
        self.own = np.searchsorted(around, rows)
        columns, cues = gallery.columns[around], gallery.cues(APPEARANCE_CUES, around)
        first, itself = columns[:, None], np.eye(len(around), dtype=bool)
        trust, yaw, tags = columns["face_trust"], columns["face_yaw"], columns["tag"]

        similarity = gallery.faces[around] @ gallery.faces[around].T
        together = (first["photo"] == columns["photo"]) & ~itself
        other_faces = other_face(similarity, np.minimum.outer(trust, trust), np.maximum.outer(yaw, yaw))
        self.same: Mask = itself | (_both(tags != 0) & (first["tag"] == tags))
        self.different: Mask = (together | _both(tags != 0) | other_faces) & ~self.same
        """Surely two people."""
        rejected = _rejections(gallery, around)

        scenes = cues["scene"] @ cues["scene"].T
        gap_s = np.abs(first["time_s"] - columns["time_s"])
        near = share_occasion(gap_s, (first["album"] == columns["album"]) & (first["album"] != 0))
        crowded = (gap_s == 0) @ (1 / (together.sum(axis=1) + 1)) > MAX_PHOTOS_AT_ONCE + 0.5
        near &= _both(~crowded) | (scenes > SAME_PLACE)
        chests = cues["body"][:, cues["body"].shape[1] * CHEST_STRIPE // STRIPES :]
        self.comparable: Mask = near & _both(np.any(chests, axis=1)) & ~self.different & ~self.same
        self.comparable &= ~(rejected | rejected.T)
        if not self.comparable.any():
            return

        prior = np.log(FACE_PRIOR, dtype=np.float32)
        face_odds = log_odds(face_weights, face_features(first, columns, similarity))
        self.face_odds = np.where(_both(trust > 0), face_odds, prior)
        self._pairs = PairFeatures(
            cues,
            Constraints(together, self.same, self.different, self.comparable, rejected, tags),
            {
                "face": (self.face_odds - prior).clip(-6, 8),
                # Boxes on one spot of one scene share their background, whoever stands in them.
                "backdrop": iou(columns["xyxy"], columns["xyxy"]) * scenes,
                "burst": _burst(first["xyxy"], columns["xyxy"], gap_s.astype(np.float32)),
            },
        )

    def log_odds(self, rounds: Sequence[Weights]) -> Floats:
        """After one or more rounds. It is minus infinity where two rows are not comparable."""
        odds = log_odds(rounds[-1], self.features(rounds[:-1]))
        # The labelled sets have no teams, so no fit could learn this.
        odds = np.where(self._pairs.in_uniform, np.minimum(odds, np.maximum(self.face_odds, 0)), odds)
        return np.where(self.comparable, odds, -np.inf)

    def features(self, earlier: Sequence[Weights]) -> Features:
        """Of the round that follows these."""
        return self._pairs.after(self.log_odds(earlier) if earlier else None)


def _rejections(gallery: Gallery, rows: Rows) -> Mask:
    """Where the first has had the second's tag rejected."""
    said = [gallery.entries[row].feedback for row in rows.tolist()]
    rejected = np.zeros((len(rows), len(rows)), dtype=bool)
    for place, each in enumerate(said):
        if each.rejected:
            rejected[place] = [other.tag in each.rejected for other in said]
    return rejected


def _both(mask: Mask) -> Mask:
    return mask[:, None] & mask


def _burst(first_xyxy: Floats, second_xyxy: Floats, gap_s: Floats) -> Floats:
    """In photos a moment apart, a person has hardly moved. Equal times may just be coarse, so say nothing."""
    height = (first_xyxy[..., 3] - first_xyxy[..., 1] + second_xyxy[..., 3] - second_xyxy[..., 1]) / 2
    moved = sum(np.abs(first_xyxy[..., side] - second_xyxy[..., side]) for side in range(4)) / 2
    steps: Floats = gap_s / BURST_S + moved / np.maximum(height, 1e-3)
    return np.exp(-np.minimum(steps, 30)) * (gap_s > 0)
