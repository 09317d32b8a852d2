"""Drawing crops of several photos on a torch device."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import grid_sample

from personrec.models.crops import CropRequest, Pyramid


class DeviceCrops:
    """A level of a photo is sent to the device when a crop first needs it."""

    def __init__(self, photos: Sequence[Pyramid], device: torch.device) -> None:
        self._photos = photos
        self._device = device
        self._levels: dict[tuple[int, int], Tensor] = {}

    def draw(
        self, requests: Sequence[tuple[int, CropRequest]], size: tuple[int, int], most: int
    ) -> Iterator[Tensor]:
        """The same crops as `Pyramid.draw` gives, `most` at a time, as floats."""
        sources, maps = [], []
        for photo, request in requests:
            levels, level_maps = self._photos[photo].locate(request.affines)
            sources += [(photo, level) for level in levels]
            maps.append(level_maps)
        # `grid_sample` counts from -1 at one edge of the image to 1 at the other.
        sides = np.array([self._photos[photo].level(level).shape[1::-1] for photo, level in sources])
        scaled = (2 * np.concatenate(maps) + (0, 0, 1)) / sides[..., None] - (0, 0, 1)
        terms = self._send(scaled.astype(np.float32).transpose(2, 0, 1)[:, :, None, None])
        across, down = (torch.arange(side, device=self._device) for side in size)
        for start in range(0, len(sources), most):
            per_column, per_row, origin = terms[:, start : start + most]
            grids = per_column * across[:, None] + (per_row * down[:, None, None] + origin)
            runs = [(source, len(list(run))) for source, run in groupby(sources[start : start + most])]
            # Crops of one level are sampled together, one below the other.
            parts = grids.flatten(0, 1)[None].split([count * size[1] for _, count in runs], dim=1)
            drawn = [
                grid_sample(self._level(*source).float(), part, align_corners=False)
                for (source, _), part in zip(runs, parts, strict=True)
            ]
            yield torch.cat(drawn, dim=2).round_().reshape(3, -1, size[1], size[0]).permute(1, 2, 3, 0)

    def _level(self, photo: int, level: int) -> Tensor:
        if (photo, level) not in self._levels:
            self._levels[photo, level] = self._send(self._photos[photo].level(level)).permute(2, 0, 1)[None]
        return self._levels[photo, level]

    def _send(self, array: NDArray[Any]) -> Tensor:
        """Through pinned memory, so that the host does not wait for the work queued before."""
        dtype = torch.uint8 if array.dtype == np.uint8 else torch.float32
        staged = torch.empty(array.shape, dtype=dtype, pin_memory=self._device.type == "cuda")
        staged.numpy()[...] = array
        return staged.to(self._device, non_blocking=True)
