"""Nearest neighbours by cosine, in FAISS, at a byte a dimension."""

from functools import partial
from typing import Any

import faiss
import numpy as np

from personrec.arrays import Floats, Rows, Vectors

CODE_LENGTH = 320
"""A code is a unit vector times this, rounded."""
MAX_EXACT_PAIRS = 8192**2
_CELLS_SEARCHED = 16
_BYTES = faiss.ScalarQuantizer.QT_8bit_direct_signed
_BATCH = 4096


def to_codes(vectors: Floats) -> Vectors:
    """Overwrites the vectors, which may have any length."""
    vectors *= (CODE_LENGTH / np.sqrt(np.maximum(np.vecdot(vectors, vectors), 1e-12)))[:, None]
    codes: Vectors = np.rint(vectors, out=vectors).clip(-127, 127, out=vectors).astype(np.int8)
    return codes


def nearest(
    codes: Vectors, rows: Rows, among: Rows, count: int, cells_searched: int = _CELLS_SEARCHED
) -> tuple[Rows, Floats]:
    """For each of the rows, its `count` nearest of those in `among`, and the cosines; -1 where none is left.

    A large search looks only in the nearest cells of a k-means, so that it does not take quadratic time.
    """
    if not (len(rows) and len(among)):
        return np.full((len(rows), count), -1), np.full((len(rows), count), -1, dtype=np.float32)
    faiss.omp_set_num_threads(1)  # Shards are the parallelism; OpenMP keeps this setting for each thread.
    size = codes.shape[1]
    parts = (codes.take(among[start : start + _BATCH], axis=0) for start in range(0, len(among), _BATCH))
    if len(rows) * len(among) > MAX_EXACT_PAIRS and min(len(rows), len(among)) > 1024:
        cells = int(2 * len(among) ** 0.5)
        index: Any = faiss.IndexIVFScalarQuantizer(
            faiss.IndexFlatIP(size), size, cells, _BYTES, faiss.METRIC_INNER_PRODUCT, False
        )
        index.cp.niter, index.cp.min_points_per_centroid, index.nprobe = 4, 1, cells_searched
        index.train(codes[among[:: max(len(among) // (32 * cells), 1)]])
        for part in parts:
            index.add(part)
    else:
        index = faiss.IndexScalarQuantizer(size, _BYTES, faiss.METRIC_INNER_PRODUCT)
        for part in parts:  # These are its own codes but for the sign bit, so nothing need be converted.
            index.add_sa_codes(part.view(np.uint8) ^ np.uint8(128))
    products, places = index.search(codes[rows], count)
    return np.where(places < 0, -1, among[places]), np.maximum(products / CODE_LENGTH**2, -1)


class Neighbours:
    """The nearest of some rows to each other, which are searched for when first asked for, and only once."""

    def __init__(
        self, codes: Vectors, among: Rows, count: int, cells_searched: int = _CELLS_SEARCHED
    ) -> None:
        self.among, self._place = among, np.full(len(codes), -1, dtype=np.int32)
        self._search = partial(nearest, codes, among=among, count=count, cells_searched=cells_searched)
        self._near, self._cosines = np.empty((0, count), np.int64), np.empty((0, count), np.float32)

    def of(self, rows: Rows) -> tuple[Rows, Floats]:
        if len(new := np.unique(rows[self._place[rows] < 0])):
            if 2 * len(new) > len(self.among):
                new = self.among[self._place[self.among] < 0]
            self._place[new] = len(self._near) + np.arange(len(new))
            near, cosines = self._search(new)
            self._near = np.concatenate([self._near, near])
            self._cosines = np.concatenate([self._cosines, cosines])
        return self._near.take(self._place[rows], axis=0), self._cosines.take(self._place[rows], axis=0)
