"""For each instance, the few others that may be the same person, with the log-odds that they are."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from personrec.recognition.calibration import Calibration, log_odds
from personrec.recognition.faces import Rows
from personrec.recognition.gallery import Gallery, as_rows
from personrec.recognition.occasions import ALBUM_OCCASION_S
from personrec.recognition.pairs import both_have_faces, face_features, in_one_occasion, occasion_features

NEIGHBOURS = 12
EXAMPLES = 6
OCCASION_REACH = 96
BLOCK = 96
MIN_LOG_ODDS = -5.0


class Link(NamedTuple):
    log_odds: float
    row: int
    other: int
    evidence: tuple[str, ...]


def find_links(
    gallery: Gallery, rows: Rows, calibration: Calibration, neighbours: int = NEIGHBOURS
) -> list[Link]:
    columns = gallery.columns
    found: dict[tuple[int, int], Link] = {}
    faced = rows[columns["face_trust"][rows] > 0]
    faces = gallery.faces[faced]
    near = np.hstack(
        [gallery.face_index.nearest(faces, neighbours + 1), gallery.example_index.nearest(faces, EXAMPLES)]
    )
    first, second = columns[faced][:, None], columns[near]
    odds = log_odds(
        calibration.face, face_features(first, second, np.einsum("id,ikd->ik", faces, gallery.faces[near]))
    )
    for i, k in np.argwhere((odds > MIN_LOG_ODDS) & (first["photo"] != second["photo"])).tolist():
        row, other = int(faced[i]), int(near[i, k])
        found[row, other] = Link(float(odds[i, k]), row, other, ("face",))
    for block in _blocks(gallery, rows) if "body" in gallery.cue_names else ():
        span = columns["time_s"][block[0]], columns["time_s"][block[-1]], OCCASION_REACH
        others = as_rows(sorted({*gallery.timeline.around(*span), *gallery.example_timeline.around(*span)}))
        first, second = columns[block][:, None], columns[others]
        faces_odds = log_odds(
            calibration.face, face_features(first, second, gallery.faces[block] @ gallery.faces[others].T)
        )
        odds = log_odds(
            calibration.occasion,
            occasion_features(gallery, block, others, faces_odds * both_have_faces(first, second)),
        )
        for i, k in np.argwhere(
            (odds > MIN_LOG_ODDS) & (first["photo"] != second["photo"]) & in_one_occasion(first, second)
        ).tolist():
            row, other = int(block[i]), int(others[k])
            if (row, other) not in found or found[row, other].log_odds < odds[i, k]:
                found[row, other] = Link(float(odds[i, k]), row, other, ("body", "occasion"))
    return list(found.values())


def _blocks(gallery: Gallery, rows: Rows) -> Iterator[Rows]:
    time_s = gallery.columns["time_s"]
    rows = rows[~np.isnan(time_s[rows])]
    rows = rows[np.argsort(time_s[rows], kind="stable")]
    for run in np.split(rows, np.flatnonzero(np.diff(time_s[rows]) > ALBUM_OCCASION_S) + 1):
        for start in range(0, len(run), BLOCK):
            yield run[start : start + BLOCK]
