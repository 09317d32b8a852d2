"""The two regressions that a calibration is made of."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from personrec.models.calibration import Features, Weights

PENALTY = 0.05
"""On the squared weights."""
PRIOR_PENALTY = 1.0
"""On their squared distance from earlier ones, which a few photos should move little."""


class Sample(NamedTuple):
    features: Features
    truth: NDArray[np.bool_]
    weight: NDArray[Any]
    questions: NDArray[np.int64] | None = None
    """Rows with one number are options of which at most one is true. By default each stands alone."""


def regress(samples: Iterable[Sample], prior: Weights) -> Weights:
    """Logistic regression, with a softmax over each question's options and none of them.

    The prior, which may be empty, stands where the samples are all true or all false.
    """
    kept = [sample for sample in samples if len(sample.truth)]
    if not any(sample.truth.any() for sample in kept) or all(sample.truth.all() for sample in kept):
        return prior
    names = list(kept[0].features)
    columns = (np.concatenate([sample.features[name] for sample in kept]) for name in names)
    truth, weight = (np.concatenate([getattr(each, part) for each in kept]) for part in ("truth", "weight"))
    table = np.column_stack([*columns, np.ones(len(truth))])
    start = np.array([prior.get(name, 0) for name in (*names, "bias")], dtype=float)
    penalty = PRIOR_PENALTY if prior else PENALTY
    keys = [
        number * 2**32 + (np.arange(len(each.truth)) if each.questions is None else each.questions)
        for number, each in enumerate(kept)
    ]
    _, firsts, questions = np.unique(np.concatenate(keys), return_index=True, return_inverse=True)

    def chances(weights: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        odds = np.exp((table @ weights).clip(max=100))
        totals = 1 + np.bincount(questions, odds)
        return odds / totals[questions], totals

    def loss(weights: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        chance, totals = chances(weights)
        value = weight[firsts] @ np.log(totals) - (weight * truth) @ table @ weights
        moved = weights - start
        return value + penalty * moved @ moved, (weight * (chance - truth)) @ table + 2 * penalty * moved

    def hessian(weights: NDArray[Any]) -> NDArray[Any]:
        weighted = table * chances(weights)[0][:, None]
        means = np.column_stack([np.bincount(questions, column) for column in weighted.T])
        spread = (weighted.T * weight) @ table - (means.T * weight[firsts]) @ means
        return np.asarray(spread + 2 * penalty * np.eye(len(weights)))

    fitted = minimize(loss, start, jac=True, hess=hessian, method="trust-exact", tol=1e-2)
    return dict(zip([*names, "bias"], fitted.x.round(3).tolist(), strict=True))
