"""Array types, and operations on rows of vectors. This module needs NumPy alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Rows = NDArray[np.int64]
Mask = NDArray[np.bool_]
Vectors = NDArray[np.int8]
"""Only a row's direction has meaning. A row of zeros is a missing vector."""


def unit(vectors: NDArray[Any]) -> Floats:
    """Rows scaled to length 1; rows of zeros stay."""
    scaled = vectors.astype(np.float32)
    scaled /= np.sqrt(np.maximum(np.einsum("ij,ij->i", scaled, scaled), 1e-12))[:, None]
    return scaled


def to_int8(vectors: Floats) -> Vectors:
    if not np.isfinite(vectors).all():
        raise FloatingPointError("A cue is not finite.")
    peaks = np.abs(vectors).max(axis=1, keepdims=True)
    steps: Vectors = np.rint(vectors * (127 / np.maximum(peaks, 1e-9))).astype(np.int8)
    return steps
