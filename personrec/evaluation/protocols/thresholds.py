"""What a method's guesses come to at every threshold τ."""

import numpy as np

from personrec.evaluation.figures import Figure, Mask, Numbers, Results, deal, divide, resample, totals
from personrec.evaluation.protocols.outcomes import Outcomes

PRECISIONS = (0.95, 0.99)
FPPIS = (0.01, 0.1, 1.0)
MAX_CURVE_POINTS = 200


def sweep(outcomes: Outcomes, photos: int) -> Results:
    """The curves, and the best that a threshold chosen in hindsight gets from them."""
    people = outcomes.people
    _, (right, given, strangers) = _running(outcomes, resample(people))
    precision, fppi = np.nan_to_num(divide(right, given), nan=1), strangers / photos
    recall = divide(right, totals(outcomes.probe, people)[:, None])
    recognition = divide(right, totals(outcomes.probe & outcomes.detected, people)[:, None])
    shown = np.unique(np.linspace(0, right.shape[1] - 1, MAX_CURVE_POINTS).astype(int))
    curves = {"precision": precision, "recall": recall, "fppi": fppi, "recognition_recall": recognition}
    return {
        "recall_at_precision": {f"{each:g}": _best(recall, precision >= each) for each in PRECISIONS},
        "recognition_recall_at_fppi": {f"{each:g}": _best(recognition, fppi <= each) for each in FPPIS},
        "curve": {name: np.nan_to_num(values[0, shown]).tolist() for name, values in curves.items()},
    }


def above_tau(outcomes: Outcomes, target_precision: float) -> tuple[Mask, list[float | None]]:
    """Each half of the people gets the lowest τ at which the other half reaches the target, if any does."""
    halves = deal(outcomes.people, 2)
    taus = []
    for half in (0, 1):
        scores, (right, given, _) = _running(outcomes, (halves != half)[None].astype(float))
        new = np.diff(given[0], prepend=0) > 0
        taus.append(float(scores[new & (right[0] >= target_precision * given[0])].min(initial=np.inf)))
    return outcomes.scores >= np.array(taus)[halves], [tau if tau < np.inf else None for tau in taus]


def _running(outcomes: Outcomes, weights: Numbers) -> tuple[Numbers, list[Numbers]]:
    """Falling thresholds, the first infinite, and at each the right names, all names and named strangers."""
    order = np.argsort(-outcomes.scores, kind="stable")[: np.isfinite(outcomes.scores).sum()]
    scores = np.concatenate([[np.inf], outcomes.scores[order]])
    ends = np.flatnonzero(np.diff(scores, append=-np.inf))
    counted = outcomes.right[order], True, ~outcomes.probe[order]
    sums = (np.cumsum(weights[:, order] * each, axis=1) for each in counted)
    return scores[ends], [np.pad(each, ((0, 0), (1, 0)))[:, ends] for each in sums]


def _best(values: Numbers, allowed: Mask) -> Figure | None:
    return Figure.of(np.where(allowed, values, 0).max(axis=1))
