"""What a network is shown: warped views of a photo. Engines draw the views and run the networks."""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from personrec.vision.instances import Floats
from personrec.vision.specs import Role

T = TypeVar("T")
Pixels = NDArray[np.uint8]


@dataclass(frozen=True, slots=True)
class Look:
    """Some views of one photo, all of one size, for one network. Beyond the photo, a view is black."""

    role: Role
    size: tuple[int, int]
    """Columns and rows."""
    frames: Floats
    """Shape (n, 2, 3): affine maps from a view to the photo, in pixels counted from the top left corner."""


Task = Generator[Sequence[Look], Sequence[Floats], T]
"""Work on one photo. It yields looks and is sent the outputs, so one photo's logic knows of no batch."""

Runner = Callable[[Sequence[tuple[int, Look]]], list[Floats]]
"""The network's output for each look, given with the index of its photo."""


def run_together(tasks: Sequence[Task[T]], runner: Runner) -> list[T]:
    """Advance one task per photo in step, so that the engine sees all their looks at once."""
    results: dict[int, T] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(tasks)))
    while replies:
        asked = {}
        for index, reply in replies.items():
            try:
                asked[index] = tasks[index].send(reply)
            except StopIteration as end:
                results[index] = end.value
        answers = runner([(index, look) for index, looks in asked.items() for look in looks])
        # A detector's NaNs or zeros would pass for a photo with nobody in it.
        if not all(-np.inf < answer.min() < answer.max() < np.inf for answer in answers if answer.size):
            raise FloatingPointError("A network's output is constant, or not finite.")
        outputs = iter(answers)
        replies = {index: [next(outputs) for _ in looks] for index, looks in asked.items()}
    return [results[index] for index in range(len(tasks))]


def frame(
    centre: Sequence[float] | Floats, extent: tuple[float, float], size: tuple[int, int], roll: float = 0.0
) -> Floats:
    """The map of a view of `size` onto a rectangle of the photo, turned clockwise by `roll` radians."""
    cos, sin = math.cos(roll), math.sin(roll)
    across, down = extent[0] / size[0], extent[1] / size[1]
    left = centre[0] - (cos * extent[0] - sin * extent[1]) / 2
    top = centre[1] - (sin * extent[0] + cos * extent[1]) / 2
    return np.array([[cos * across, -sin * down, left], [sin * across, cos * down, top]], dtype=np.float32)


def mirror(frames: Floats, size: tuple[int, int]) -> Floats:
    """The same views, with left and right exchanged."""
    return frames @ np.array([[-1, 0, size[0]], [0, 1, 0], [0, 0, 1]], dtype=np.float32)


def to_photo(view_frame: Floats, points: Floats) -> Floats:
    return points @ view_frame[:, :2].T + view_frame[:, 2]


class Pyramid:
    """A photo at halving sizes, so that a bilinear view of it never skips pixels."""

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

    def locate(self, frames: Floats) -> tuple[list[int], Floats]:
        """Each view's level, and the map from its pixel indices to those of that level."""
        levels, maps = [], []
        # Most looks have one or two views, which plain floats serve several times faster than arrays.
        for (a, b, x), (c, d, y) in frames.tolist():
            shrink = math.sqrt(abs(a * d - b * c))
            levels.append(level := min(int(math.log2(max(shrink * 1.05, 1))), self.depth - 1))
            row = a, b, x + (a + b - 2**level) / 2, c, d, y + (c + d - 2**level) / 2
            maps.append([value / 2**level for value in row])
        return levels, np.array(maps, dtype=np.float32).reshape(-1, 2, 3)

    def draw(self, look: Look) -> Pixels:
        views = np.empty((len(look.frames), look.size[1], look.size[0], 3), dtype=np.uint8)
        for view, level, mapping in zip(views, *self.locate(look.frames), strict=True):
            cv2.warpAffine(
                self.level(level), mapping, look.size, view, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            )
        return views
