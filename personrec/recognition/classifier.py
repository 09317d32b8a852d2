"""The per-user classifiers, learnt from facts alone: one on faces, and one on each occasion's looks."""

import numpy as np
from numpy.typing import NDArray

from personrec.arrays import Floats, unit
from personrec.recognition.gallery import Gallery
from personrec.recognition.keyed import sums

REGULARISATION = 3.0
OCCASION_REGULARISATION = 0.5


def fit_classifier(gallery: Gallery) -> Floats:
    """A unit vector for each person, by one-versus-rest ridge regression on the tagged faces.

    In closed form it takes milliseconds, so it is fitted whenever it is needed and never stored.
    """
    rows = np.flatnonzero((gallery.tag != 0) & (gallery.face_trust > 0))
    faces, trust = gallery.faces(rows), gallery.face_trust[rows]
    scatter = faces.T @ (faces * trust[:, None]) + REGULARISATION * np.eye(faces.shape[1], dtype=np.float32)
    return unit(np.linalg.solve(scatter, sums(gallery.tag[rows], faces, len(gallery.people), trust).T).T)


def occasion_scores(likeness: Floats, tags: NDArray[np.int64], rejected: NDArray[np.bool_]) -> Floats:
    """For each pair of an occasion's rows, how far a ridge regression on its tags gives both one name.

    `likeness` is the kernel, `tags` holds a code for each row's person or 0, and `rejected` says where a row
    is not another's person. A rejection lowers that one name, on the rows that resemble it.
    """
    examples = np.flatnonzero(tags)
    people, firsts = np.unique(tags[examples], return_index=True)
    targets = (tags[examples, None] == people).astype(np.float32)
    ridge = OCCASION_REGULARISATION * np.eye(len(examples), dtype=np.float32)
    scores = likeness[:, examples] @ np.linalg.solve(likeness[np.ix_(examples, examples)] + ridge, targets)
    refusals = rejected[:, examples[firsts]] * scores.clip(min=0)
    scores -= likeness.clip(min=0) ** 2 @ refusals
    scores = scores.clip(0, 1)
    scores[examples] = targets
    agreement: Floats = scores @ scores.T
    return agreement
