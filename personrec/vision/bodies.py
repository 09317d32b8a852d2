"""Finding bodies, whether or not a face shows."""

import math

import numpy as np

from personrec.vision.geometry import suppress
from personrec.vision.instances import Floats
from personrec.vision.views import Look, Task, frame

_AREA_PX = 384 * 288
_MIN_SCORE = 0.3
_MAX_ASPECT = 2.5


def find_bodies(width: int, height: int) -> Task[tuple[Floats, Floats]]:
    """Boxes in pixels and their scores, the surest first. The doubtful ones need a face to count."""
    tiles = _tiles(width, height)
    extent = tuple((tiles[0, 2:] - tiles[0, :2]).tolist())
    size = _view_size(*extent)
    frames = np.stack([frame((tile[:2] + tile[2:]) / 2, extent, size) for tile in tiles])
    (outputs,) = yield [Look("people", size, frames)]
    tile_rows, queries = np.nonzero(outputs[..., 0] >= _MIN_SCORE)
    found, origins = outputs[tile_rows, queries], tiles[tile_rows, :2]
    corners = np.stack([found[:, 1:3] - found[:, 3:] / 2, found[:, 1:3] + found[:, 3:] / 2], axis=1)
    xyxy = (corners.clip(0, 1) * extent + origins[:, None]).reshape(-1, 4).astype(np.float32)
    kept = [group[0] for group in suppress(xyxy, found[:, 0], 0.7, 1.01, len(xyxy))]
    return xyxy[kept], found[kept, 0]


def _tiles(width: int, height: int) -> Floats:
    return np.array([[0, 0, width, height]], dtype=np.float32)


def _view_size(width: float, height: float) -> tuple[int, int]:
    aspect = min(max(width / height, 1 / _MAX_ASPECT), _MAX_ASPECT)
    return 32 * round(math.sqrt(_AREA_PX * aspect) / 32), 32 * round(math.sqrt(_AREA_PX / aspect) / 32)
