"""A decoded photo."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class NamedRegion:
    """A face that the photo's own metadata names, in fractions of the upright photo."""

    name: str
    xyxy: tuple[float, float, float, float]


@dataclass(frozen=True, slots=True)
class Photo:
    """Upright RGB pixels, perhaps reduced, and what the file says of itself."""

    pixels: NDArray[np.uint8]
    """Shape (rows, columns, 3)."""
    width: int
    """Of the upright original, like `height`."""
    height: int
    taken_at: datetime | None = None
    """Timezone-aware."""
    regions: tuple[NamedRegion, ...] = ()
