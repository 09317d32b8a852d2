"""Measured figures, each with a 95% interval by bootstrap over people."""

from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 1000

Results = dict[str, Any]
"""Nested like the JSON output, with a Figure or None wherever something was measured."""
Names = NDArray[np.str_]
Mask = NDArray[np.bool_]
Numbers = NDArray[np.float64]


class Figure(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Numbers) -> Self | None:
        """From one value for each row of `resample`. None where the data itself gives none."""
        if np.isnan(values[0]):
            return None
        return cls(float(values[0]), *np.nanpercentile(values[1:], [2.5, 97.5]).tolist())

    def __str__(self) -> str:
        return f"{self.value:.3f} [{self.low:.3f}, {self.high:.3f}]"


def resample(people: Names) -> Numbers:
    """How often each row counts, shape (1 + RESAMPLES, rows): first as given, then in each draw of people."""
    distinct, codes = np.unique(people, return_inverse=True)
    return _counts(len(distinct))[:, codes]


def totals(values: ArrayLike, people: Names) -> Numbers:
    """The sum of the rows' values, for each row of `resample`."""
    distinct, codes = np.unique(people, return_inverse=True)
    weights = np.broadcast_to(np.asarray(values, dtype=float), codes.shape)
    return _counts(len(distinct)) @ np.bincount(codes, weights, len(distinct))


def ratio(part: ArrayLike, whole: ArrayLike, people: Names) -> Figure | None:
    return Figure.of(divide(totals(part, people), totals(whole, people)))


def divide(part: Numbers, whole: Numbers) -> Numbers:
    return part / np.where(whole > 0, whole, np.nan)


def deal(people: Names, parts: int) -> NDArray[np.int64]:
    """A part for each row. A person stays whole, and the much photographed are spread evenly."""
    distinct, codes, sightings = np.unique(people, return_inverse=True, return_counts=True)
    order = np.lexsort((np.random.default_rng(0).permutation(len(distinct)), -sightings))
    dealt: NDArray[np.int64] = np.argsort(order)[codes] % parts
    return dealt


@lru_cache(maxsize=16)
def _counts(people: int) -> Numbers:
    if not people:
        return np.zeros((1 + RESAMPLES, 0))
    drawn = np.random.default_rng(0).multinomial(people, np.full(people, 1 / people), RESAMPLES)
    return np.vstack([np.ones(people), drawn])
