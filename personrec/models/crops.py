"""What a network is shown: warped crops of a photo. Engines draw the crops and run the networks."""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from personrec.arrays import Floats
from personrec.models.specs import NetworkRole

T = TypeVar("T")
Pixels = NDArray[np.uint8]

SMALL_CROP = (128, 128)
COARSE_CROP = (192, 160)
"""The two sizes that the face detector is most often given."""


@dataclass(frozen=True, slots=True)
class CropRequest:
    """Some crops of one photo, all of one size, for one network. Beyond the photo, a crop is black."""

    role: NetworkRole
    size: tuple[int, int]
    """Columns and rows."""
    affines: Floats
    """Shape (n, 2, 3): affine maps from a crop to the photo, in pixels counted from the top left corner."""


Task = Generator[Sequence[CropRequest], Sequence[Floats], T]
"""Work on one photo. It yields crop requests and is sent the outputs, so it knows of no batch."""

Runner = Callable[[Sequence[tuple[int, CropRequest]]], list[Floats]]
"""The network's output for each request, given with the index of its photo."""


def run_together(tasks: Sequence[Task[T]], runner: Runner) -> list[T]:
    """Advance one task per photo in step, so that the engine sees all their requests at once."""
    results: dict[int, T] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(tasks)))
    while replies:
        asked = {}
        for index, reply in replies.items():
            try:
                asked[index] = tasks[index].send(reply)
            except StopIteration as end:
                results[index] = end.value
        answers = runner([(index, request) for index, requests in asked.items() for request in requests])
        # A detector's NaNs or zeros would pass for a photo with nobody in it.
        if not all(-np.inf < answer.min() < answer.max() < np.inf for answer in answers if answer.size):
            raise FloatingPointError("A network's output is constant, or not finite.")
        outputs = iter(answers)
        replies = {index: [next(outputs) for _ in requests] for index, requests in asked.items()}
    return [results[index] for index in range(len(tasks))]


def affine(
    centre: Sequence[float] | Floats, extent: tuple[float, float], size: tuple[int, int], roll: float = 0.0
) -> Floats:
    """The map of a crop of `size` onto a rectangle of the photo, turned clockwise by `roll` radians."""
    cos, sin = math.cos(roll), math.sin(roll)
    across, down = extent[0] / size[0], extent[1] / size[1]
    left = centre[0] - (cos * extent[0] - sin * extent[1]) / 2
    top = centre[1] - (sin * extent[0] + cos * extent[1]) / 2
    return np.array([[cos * across, -sin * down, left], [sin * across, cos * down, top]], dtype=np.float32)


def mirror(affines: Floats, size: tuple[int, int]) -> Floats:
    """The same crops, with left and right exchanged."""
    return affines @ np.array([[-1, 0, size[0]], [0, 1, 0], [0, 0, 1]], dtype=np.float32)


def to_photo(crop_affine: Floats, points: Floats) -> Floats:
    return points @ crop_affine[:, :2].T + crop_affine[:, 2]


class Pyramid:
    """A photo at halving sizes, so that a bilinear crop of it never skips pixels."""

    def __init__(self, pixels: Pixels) -> None:
        self._levels = [pixels]
        self.depth = min(min(pixels.shape[:2]).bit_length(), 7)

    def level(self, index: int) -> Pixels:
        while len(self._levels) <= index:
            last = self._levels[-1]
            rows, columns = last.shape[0] // 2, last.shape[1] // 2
            half = cv2.resize(last[: rows * 2, : columns * 2], (columns, rows), interpolation=cv2.INTER_AREA)
            self._levels.append(np.asarray(half, dtype=np.uint8))
        return self._levels[index]

    def locate(self, affines: Floats) -> tuple[list[int], Floats]:
        """Each crop's level, and the map from its pixel indices to those of that level."""
        levels, maps = [], []
        # Most requests have one or two crops, which plain floats serve several times faster than arrays.
        for (a, b, x), (c, d, y) in affines.tolist():
            shrink = math.sqrt(abs(a * d - b * c))
            levels.append(level := min(int(math.log2(max(shrink * 1.05, 1))), self.depth - 1))
            row = a, b, x + (a + b - 2**level) / 2, c, d, y + (c + d - 2**level) / 2
            maps.append([value / 2**level for value in row])
        return levels, np.array(maps, dtype=np.float32).reshape(-1, 2, 3)

    def draw(self, request: CropRequest) -> Pixels:
        crops = np.empty((len(request.affines), request.size[1], request.size[0], 3), dtype=np.uint8)
        for crop, level, mapping in zip(crops, *self.locate(request.affines), strict=True):
            cv2.warpAffine(
                self.level(level), mapping, request.size, crop, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            )
        return crops
