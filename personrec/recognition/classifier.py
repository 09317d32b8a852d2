"""The per-user classifier: one direction in face space for each person, learnt from facts alone."""

from collections.abc import Mapping

import numpy as np

from personrec.recognition.faces import unit
from personrec.recognition.gallery import Gallery, as_rows
from personrec.vision.instances import Floats

Classifier = Mapping[str, Floats]
"""A unit vector for each person who has a usable tagged face."""

REGULARISATION = 8.0


def fit_classifier(gallery: Gallery) -> dict[str, Floats]:
    """One-versus-rest ridge regression. Other people's tags, and rejections, are the negative examples."""
    usable = gallery.columns["face_trust"] > 0
    people = sorted(person_id for person_id, rows in gallery.tags.items() if usable[list(rows)].any())
    if not people:
        return {}
    examples = {
        row: entry.feedback
        for row, entry in sorted(gallery.entries.items())
        if usable[row] and (entry.feedback.tag is not None or entry.feedback.rejected)
    }
    from sklearn.linear_model import Ridge  # Slow to import, and only retraining needs it.

    places = {person_id: place for place, person_id in enumerate(people)}
    targets = np.zeros((len(examples), len(people)), dtype=np.float32)
    for number, said in enumerate(examples.values()):
        if said.tag is not None:
            targets[number, places[said.tag]] = 1
    rows = as_rows(examples)
    ridge = Ridge(REGULARISATION, fit_intercept=False, solver="cholesky")
    ridge.fit(gallery.faces[rows], targets, sample_weight=gallery.columns["face_trust"][rows])
    return dict(zip(people, unit(ridge.coef_.reshape(len(people), -1)), strict=True))


def direction_of(person_id: str, classifier: Classifier, gallery: Gallery) -> Floats:
    """Until the next fit, a person's mean tagged face stands in: it is what ridge regression tends to."""
    if person_id in classifier:
        return classifier[person_id]
    rows = as_rows(sorted(gallery.tags[person_id]))
    mean: Floats = unit((gallery.columns["face_trust"][rows] @ gallery.faces[rows])[None])[0]
    return mean
