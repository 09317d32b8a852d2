"""Pair verification by the BearID rules: balanced folds, no photo against itself, no pair twice."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.metrics import roc_curve

from personrec.errors import SetupError
from personrec.evaluation.figures import Numbers, Results, ratio
from personrec.evaluation.sets.pair_files import Pair

FOLDS = 10
FLAWS = {
    "self_paired": "set a photo against itself",
    "repeated": "occur more than once",
    "unbalanced": "have no counterpart of the other kind in their fold",
}


def repaired(pairs: Sequence[Pair], digests: Mapping[str, str]) -> tuple[list[Pair], dict[str, int]]:
    """The pairs that may be scored, each in a fold, and how many were dropped for each flaw.

    Photos are told apart by their bytes, so a copy under another name does not pass.
    """
    dropped = Counter(dict.fromkeys(FLAWS, 0))
    distinct: dict[frozenset[str], Pair] = {}
    for pair in pairs:
        key = frozenset((digests[pair.first], digests[pair.second]))
        if len(key) == 1 or key in distinct:
            dropped["self_paired" if len(key) == 1 else "repeated"] += 1
        else:
            distinct[key] = pair
    random = np.random.default_rng(0)
    kept = []
    for fold in dict.fromkeys(pair.fold for pair in distinct.values()):
        kinds = [[p for p in distinct.values() if (p.fold, p.same) == (fold, same)] for same in (True, False)]
        size = min(map(len, kinds))
        for kind in kinds:
            for place, row in enumerate(np.sort(random.permutation(len(kind))[:size])):
                kept.append(
                    kind[row]._replace(fold=place * min(FOLDS, size) // size if fold is None else fold)
                )
    dropped["unbalanced"] = len(distinct) - len(kept)
    if len({pair.fold for pair in kept}) < 2:
        raise SetupError(
            "Verification needs two folds, each with a pair of one person and a pair of two; "
            f"of this list's {len(pairs)} pairs, {len(kept)} can be used."
        )
    return kept, dict(dropped)


def verify(scores: Numbers, pairs: Sequence[Pair]) -> Results:
    """Each fold is judged at the most accurate threshold of the others. A NaN score means two people."""
    same, folds = np.array([pair.same for pair in pairs]), np.array([pair.fold for pair in pairs])
    people = np.array([pair.first.rpartition("/")[0] for pair in pairs])
    thresholds = {fold: _threshold(scores[folds != fold], same[folds != fold]) for fold in set(folds)}
    right = (scores >= np.array([thresholds[fold] for fold in folds])) == same
    return {
        "accuracy": ratio(right, 1, people),
        "true_positive_rate": ratio(right & same, same, people),
        "true_negative_rate": ratio(right & ~same, ~same, people),
    }


def _threshold(scores: Numbers, same: np.ndarray) -> float:
    scores, same = scores[~np.isnan(scores)], same[~np.isnan(scores)]
    if same.all() or not same.any():
        return -np.inf if same.any() else np.inf
    false_rates, true_rates, levels = roc_curve(same, scores, drop_intermediate=False)
    best = np.argmax(true_rates * same.sum() - false_rates * (~same).sum())
    return float(levels[best : best + 2].mean())
