"""The networks at fixed batch shapes. On CUDA each shape is recorded once, and replayed in one launch."""

import logging
import math
from collections.abc import Callable, Mapping
from functools import partial
from threading import Lock

import torch
from torch import Tensor

from personrec.models.networks.catalogue import build
from personrec.models.networks.weights import Weights
from personrec.models.specs import NetworkRole

_MAX_BATCH_PX = 32 * 512 * 384
_MAX_GRAPHS = 256
_log = logging.getLogger(__name__)


def max_crops(size: tuple[int, int]) -> int:
    """The largest batch of crops of that size."""
    return 1 << int(math.log2(_MAX_BATCH_PX / (size[0] * size[1])))


class CudaGraphCache:
    """Thread-safe. All graphs share their input and their working memory, so they take turns.

    None is ever dropped: destroying a graph frees a cuBLAS workspace that the others still use. Shapes past
    the bound, and those that cannot be recorded, run eagerly.
    """

    def __init__(
        self, weights: Mapping[NetworkRole, Weights], device: torch.device, dtype: torch.dtype
    ) -> None:
        self._networks = {
            role: build(role, tensors).to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
            for role, tensors in weights.items()
        }
        self._input = torch.zeros(3 * _MAX_BATCH_PX, device=device, dtype=dtype)
        self._graphs = _Graphs() if device.type == "cuda" else None
        self._recorded: dict[tuple[NetworkRole, tuple[int, ...]], Callable[[], Tensor]] = {}
        self._lock = Lock()

    def run(self, role: NetworkRole, crops: Tensor) -> Tensor:
        """The network's output for up to `max_crops` crops, in single precision.

        The batch is filled up to a power of two with earlier pixels, whose outputs are dropped.
        """
        shape = (1 << (len(crops) - 1).bit_length(), *crops.shape[1:])
        with self._lock:
            pixels = self._input[: math.prod(shape)].view(shape)
            pixels[: len(crops)] = crops
            return self._work(role, pixels)()[: len(crops)].to(torch.float32, copy=True)

    def _work(self, role: NetworkRole, pixels: Tensor) -> Callable[[], Tensor]:
        key, eager = (role, tuple(pixels.shape)), partial(self._networks[role], pixels)
        if self._graphs and key not in self._recorded and len(self._recorded) < _MAX_GRAPHS:
            try:
                self._recorded[key] = self._graphs.record(eager)
            except RuntimeError as error:
                _log.warning("A CUDA graph could not be recorded", extra={"cause": str(error)})
                self._recorded[key] = eager
        return self._recorded.get(key, eager)


class _Graphs:
    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        self._graphs: list[torch.cuda.CUDAGraph] = []  # Failed ones too.

    def record(self, work: Callable[[], Tensor]) -> Callable[[], Tensor]:
        """A replay's output holds only until the next replay of any graph."""
        # cuDNN and cuBLAS set themselves up in a first run, which they cannot do while it is recorded.
        self._stream.wait_stream(torch.cuda.current_stream())
        self._graphs.append(graph := torch.cuda.CUDAGraph())
        # This also gives the thread its own stream back, which a failed recording does not.
        with torch.cuda.stream(self._stream):
            work()
            # Other threads go on drawing crops meanwhile.
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                output = work()

        def replay() -> Tensor:
            graph.replay()
            return output

        return replay
