"""The FAISS index of one user's faces."""

from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from personrec.arrays import Floats, Rows, unit

MAX_EXACT = 16_384
_FACES_PER_CELL = 128
_CELLS_SEARCHED = 32
_CODE_SCALE = 320
_BYTES = faiss.ScalarQuantizer.QT_8bit_direct_signed


def centred(faces: NDArray[Any], mean_face: Floats) -> Floats:
    """Unit vectors without their share of the mean face.

    Frontal faces have more of it than profiles, so that one cosine would otherwise mean different odds.
    """
    vectors = faces.astype(np.float32)
    if len(mean_face) == vectors.shape[1]:
        vectors -= np.outer(vectors @ mean_face, mean_face)
    return unit(vectors)


class FaceIndex:
    """Cosine search over unit vectors at a byte a dimension, each filed under its gallery row.

    The search is exact unless `approximate` is set and the first batch is large. Then only the nearest
    cells are searched, so that searching for every face does not take quadratic time.
    """

    def __init__(self, approximate: bool = False) -> None:
        self._approximate = approximate
        self._index: Any = None

    def __len__(self) -> int:
        return 0 if self._index is None else int(self._index.ntotal)

    @property
    def nbytes(self) -> int:
        return len(self) and len(self) * (int(self._index.d) + 8)

    def add(self, rows: Rows, faces: Floats) -> None:
        if len(rows):
            codes = _codes(faces)
            if self._index is None:
                self._index = _cells(codes) if self._approximate and len(rows) > MAX_EXACT else _flat(codes)
            self._index.add_with_ids(codes, rows)

    def remove(self, rows: Rows) -> None:
        if len(rows) and len(self):
            self._index.remove_ids(rows)

    def search(self, vectors: Floats, count: int) -> tuple[Rows, Floats]:
        """Rows and rough cosines, shape (len(vectors), at most `count`), the nearest first.

        Where too few were found, the row is -1 and the cosine far below -1.
        """
        if not len(self) or not vectors.size:
            return np.empty((len(vectors), 0), dtype=np.int64), np.empty((len(vectors), 0), dtype=np.float32)
        # Shards and training tasks are the parallelism; OpenMP keeps this setting per thread.
        faiss.omp_set_num_threads(1)
        products, rows = self._index.search(_codes(vectors), min(count, len(self)))
        return rows, products / _CODE_SCALE**2


def _codes(faces: Floats) -> Floats:
    return np.rint(faces * _CODE_SCALE).clip(-127, 127)


def _flat(codes: Floats) -> Any:
    return faiss.IndexIDMap(faiss.IndexScalarQuantizer(codes.shape[1], _BYTES, faiss.METRIC_INNER_PRODUCT))


def _cells(codes: Floats) -> Any:
    size, cells = codes.shape[1], len(codes) // _FACES_PER_CELL
    index = faiss.IndexIVFScalarQuantizer(
        faiss.IndexFlatIP(size), size, cells, _BYTES, faiss.METRIC_INNER_PRODUCT, False
    )
    index.cp.max_points_per_centroid = 64
    index.train(codes)
    index.nprobe = _CELLS_SEARCHED
    return index
