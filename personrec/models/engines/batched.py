"""The networks in torch: the crops of many photos are drawn on the device and run as one batch."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from personrec.arrays import Floats
from personrec.models.crops import CropRequest, Pyramid, Runner
from personrec.models.engines.cuda_graphs import CudaGraphCache, max_crops
from personrec.models.engines.device_crops import DeviceCrops
from personrec.models.networks.weights import Weights
from personrec.models.specs import NetworkRole


class BatchedEngine:
    """Made for CUDA in half precision. In single precision it is the reference for every other engine."""

    batch_size = 32
    concurrency = 2

    def __init__(self, weights: Mapping[NetworkRole, Weights], device: str, half: bool) -> None:
        self._device = torch.device(device)
        self._graph_cache = CudaGraphCache(weights, self._device, torch.float16 if half else torch.float32)

    def bind(self, photos: Sequence[Pyramid]) -> Runner:
        return partial(self._run, DeviceCrops(photos, self._device))

    @torch.inference_mode()
    def _run(self, crops: DeviceCrops, requests: Sequence[tuple[int, CropRequest]]) -> list[Floats]:
        alike = defaultdict(list)
        for position, (_, request) in enumerate(requests):
            alike[request.role, request.size].append(position)
        # Everything is queued before anything is read back, so the host waits once.
        queued = [self._queue(crops, [requests[p] for p in positions]) for positions in alike.values()]
        outputs: dict[int, Floats] = {}
        for positions, stacked in zip(alike.values(), queued, strict=True):
            ends = np.cumsum([len(requests[position][1].affines) for position in positions])
            outputs.update(zip(positions, np.split(stacked.cpu().numpy(), ends[:-1]), strict=True))
        return [outputs[position] for position in range(len(requests))]

    def _queue(self, crops: DeviceCrops, requests: Sequence[tuple[int, CropRequest]]) -> Tensor:
        role, size = requests[0][1].role, requests[0][1].size
        batches = crops.draw(requests, size, max_crops(size))
        return torch.cat([self._graph_cache.run(role, batch) for batch in batches])
