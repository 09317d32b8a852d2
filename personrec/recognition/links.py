"""For each instance, the few others that may be the same person, with the log-odds that they are."""

from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Literal, NamedTuple

import numpy as np

from personrec.arrays import Floats, Mask, Rows
from personrec.models.calibration import Calibration, Weights, log_odds
from personrec.recognition.copies import find_copies
from personrec.recognition.faces import FaceIndex
from personrec.recognition.gallery import NO_FEEDBACK, Gallery
from personrec.recognition.pairs import face_features
from personrec.recognition.windows import Window, windows

NEIGHBOURS = 8
EXAMPLES = 6
CERTAIN = 12.0
MIN_LOG_ODDS = -7.0
WEAK_LOG_ODDS = -3.0
SMALL_LIBRARY = 1000
FACE_BATCH = 1024

Kind = Literal["face", "occasion", "copy"]


class Link(NamedTuple):
    log_odds: float
    row: int
    other: int
    kind: Kind
    by_face: bool
    """Whether the faces match, as they may within an occasion too."""


def surest_first(links: Iterable[Link]) -> list[Link]:
    return sorted(links, key=itemgetter(0), reverse=True)


def find_links(
    gallery: Gallery, rows: Rows, calibration: Calibration, neighbours: int = NEIGHBOURS
) -> list[Link]:
    """The links from these rows. A pair may have one of each kind."""
    faced = rows[gallery.columns["face_trust"][rows] > 0]
    links = list(face_links(gallery, faced, gallery.face_index, neighbours + 1, calibration.face))
    links += face_links(gallery, faced, gallery.example_index, EXAMPLES, calibration.face)
    links += (Link(CERTAIN, row, other, "copy", False) for row, other in find_copies(gallery, rows))
    wanted = set(rows.tolist())
    for window in windows(gallery, rows, calibration.face) if calibration.occasion else ():
        found = _occasion_links(gallery, window, calibration.occasion, neighbours)
        links += (link for link in found if link.row in wanted)
    return links


def chance_log_odds(index: FaceIndex) -> float:
    """The more faces are searched, the likelier a resemblance by chance."""
    return float(np.log(max(1, len(index) / SMALL_LIBRARY)))


def face_links(
    gallery: Gallery, rows: Rows, index: FaceIndex, count: int, weights: Weights
) -> Iterator[Link]:
    """From rows with a usable face to their nearest in an index."""
    for start in range(0, len(rows) if len(index) else 0, FACE_BATCH):
        batch = rows[start : start + FACE_BATCH]
        faces = gallery.faces[batch]
        near, _ = index.search(faces, count)
        first, second = gallery.columns[batch, None], gallery.columns[near]
        similarity = np.einsum("id,ikd->ik", faces, gallery.faces[near])
        odds = log_odds(weights, face_features(first, second, similarity))
        odds -= chance_log_odds(index)
        odds[(first["photo"] == second["photo"]) | (near < 0)] = -np.inf
        # A person's tags are one already, so the best link to any of them stands for all.
        tags = second["tag"]
        outdone = (tags[:, :, None] == tags[:, None]) & (odds[:, :, None] < odds[:, None])
        i, k = np.nonzero(_worth_keeping(odds) & ~(outdone.any(axis=2) & (tags != 0)))
        for value, row, other in zip(
            odds[i, k].tolist(), batch[i].tolist(), near[i, k].tolist(), strict=True
        ):
            yield Link(value, row, other, "face", True)


def _occasion_links(
    gallery: Gallery, window: Window, rounds: Sequence[Weights], neighbours: int
) -> Iterator[Link]:
    odds = window.log_odds(rounds)[window.own]
    odds[~_worth_keeping(odds)] = -np.inf
    examples = [gallery.entries[row].feedback != NO_FEEDBACK for row in window.around.tolist()]
    i, k = np.nonzero(_best(odds, neighbours) | _best(np.where(examples, odds, -np.inf), EXAMPLES))
    ends = window.rows[i].tolist(), window.around[k].tolist()
    matching = (window.face_odds[window.own[i], k] > 0).tolist()
    for value, row, other, by_face in zip(odds[i, k].tolist(), *ends, matching, strict=True):
        yield Link(value, row, other, "occasion", by_face)


def _worth_keeping(odds: Floats) -> Mask:
    """Not the hopeless links, nor the weak ones of a row that has a strong one."""
    floor = np.maximum(np.minimum(odds.max(axis=1, keepdims=True) - 8, WEAK_LOG_ODDS), MIN_LOG_ODDS)
    worth: Mask = odds > floor
    return worth


def _best(odds: Floats, count: int) -> Mask:
    place = max(0, odds.shape[1] - count)
    return (odds >= np.partition(odds, place, axis=1)[:, place, None]) & np.isfinite(odds)
