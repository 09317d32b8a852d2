"""Two-fold accuracy where everybody is known and every box is given."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from personrec.evaluation.figures import Mask, Results, ratio
from personrec.evaluation.paper.classifiers import Method, Rows
from personrec.evaluation.paper.methods import Paper
from personrec.evaluation.product import Guesses, guesses_of, settle
from personrec.evaluation.protocols.duplicates import duplicates_across
from personrec.evaluation.protocols.splits import UNUSED, Folds, both_ways
from personrec.evaluation.study import Study


@dataclass(frozen=True, slots=True)
class TwoFolds:
    folds: Folds
    methods: Mapping[str, Method]
    right: Mapping[str, Mask]
    """For each method, the labels that it named rightly from the other fold."""
    results: Results


def closed_world(
    study: Study, paper: Paper, folds: Folds, target_precision: float, found_lambda: float | None
) -> TwoFolds:
    rounds, used = both_ways(folds), folds != UNUSED
    lambdas = paper.lambdas(rounds, found_lambda)
    methods = paper.methods(lambdas) | {"ours": ours(study, target_precision)}
    right = {name: np.zeros(len(folds), dtype=bool) for name in methods}
    for name, method in methods.items():
        for train, test in rounds:
            right[name][test] = method(train, test).names == study.people[test]
    sizes = np.bincount(folds[used])
    weights, people = 1 / sizes[folds[used]], study.people[used]
    uses = ((study.labels[row].file, folds[row]) for row in np.flatnonzero(used))
    results = {
        "people": len(set(people)),
        "folds": sizes.tolist(),
        "lambda": [] if lambdas is None else np.unique(lambdas).tolist(),
        "duplicates": duplicates_across(uses, study.glances),
        "accuracy": {name: ratio(each[used] * weights, weights, people) for name, each in right.items()},
    }
    return TwoFolds(folds, methods, right, results)


def ours(study: Study, target_precision: float) -> Method:
    """A library of the photos that hold these rows, with the training rows as its tags."""
    heads = study.instances.boxes("head").tolist()

    def guess(train: Rows, test: Rows) -> Guesses:
        labels = study.labels
        photos = {labels[row].file: study.photos[labels[row].file] for row in (*train, *test)}
        tags = [replace(labels[row], xyxy=tuple(heads[row]), part="head") for row in train]
        records = settle(study, photos, tags, study.times_s, study.tuning, target_precision)
        return guesses_of(records[labels[row].file][study.rows[row]] for row in test)

    return guess
