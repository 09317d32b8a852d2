"""Instances that were photographed close together, in windows of bounded size."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from personrec.arrays import Floats, Mask, Rows
from personrec.models.calibration import Features, Weights, log_odds
from personrec.recognition.features import APPEARANCE_CUES
from personrec.recognition.gallery import Gallery, ReadCues
from personrec.recognition.keyed import pair_key
from personrec.recognition.occasions import ALBUM_OCCASION_S, OCCASION_S, share_occasion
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


class Block(NamedTuple):
    """Rows of whole photos, and all that they are compared with, themselves included and in rising order."""

    rows: Rows
    around: Rows


def occasion_blocks(gallery: Gallery, rows: Rows) -> Iterator[Block]:
    """The blocks of time that hold any of these rows, each with the nearest rows and tags of its occasion.

    The cuts depend on the occasion alone, so a block's links hold for as long as its rows do.
    """
    if not (len(line := gallery.timeline) and gallery.has_appearance.any()):
        return
    time_s, places = gallery.time_s[line], np.arange(len(line))
    begins = np.diff(time_s, prepend=-np.inf) > OCCASION_S
    occasion = begins.cumsum() - 1
    photo_start = np.maximum.accumulate(places * (np.diff(gallery.photo[line], prepend=-1) != 0))
    is_long = np.bincount(occasion)[occasion] > BLOCK + 2 * REACH
    part = is_long * (photo_start - np.flatnonzero(begins)[occasion]) // BLOCK
    cuts = np.append(np.flatnonzero(begins | (np.diff(part, prepend=0) != 0)), len(line))
    wanted = np.zeros(len(gallery), dtype=bool)
    wanted[rows] = True
    examples = np.flatnonzero(gallery.is_example[line])
    for number in np.unique(cuts.searchsorted(np.flatnonzero(wanted[line]), "right") - 1).tolist():
        start, stop = cuts[number : number + 2].tolist()
        first, last = time_s.searchsorted(
            [time_s[start] - ALBUM_OCCASION_S, time_s[stop - 1] + ALBUM_OCCASION_S + 1]
        )
        reach = REACH if is_long[start] else min(REACH, max(REACH // 3, REACH + (BLOCK - stop + start) // 2))
        earliest, before, after, latest = examples.searchsorted([first, start, stop, last])
        near = places[max(start - reach, first) : min(stop + reach, last)]
        around = np.union1d(
            line[near], line[examples[max(before - REACH, earliest) : min(after + REACH, latest)]]
        )
        photos = gallery.photo[around]
        if photos[0] != photos[-1] and gallery.has_appearance[photos].any():
            yield Block(np.sort(line[start:stop]), around)


class Window:
    """Some rows, and those around them in time. Matrices are (around, around)."""

    def __init__(self, gallery: Gallery, block: Block, read_cues: ReadCues) -> None:
        self.rows, self.around = block
        self.own = np.searchsorted(self.around, self.rows)
        cues = gallery.appearance(self.around, APPEARANCE_CUES, read_cues)
        first, columns = gallery[self.around[:, None]], gallery[self.around]
        trust, yaw, tags = columns["face_trust"], columns["face_yaw"], columns["tag"]
        faces, itself = gallery.faces(self.around), np.eye(len(self.around), dtype=bool)

        similarity = faces @ faces.T
        together = (first["photo"] == columns["photo"]) & ~itself
        other_faces = other_face(similarity, np.minimum.outer(trust, trust), np.maximum.outer(yaw, yaw))
        self.same: Mask = itself | (_both(tags != 0) & (first["tag"] == tags))
        self.different: Mask = (together | _both(tags != 0) | other_faces) & ~self.same
        """Surely two people."""
        rejected = _rejections(gallery, self.around)

        scenes = cues["scene"] @ cues["scene"].T
        gap_s = np.abs(first["time_s"] - columns["time_s"])
        near = share_occasion(gap_s, (first["album"] == columns["album"]) & (first["album"] != 0))
        crowded = (gap_s == 0) @ (1 / (together.sum(axis=1) + 1)) > MAX_PHOTOS_AT_ONCE + 0.5
        near &= _both(~crowded) | (scenes > SAME_PLACE)
        chests = cues["body"][:, cues["body"].shape[1] * CHEST_STRIPE // STRIPES :]
        self.comparable: Mask = near & _both(np.any(chests, axis=1)) & ~self.different & ~self.same
        self.comparable &= ~(rejected | rejected.T)

        prior = np.log(FACE_PRIOR, dtype=np.float32)
        face_odds = log_odds(gallery.calibration.face, face_features(first, columns, similarity))
        self.face_odds = np.where(_both(trust > 0), face_odds, prior)
        self._cues, xyxy = cues, cues["xyxy"]
        self._known = Constraints(together, self.same, self.different, self.comparable, rejected, tags)
        self._given = {
            "face": (self.face_odds - prior).clip(-6, 8),
            # Boxes on one spot of one scene share their background, whoever stands in them.
            "backdrop": iou(xyxy, xyxy) * scenes,
            "burst": _burst(xyxy[:, None], xyxy, gap_s.astype(np.float32)),
        }

    @cached_property
    def _pairs(self) -> PairFeatures:
        return PairFeatures(self._cues, self._known, self._given)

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
    rejected = np.zeros((len(rows), len(rows)), dtype=bool)
    refusing = np.isin(rows, gallery.rejections >> 32)
    if refusing.any():
        rejected[refusing] = np.isin(pair_key(rows[refusing, None], gallery.tag[rows]), gallery.rejections)
    return rejected


def _both(mask: Mask) -> Mask:
    return mask[:, None] & mask


def _burst(first_xyxy: Floats, second_xyxy: Floats, gap_s: Floats) -> Floats:
    """In photos a moment apart, a person has hardly moved. Equal times may just be coarse, so say nothing."""
    height = (first_xyxy[..., 3] - first_xyxy[..., 1] + second_xyxy[..., 3] - second_xyxy[..., 1]) / 2
    moved = sum(np.abs(first_xyxy[..., side] - second_xyxy[..., side]) for side in range(4)) / 2
    steps: Floats = gap_s / BURST_S + moved / np.maximum(height, 1e-3)
    return np.exp(-np.minimum(steps, 30)) * (gap_s > 0)
