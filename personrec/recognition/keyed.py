"""Joins and reductions on arrays of integer keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from personrec.arrays import Floats, Mask, Rows


@dataclass(frozen=True, eq=False)
class Aligned:
    """A dataclass of arrays with one length, which are indexed together."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, index: Rows | Mask) -> Self:
        index = np.flatnonzero(index) if index.dtype == np.bool_ else index
        return type(self)(*(column.take(index, axis=0) for column in vars(self).values()))

    def __setitem__(self, index: Any, values: Self) -> None:
        for name, column in vars(self).items():
            column[index] = getattr(values, name)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def pair_key(first: Any, second: Any) -> Rows:
    """One key for two numbers of up to 31 bits, which sorts by the first."""
    key: Rows = (np.asarray(first, dtype=np.int64) << 32) + second
    return key


def ranges(starts: Rows, stops: Rows) -> tuple[Rows, Rows]:
    """For each number in each of the ranges: which range it is from, and the number."""
    sizes = stops - starts
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + (stops - sizes.cumsum())[owners]


def matches(keys: Rows, sorted_keys: Rows) -> tuple[Rows, Rows]:
    """Every pair of positions with equal keys."""
    return ranges(sorted_keys.searchsorted(keys), sorted_keys.searchsorted(keys, "right"))


def lookup(keys: Rows, sorted_keys: Rows, values: NDArray[Any], default: Any) -> NDArray[Any]:
    if not len(sorted_keys):
        return np.full(np.shape(keys), default, dtype=values.dtype)
    places = sorted_keys.searchsorted(keys).clip(max=len(sorted_keys) - 1)
    return np.asarray(np.where(sorted_keys[places] == keys, values[places], default))


def ranked(keys: Rows, values: NDArray[Any]) -> tuple[Rows, Rows]:
    """The positions by key and then by falling value, and each one's rank within its key."""
    order = np.lexsort((-values, keys))
    ordered = keys[order]
    return order, np.arange(len(keys)) - ordered.searchsorted(ordered)


def best(keys: Rows, values: NDArray[Any]) -> Rows:
    """For each key in rising order, the first position of its greatest value."""
    order = np.argsort(keys, kind="stable")
    starts = np.diff(keys[order], prepend=-1) != 0
    group, ordered = starts.cumsum() - 1, values[order]
    tops = np.flatnonzero(ordered == np.maximum.reduceat(ordered, np.flatnonzero(starts))[group])
    found: Rows = order[tops[np.diff(group[tops], prepend=-1) != 0]]
    return found


def greatest(keys: Rows, values: NDArray[Any], count: int, least: float) -> NDArray[Any]:
    """The greatest value for each key below `count`."""
    found = np.full(count, least, dtype=values.dtype)
    np.maximum.at(found, keys, values)
    return found


def means(keys: Rows, values: NDArray[Any], count: int) -> NDArray[Any]:
    return np.asarray(np.bincount(keys, values, count) / np.bincount(keys, minlength=count).clip(min=1))


def sums(keys: Rows, vectors: Floats, count: int, weights: Any = None) -> Floats:
    """The weighted sum of the vectors of each key below `count`."""
    weights = np.ones(len(keys)) if weights is None else weights
    members = csr_array((weights.astype(np.float32), keys, np.arange(len(keys) + 1)), (len(keys), count))
    total: Floats = members.T @ vectors
    return total


def dots(first: Floats, first_rows: Rows, second: Floats, second_rows: Rows) -> Floats:
    """The inner product of each pair of rows, a few at a time so that they stay in the processor's cache."""
    products = np.empty(len(first_rows), dtype=np.float32)
    for start in range(0, len(products), 512):
        part = slice(start, start + 512)
        np.vecdot(first.take(first_rows[part], 0), second.take(second_rows[part], 0), out=products[part])
    return products
