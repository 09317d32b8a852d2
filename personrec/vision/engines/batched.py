"""The networks in torch: the views of many photos are drawn on the device and run as one batch."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from personrec.vision.instances import Floats
from personrec.vision.networks.catalogue import build
from personrec.vision.networks.weights import Weights
from personrec.vision.specs import Role
from personrec.vision.views import Look, Pyramid, Runner

_MAX_BATCH_PX = 64 * 512 * 384


class BatchedEngine:
    """Made for CUDA in half precision. In single precision it is the reference for every other engine."""

    batch_size = 32
    concurrency = 2

    def __init__(self, weights: Mapping[Role, Weights], device: str, half: bool) -> None:
        self._device = torch.device(device)
        self._dtype = torch.float16 if half else torch.float32
        self._networks = {
            role: build(role, tensors).to(device, self._dtype) for role, tensors in weights.items()
        }

    def bind(self, photos: Sequence[Pyramid]) -> Runner:
        return partial(self._run, Atlas(photos, self._device))

    @torch.inference_mode()
    def _run(self, atlas: "Atlas", looks: Sequence[tuple[int, Look]]) -> list[Floats]:
        alike = defaultdict(list)
        for position, (_, look) in enumerate(looks):
            alike[look.role, look.size].append(position)
        # Everything is queued before anything is read back, so the host waits once.
        queued = [
            torch.cat(
                [
                    self._networks[role](views.to(self._dtype))
                    for views in atlas.draw([looks[p] for p in positions], size)
                ]
            )
            for (role, size), positions in alike.items()
        ]
        outputs: dict[int, Floats] = {}
        for positions, stacked in zip(alike.values(), queued, strict=True):
            ends = np.cumsum([len(looks[position][1].frames) for position in positions])
            outputs.update(zip(positions, np.split(stacked.float().cpu().numpy(), ends[:-1]), strict=True))
        return [outputs[position] for position in range(len(looks))]


class Atlas:
    """Every level of some photos in one buffer on the device, so that one gather draws views of them all."""

    def __init__(self, photos: Sequence[Pyramid], device: torch.device) -> None:
        self._photos = photos
        self._device = device
        levels = [[photo.level(index) for index in range(photo.depth)] for photo in photos]
        count = sum(level.size for pyramid in levels for level in pyramid) // 3
        staged = torch.empty((count, 3), dtype=torch.uint8, pin_memory=device.type == "cuda")
        self._places: dict[tuple[int, int], tuple[int, int, int]] = {}
        start = 0
        for photo, pyramid in enumerate(levels):
            for index, level in enumerate(pyramid):
                rows, columns = level.shape[:2]
                staged.numpy()[start : start + rows * columns] = level.reshape(-1, 3)
                self._places[photo, index] = start, columns, rows
                start += rows * columns
        self._pixels = staged.to(device, non_blocking=True)

    def draw(self, looks: Sequence[tuple[int, Look]], size: tuple[int, int]) -> Iterator[Tensor]:
        """The same views as `Pyramid.draw` gives, in batches of bounded size."""
        places, maps = [], []
        for photo, look in looks:
            levels, level_maps = self._photos[photo].locate(look.frames)
            places += [self._places[photo, level] for level in levels]
            maps.append(level_maps)
        step = max(1, _MAX_BATCH_PX // (size[0] * size[1]))
        batches = (
            torch.split(torch.from_numpy(table).to(self._device, non_blocking=True), step)
            for table in (np.array(places), np.concatenate(maps))
        )
        for batch_places, batch_maps in zip(*batches, strict=True):
            yield self._sample(batch_places, batch_maps, size)

    def _sample(self, places: Tensor, maps: Tensor, size: tuple[int, int]) -> Tensor:
        start, columns, rows = places[:, :, None, None].unbind(1)
        across, down = (torch.arange(side, device=self._device) for side in size)
        maps = maps[..., None, None]
        x, y = (maps[:, :, 0] * across + (maps[:, :, 1] * down[:, None] + maps[:, :, 2])).unbind(1)
        views = torch.zeros((*x.shape, 3), device=self._device)
        taps_across = list(_taps(x, columns))
        for row, row_weight in _taps(y, rows):
            for column, column_weight in taps_across:
                views.addcmul_(
                    self._pixels[start + row * columns + column], (row_weight * column_weight)[..., None]
                )
        return views.round_()


def _taps(places: Tensor, count: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """The two pixels around each place along one axis, with weights that are 0 beyond the photo."""
    before = places.floor()
    for index, weight in ((before.long(), before + 1 - places), (before.long() + 1, places - before)):
        held = torch.minimum(index.clamp(min=0), count - 1)
        yield held, weight * (held == index)
