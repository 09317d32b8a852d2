"""One picture seen more than once: copies of a photo, and collages."""

from collections.abc import Iterator, Sequence

import numpy as np

from personrec.arrays import Mask, Rows
from personrec.recognition.gallery import Gallery, as_rows
from personrec.recognition.occasions import taken_in_turn
from personrec.recognition.pairs import CLEAR_FACE

SAME_SCENE = 0.85
COPIED_FACE = 0.9
COPIED_BODY = 0.88
COPIED_BODY_FACE = 0.7
MAX_COPIES = 4
"""Of each photo. More are reached through these."""
REPEATED_FACE = 0.5
COLLAGE_REPEATS = 3
"""Two clear faces that are alike may be twins. This many are a collage."""


def find_copies(gallery: Gallery, rows: Rows) -> Iterator[tuple[int, int]]:
    """Each of the rows with its copies in the photos of the most similar scenes."""
    entries, wanted = gallery.entries, set(rows.tolist())
    firsts, scenes = gallery.scenes(sorted({entries[row].photo_id for row in wanted}))
    near, cosines = gallery.scene_index.search(scenes, MAX_COPIES + 1)
    for place, column in zip(*np.nonzero((cosines > SAME_SCENE) & (near != firsts[:, None])), strict=True):
        own, other = (gallery.rows_of[entries[row].photo_id] for row in (firsts[place], near[place, column]))
        copies = are_copies(gallery, as_rows([*own, *other]))[: len(own), len(own) :]
        # People who are dressed alike match several.
        copies &= (copies.sum(axis=1, keepdims=True) == 1) & (copies.sum(axis=0) == 1)
        yield from ((own[i], other[k]) for i, k in zip(*np.nonzero(copies), strict=True) if own[i] in wanted)


def are_copies(gallery: Gallery, rows: Rows) -> Mask:
    """Shape (rows, rows). Photos that were taken moments or minutes apart are not copies."""
    columns, faces = gallery.columns[rows], gallery.faces[rows] @ gallery.faces[rows].T
    faced = np.outer(*[columns["face_trust"] > 0] * 2)
    copies: Mask = faced & (faces > COPIED_FACE)
    if gallery.has_appearance:
        cues = gallery.cues(("body", "scene"), rows)
        bodies, scenes = (cues[name] @ cues[name].T for name in ("body", "scene"))
        copies |= (bodies > COPIED_BODY) & (~faced | (faces > COPIED_BODY_FACE))
        copies &= scenes > SAME_SCENE
    copies &= ~taken_in_turn(columns["time_s"][:, None], columns["time_s"])
    return copies


def is_collage(gallery: Gallery, rows: Sequence[int]) -> bool:
    """Whether a photo with these rows shows one clear face again and again."""
    if len(rows) < COLLAGE_REPEATS:
        return False
    faces = gallery.faces[rows][gallery.columns["face_trust"][rows] >= CLEAR_FACE]
    return bool(((faces @ faces.T > REPEATED_FACE).sum(axis=1) >= COLLAGE_REPEATS).any())
