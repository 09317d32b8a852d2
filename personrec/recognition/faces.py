"""The FAISS index of one user's faces."""

from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from personrec.vision.instances import Floats

Rows = NDArray[np.int64]


def unit(vectors: NDArray[Any]) -> Floats:
    """Rows scaled to length 1; rows of zeros stay."""
    scaled = vectors.astype(np.float32)
    scaled /= np.sqrt(np.maximum(np.einsum("ij,ij->i", scaled, scaled), 1e-12))[:, None]
    return scaled


class FaceIndex:
    """Exact cosine search over unit vectors, each filed under its gallery row."""

    def __init__(self) -> None:
        self._index: Any = None

    def __len__(self) -> int:
        return 0 if self._index is None else int(self._index.ntotal)

    @property
    def nbytes(self) -> int:
        return len(self) and len(self) * (4 * int(self._index.d) + 8)

    def add(self, rows: Rows, faces: Floats) -> None:
        if len(rows):
            if self._index is None:
                self._index = faiss.IndexIDMap(faiss.IndexFlatIP(faces.shape[1]))
            self._index.add_with_ids(faces, rows)

    def remove(self, rows: Rows) -> None:
        if len(rows) and len(self):
            self._index.remove_ids(rows)

    def nearest(self, faces: Floats, count: int) -> Rows:
        """Shape (len(faces), at most `count`), the nearest first."""
        if not len(self) or not len(faces):
            return np.empty((len(faces), 0), dtype=np.int64)
        # Shards and training tasks are the parallelism; OpenMP keeps this setting per thread.
        faiss.omp_set_num_threads(1)
        rows: Rows = self._index.search(faces, min(count, len(self)))[1]
        return rows
