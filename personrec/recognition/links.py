"""For each instance, the few others that may be the same person, with the log-odds that they are."""

from collections.abc import Iterable, Iterator
from math import isnan
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from personrec.recognition.calibration import Calibration, Weights, log_odds
from personrec.recognition.faces import FaceIndex, Rows
from personrec.recognition.gallery import NO_FEEDBACK, Gallery, as_rows
from personrec.recognition.occasions import OCCASION_S
from personrec.recognition.pairs import Mask, Window, face_features
from personrec.vision.instances import Floats

NEIGHBOURS = 8
EXAMPLES = 6
MIN_LOG_ODDS = -7.0
WEAK_LOG_ODDS = -3.0
SMALL_LIBRARY = 1000
OCCASION_REACH = 96
BLOCK = 96
FACE_BATCH = 1024
UNSEEN_RIVALS = 1.0
"""Log-odds added to the best rival, which stands for others who are not known to be somebody else."""
UNIFORM_LOG_ODDS = 3.0
"""Where somebody else's clothes match this well, the clothes are shared."""
UNIFORM_PENALTY = 2.0


class Link(NamedTuple):
    log_odds: float
    row: int
    other: int
    by_face: bool
    in_occasion: bool


def surest_first(links: Iterable[Link]) -> list[Link]:
    return sorted(links, key=itemgetter(0), reverse=True)


def find_links(
    gallery: Gallery, rows: Rows, calibration: Calibration, neighbours: int = NEIGHBOURS
) -> list[Link]:
    """The links from these rows. A pair may have two: one by face alone, and one within an occasion."""
    faced = rows[gallery.columns["face_trust"][rows] > 0]
    links = list(face_links(gallery, faced, gallery.face_index, neighbours + 1, calibration.face))
    links += face_links(gallery, faced, gallery.example_index, EXAMPLES, calibration.face)
    wanted = set(rows.tolist())
    for window in windows(gallery, rows, calibration.face):
        found = _occasion_links(gallery, window, calibration.occasion, neighbours)
        links += (link for link in found if link.row in wanted)
    return links


def windows(gallery: Gallery, rows: Rows, face_weights: Weights) -> Iterator[Window]:
    """The rows in blocks of time, each with the nearest rows and tags of its occasion."""
    if "body" not in gallery.cue_names:
        return
    for block in _blocks(gallery, rows):
        span = gallery.columns["time_s"][block[0]], gallery.columns["time_s"][block[-1]], OCCASION_REACH
        around = {*gallery.timeline.around(*span), *gallery.example_timeline.around(*span)}
        if len({gallery.entries[row].photo_id for row in around}) > 1:
            yield Window(gallery, as_rows(block), as_rows(sorted(around)), face_weights)


def _blocks(gallery: Gallery, rows: Rows) -> Iterator[list[int]]:
    """Whole photos that follow each other on the timeline, so that what lies around them is bounded."""
    photo_ids = {gallery.entries[row].photo_id for row in rows.tolist()}
    timed = sorted((gallery.subjects[key].taken_at_s or 0.0, key) for key in photo_ids if gallery.dated(key))
    block: list[int] = []
    first_s = last_s = 0.0
    for time_s, photo_id in timed:
        if block and (time_s - last_s > OCCASION_S or gallery.timeline.count(first_s, time_s) > BLOCK):
            yield block
            block = []
        first_s, last_s = first_s if block else time_s, time_s
        block += (row for row in gallery.rows_of[photo_id] if not isnan(gallery.columns["time_s"][row]))
    if block:
        yield block


def face_links(
    gallery: Gallery, rows: Rows, index: FaceIndex, count: int, weights: Weights
) -> Iterator[Link]:
    """From rows with a usable face to their nearest in an index."""
    for start in range(0, len(rows) if len(index) else 0, FACE_BATCH):
        batch = rows[start : start + FACE_BATCH]
        faces = gallery.faces[batch]
        near = index.nearest(faces, count)
        first, second = gallery.columns[batch, None], gallery.columns[near]
        similarity = np.einsum("id,ikd->ik", faces, gallery.faces[near])
        odds = log_odds(weights, face_features(first, second, similarity))
        # The more faces were searched, the likelier a resemblance by chance.
        odds -= np.log(max(1, len(index) / SMALL_LIBRARY))
        odds[(first["photo"] == second["photo"]) | (near < 0)] = -np.inf
        # A person's tags are one already, so the best link to any of them stands for all.
        tags = second["tag"]
        outdone = (tags[:, :, None] == tags[:, None]) & (odds[:, :, None] < odds[:, None])
        i, k = np.nonzero(_worth_keeping(odds) & ~(outdone.any(axis=2) & (tags != 0)))
        for value, row, other in zip(
            odds[i, k].tolist(), batch[i].tolist(), near[i, k].tolist(), strict=True
        ):
            yield Link(value, row, other, True, False)


def _occasion_links(gallery: Gallery, window: Window, weights: Weights, neighbours: int) -> Iterator[Link]:
    odds = np.where(window.near, log_odds(weights, window.features), -np.inf)
    candidates = np.where(window.comparable, odds, -np.inf)
    candidates[~_worth_keeping(candidates)] = -np.inf
    examples = [gallery.entries[row].feedback != NO_FEEDBACK for row in window.around.tolist()]
    i, k = np.nonzero(
        _best(candidates, neighbours) | _best(np.where(examples, candidates, -np.inf), EXAMPLES)
    )

    # A match is worth only its lead over matching either end with somebody who is surely not the other.
    rivals = _most(odds[i], window.different[k]), _most(odds.T[k], window.mates[i])
    looks = np.where(window.near, log_odds(weights, window.looks), -np.inf)
    twin = np.minimum(_most(looks[i], window.different[k] | window.different[window.own[i]]), looks[i, k])
    lead = (
        odds[i, k]
        - np.logaddexp(0, np.maximum(*rivals) + UNSEEN_RIVALS)
        - UNIFORM_PENALTY * np.maximum(twin - UNIFORM_LOG_ODDS, 0)
    )

    ends = window.rows[i].tolist(), window.around[k].tolist()
    for value, row, other, by_face in zip(
        lead.tolist(), *ends, (window.face_odds[i, k] > 0).tolist(), strict=True
    ):
        if value > MIN_LOG_ODDS:
            yield Link(value, row, other, by_face, True)


def _worth_keeping(odds: Floats) -> Mask:
    """Not the hopeless links, nor the weak ones of a row that has a strong one."""
    floor = np.maximum(np.minimum(odds.max(axis=1, keepdims=True) - 8, WEAK_LOG_ODDS), MIN_LOG_ODDS)
    worth: Mask = odds > floor
    return worth


def _best(odds: Floats, count: int) -> Mask:
    place = max(0, odds.shape[1] - count)
    return (odds >= np.partition(odds, place, axis=1)[:, place, None]) & np.isfinite(odds)


def _most(odds: Floats, among: Mask) -> Floats:
    most: Floats = np.where(among, odds, -np.inf).max(axis=1, initial=-np.inf)
    return most
