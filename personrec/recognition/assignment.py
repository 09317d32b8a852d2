"""Which of the names that are on offer in each photo are given."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from personrec.arrays import Floats, Mask, Rows
from personrec.recognition.keyed import best, greatest, lookup, matches, pair_key


def against_rivals(photo: Rows, row: Rows, person: Rows, score: Floats, held: Floats) -> Floats:
    """Each offer's log-odds of being right, from its `score` against being nobody known.

    The offers are in order of row and person. `held` is how surely another row of the photo already bears
    the name. A rival name counts for less where somebody else in the photo would lose by giving it up.
    """
    own, rival = matches(row, row)
    own, rival = own[own != rival], rival[own != rival]
    favourites = best(row, score)
    wishes = pair_key(photo[favourites], person[favourites])
    order = np.argsort(wishes)
    contest, wish = matches(pair_key(photo[rival], person[rival]), wishes[order])
    mate = favourites[order[wish]]
    instead = lookup(pair_key(row[mate], person[own[contest]]), pair_key(row, person), score, 0).clip(min=0)
    losses = np.where(row[mate] != row[own[contest]], score[mate] - instead, 0)
    discounts = np.maximum(greatest(contest, losses, len(own), 0), held[rival])
    weights = np.bincount(own, np.exp(score[rival] - discounts, dtype=np.float64), len(row))
    return np.asarray(score - np.log1p(weights), dtype=np.float32)


def assign(photo: Rows, row: Rows, person: Rows, chance: Floats) -> Mask:
    """The offers, which are in order of row, that give the most right names with no row or name twice."""
    given = np.ones(len(row), dtype=bool)
    names = np.sort(pair_key(photo, person))
    for contested in np.union1d(photo[1:][np.diff(row) == 0], names[1:][np.diff(names) == 0] >> 32).tolist():
        part = slice(*photo.searchsorted([contested, contested + 1]))
        i, k = (np.unique(each[part], return_inverse=True)[1] for each in (row, person))
        gains, taken = np.zeros((2, i.max() + 1, k.max() + 1))
        gains[i, k] = chance[part]
        taken[linear_sum_assignment(gains, maximize=True)] = 1
        given[part] = taken[i, k]
    return given
