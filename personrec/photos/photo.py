"""A decoded photo."""

from dataclasses import dataclass
from datetime import UTC, datetime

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
    """Local time, with its UTC offset if the file has one."""
    regions: tuple[NamedRegion, ...] = ()


def capture_time(moment: datetime | None) -> tuple[float | None, int | None]:
    """Unix seconds and the UTC offset. A time that has no offset is counted as if it were UTC."""
    if moment is None:
        return None, 0
    if (offset := moment.utcoffset()) is None:
        return moment.replace(tzinfo=UTC).timestamp(), None
    return moment.timestamp(), int(offset.total_seconds())
