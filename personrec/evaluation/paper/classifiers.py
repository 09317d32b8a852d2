"""The paper's classifiers, as functions from training rows and test rows to guesses."""

from collections import Counter
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.svm import LinearSVC

from personrec.arrays import Floats
from personrec.evaluation.figures import Names
from personrec.evaluation.product import Guesses

Rows = NDArray[np.int64]
Method = Callable[[Rows, Rows], Guesses]


def commonest(people: Names) -> Method:
    def guess(train: Rows, test: Rows) -> Guesses:
        [(name, _)] = Counter(people[train].tolist()).most_common(1)
        return Guesses(np.full(len(test), name), np.zeros(len(test)))

    return guess


def nearest_neighbour(vectors: Floats, people: Names) -> Method:
    """A row of zeros is nobody's neighbour, and gets no guess."""
    present = np.asarray(vectors.any(axis=1))

    def guess(train: Rows, test: Rows) -> Guesses:
        train = train[present[train]]
        if not len(train):
            return Guesses(np.full(len(test), ""), np.full(len(test), -np.inf))
        nearest, distances = pairwise_distances_argmin_min(vectors[test], vectors[train])
        return Guesses(
            np.where(present[test], people[train[nearest]], ""), np.where(present[test], -distances, -np.inf)
        )

    return guess


def svm(vectors: Floats, people: Names) -> Method:
    """One linear one-versus-rest SVM for each person, with C = 1."""

    def guess(train: Rows, test: Rows) -> Guesses:
        if len(set(people[train])) < 2:
            return commonest(people)(train, test)
        known, asked = in_span(vectors[train], vectors[test])
        model = LinearSVC(C=1, dual=True, tol=0.01, max_iter=10_000, random_state=0).fit(known, people[train])
        scores = model.decision_function(asked).reshape(len(test), -1)
        if scores.shape[1] == 1:
            scores = np.hstack([-scores, scores])
        return Guesses(model.classes_[scores.argmax(axis=1)], scores.max(axis=1))

    return guess


def in_span(known: Floats, asked: Floats) -> tuple[Floats, Floats]:
    """Both in a basis of the known rows. A linear SVM comes out the same, in far fewer dimensions."""
    if len(known) >= known.shape[1]:
        return known, asked
    basis, coordinates = np.linalg.qr(known.T)
    return coordinates.T, asked @ basis
