"""Which of the names that are on offer in one photo are given."""

from collections.abc import Mapping
from math import inf

import numpy as np
from scipy.optimize import linear_sum_assignment

Odds = Mapping[int, Mapping[str, float]]
"""By row and name: the log-odds of that name against being nobody known."""


def against_rivals(offers: Odds, held: Mapping[str, float]) -> dict[tuple[int, str], float]:
    """Each offer's log-odds of being right. `held` has the names that others in the photo already bear.

    A rival name counts for less where somebody else in the photo would lose by giving it up.
    """
    favourites = {row: max(names, key=names.__getitem__) for row, names in offers.items()}
    odds = {}
    for row, names in offers.items():
        for name, own in names.items():
            rivals = [0.0]
            for rival, strength in names.items():
                if rival != name:
                    losses = [
                        offers[mate][rival] - max(0, offers[mate].get(name, -inf))
                        for mate, favourite in favourites.items()
                        if favourite == rival and mate != row
                    ]
                    rivals.append(strength - max([0, held.get(rival, 0), *losses]))
            odds[row, name] = own - float(np.logaddexp.reduce(rivals))
    return odds


def assign(chances: Mapping[tuple[int, str], float]) -> list[tuple[int, str]]:
    """The pairs of a row and a name that give the most right names, with no row or name twice."""
    if len(chances) < 2:
        return list(chances)
    rows, names = (sorted(set(each)) for each in zip(*chances, strict=True))
    gains = np.array([[chances.get((row, name), 0) for name in names] for row in rows])
    pairs = ((rows[i], names[k]) for i, k in zip(*linear_sum_assignment(gains, maximize=True), strict=True))
    return [pair for pair in pairs if pair in chances]
