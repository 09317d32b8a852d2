"""One picture seen more than once: copies of a photo, and collages."""

from collections.abc import Iterator

import numpy as np

from personrec.arrays import Mask, Rows, unit
from personrec.recognition.gallery import Gallery, ReadCues
from personrec.recognition.index import Neighbours
from personrec.recognition.keyed import dots, matches
from personrec.recognition.occasions import taken_in_turn
from personrec.recognition.pairs import CLEAR_FACE
from personrec.recognition.windows import Block

SAME_SCENE = 0.85
COPIED_FACE = 0.9
COPIED_BODY = 0.88
COPIED_BODY_FACE = 0.7
MAX_COPIES = 4
"""Of each photo. More are reached through these."""
REPEATED_FACE = 0.5
COLLAGE_REPEATS = 3
"""Two clear faces that are alike may be twins. This many are a collage."""


def copy_blocks(gallery: Gallery, rows: Rows, scenes: Neighbours) -> Iterator[Block]:
    """Each photo of these rows with the most similar scenes, unless those were taken in turn with it."""
    if not gallery.has_appearance.any():
        return
    photos = scenes.among[np.isin(scenes.among, gallery.photo[rows])]
    photos = photos[np.argsort(gallery.photo_time_s[photos], kind="stable")]  # Cues are stored by time.
    near, cosines = scenes.of(photos)
    alike = (cosines > SAME_SCENE) & (near != photos[:, None])
    alike &= ~taken_in_turn(gallery.photo_time_s[photos, None], gallery.photo_time_s[near])
    for place in np.flatnonzero(alike.any(axis=1)).tolist():
        _, around = gallery.rows_of(np.union1d(near[place, alike[place]], photos[place]))
        around = around[~gallery.ignored[around]]
        if 0 < (own := gallery.photo[around] == photos[place]).sum() < len(around):
            yield Block(around[own], around)


def find_copies(gallery: Gallery, block: Block, read_cues: ReadCues) -> Mask:
    """Shape (rows, around): where the two are copies of one sighting."""
    own, photo = block.around.searchsorted(block.rows), gallery.photo[block.around]
    bodies = gallery.appearance(block.around, ["body"], read_cues)["body"]
    faces, has_face = gallery.faces(block.around), gallery.face_trust[block.around] > 0
    similarity, faced = faces[own] @ faces.T, has_face[own, None] & has_face
    same_body = (bodies[own] @ bodies.T > COPIED_BODY) & (~faced | (similarity > COPIED_BODY_FACE))
    copies = ((similarity > COPIED_FACE) | same_body) & (photo != photo[own[0]])
    # People who are dressed alike match several.
    in_photo = copies.astype(np.int64) @ (photo[:, None] == photo)
    single: Mask = copies & (in_photo == 1) & (copies.sum(axis=0) == 1)
    return single


def are_copied_faces(gallery: Gallery, first: Rows, second: Rows) -> Mask:
    """For each pair of rows. Photos that were taken moments or minutes apart are not copies."""
    rows, places = np.unique([first, second], return_inverse=True)
    faces, ends = gallery.faces(rows), places.reshape(2, -1)
    copies: Mask = dots(faces, ends[0], faces, ends[1]) > COPIED_FACE
    copies &= ~taken_in_turn(gallery.time_s[first], gallery.time_s[second])
    if copies.any() and gallery.has_appearance.any():
        scenes = [unit(gallery.scenes[0][gallery.photo[end[copies]]]) for end in (first, second)]
        copies[copies] = np.vecdot(*scenes) > SAME_SCENE
    return copies


def are_collages(gallery: Gallery, photos: Rows) -> Mask:
    """Whether each photo shows one clear face again and again."""
    distinct, places = np.unique(photos, return_inverse=True)
    owners, rows = gallery.rows_of(distinct)
    clear = gallery.face_trust[rows] >= CLEAR_FACE
    clear &= np.bincount(owners[clear], minlength=len(distinct))[owners] >= COLLAGE_REPEATS
    owners, faces = owners[clear], gallery.faces(rows[clear])
    first, second = matches(owners, owners)
    repeats = np.bincount(first, dots(faces, first, faces, second) > REPEATED_FACE, len(owners))
    return np.isin(places, owners[repeats >= COLLAGE_REPEATS])
