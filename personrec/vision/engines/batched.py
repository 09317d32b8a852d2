"""The networks in torch: the views of many photos are drawn on the device and run as one batch."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from personrec.vision.engines.device_views import DeviceViews
from personrec.vision.engines.recordings import Recordings, most_views
from personrec.vision.instances import Floats
from personrec.vision.networks.weights import Weights
from personrec.vision.specs import Role
from personrec.vision.views import Look, Pyramid, Runner


class BatchedEngine:
    """Made for CUDA in half precision. In single precision it is the reference for every other engine."""

    batch_size = 32
    concurrency = 2

    def __init__(self, weights: Mapping[Role, Weights], device: str, half: bool) -> None:
        self._device = torch.device(device)
        self._recordings = Recordings(weights, self._device, torch.float16 if half else torch.float32)

    def bind(self, photos: Sequence[Pyramid]) -> Runner:
        return partial(self._run, DeviceViews(photos, self._device))

    @torch.inference_mode()
    def _run(self, views: DeviceViews, looks: Sequence[tuple[int, Look]]) -> list[Floats]:
        alike = defaultdict(list)
        for position, (_, look) in enumerate(looks):
            alike[look.role, look.size].append(position)
        # Everything is queued before anything is read back, so the host waits once.
        queued = [self._queue(views, [looks[p] for p in positions]) for positions in alike.values()]
        outputs: dict[int, Floats] = {}
        for positions, stacked in zip(alike.values(), queued, strict=True):
            ends = np.cumsum([len(looks[position][1].frames) for position in positions])
            outputs.update(zip(positions, np.split(stacked.cpu().numpy(), ends[:-1]), strict=True))
        return [outputs[position] for position in range(len(looks))]

    def _queue(self, views: DeviceViews, looks: Sequence[tuple[int, Look]]) -> Tensor:
        role, size = looks[0][1].role, looks[0][1].size
        batches = views.draw(looks, size, most_views(size))
        return torch.cat([self._recordings.run(role, batch) for batch in batches])
