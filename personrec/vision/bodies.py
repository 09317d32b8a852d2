"""Finding bodies, whether or not a face shows."""

import math
from typing import NamedTuple

import numpy as np

from personrec.arrays import Floats
from personrec.models.crops import CropRequest, Task, affine
from personrec.vision.geometry import suppress

_AREA_PX = 384 * 288
_MIN_SCORE = 0.25
_MIN_ANIMAL_SCORE = 0.5
_MAX_ASPECT = 2.4
_MAX_TILES = 8
_TILE_OVERLAP = 0.5
"""In short sides of the photo."""


class Bodies(NamedTuple):
    """Boxes are in pixels."""

    xyxy: Floats
    scores: Floats
    """The surest first. The doubtful ones need a face to count."""
    animals_xyxy: Floats


NO_BODIES = Bodies(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros((0, 4), np.float32))


def find_bodies(width: int, height: int) -> Task[Bodies]:
    centres, extent = _tiles(width, height)
    size = _view_size(*extent)
    (outputs,) = yield [
        CropRequest("people", size, np.stack([affine(centre, extent, size) for centre in centres]))
    ]
    tiles, queries = np.nonzero(outputs[..., :2].max(axis=2) >= _MIN_SCORE)
    chances, middles, sides = np.split(outputs[tiles, queries], [2, 4], axis=1)
    corners = np.stack([middles - sides / 2, middles + sides / 2], axis=1).clip(0, 1)
    corners = ((corners - 0.5) * extent + centres[tiles, None]).astype(np.float32)
    # Where tiles overlap, a body belongs to the nearest, which sees the most of it.
    own = np.linalg.norm(corners.mean(axis=1)[:, None] - centres, axis=2).argmin(axis=1) == tiles
    own &= (corners[:, 1] > corners[:, 0]).all(axis=1)
    boxes, (person, animal) = corners.reshape(-1, 4), (chances * own[:, None]).T
    xyxy, scores = boxes[person >= _MIN_SCORE], person[person >= _MIN_SCORE]
    kept = [group[0] for group in suppress(xyxy, scores, 0.7, 1.01, len(xyxy))]
    return Bodies(xyxy[kept], scores[kept], boxes[animal >= _MIN_ANIMAL_SCORE])


def _tiles(width: int, height: int) -> tuple[Floats, tuple[float, float]]:
    """The centres and size of the parts searched. Only a panorama has more than one."""
    short, long = sorted((width, height))
    count = math.ceil((long / short - _TILE_OVERLAP) / (_MAX_ASPECT - _TILE_OVERLAP))
    count = min(count, _MAX_TILES)
    length = (long + (count - 1) * _TILE_OVERLAP * short) / count
    centres = np.full((count, 2), short / 2, dtype=np.float32)
    centres[:, int(height > width)] = np.linspace(length / 2, long - length / 2, count)
    return centres, (short, length) if height > width else (length, short)


def _view_size(width: float, height: float) -> tuple[int, int]:
    aspect = min(max(width / height, 1 / _MAX_ASPECT), _MAX_ASPECT)
    return 32 * round(math.sqrt(_AREA_PX * aspect) / 32), 32 * round(math.sqrt(_AREA_PX / aspect) / 32)
