"""The per-user classifiers, learnt from facts alone: one on faces, and one on each occasion's looks."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from personrec.arrays import Floats, unit
from personrec.recognition.gallery import Gallery, as_rows

Classifier = Mapping[str, Floats]
"""A unit vector for each person who has a usable tagged face."""

REGULARISATION = 3.0
OCCASION_REGULARISATION = 0.5


def fit_classifier(gallery: Gallery) -> dict[str, Floats]:
    """One-versus-rest ridge regression. Other people's tags are the negative examples."""
    usable = gallery.columns["face_trust"] > 0
    people = sorted(person_id for person_id, rows in gallery.tags.items() if usable[list(rows)].any())
    if not people:
        return {}
    examples = {
        row: entry.feedback.tag
        for row, entry in sorted(gallery.entries.items())
        if usable[row] and entry.feedback.tag is not None
    }
    from sklearn.linear_model import Ridge  # Slow to import, and only retraining needs it.

    places = {person_id: place for place, person_id in enumerate(people)}
    targets = np.zeros((len(examples), len(people)), dtype=np.float32)
    targets[range(len(examples)), [places[person_id] for person_id in examples.values()]] = 1
    rows = as_rows(examples)
    ridge = Ridge(REGULARISATION, fit_intercept=False, solver="cholesky")
    ridge.fit(gallery.faces[rows], targets, sample_weight=gallery.columns["face_trust"][rows])
    return dict(zip(people, unit(ridge.coef_.reshape(len(people), -1)), strict=True))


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
