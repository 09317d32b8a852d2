"""The networks on OpenVINO. With converted networks in the cache, this never imports torch."""

import hashlib
import logging
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from queue import LifoQueue

import numpy as np
import openvino
from filelock import FileLock

from personrec.arrays import Floats
from personrec.errors import SetupError
from personrec.models.crops import COARSE_CROP, SMALL_CROP, CropRequest, Pyramid, Runner
from personrec.models.specs import NetworkRole, Spec, code_digest

_MAX_CROPS_PER_CALL = 16
_FACE_BATCH = 8
_FIXED_CROPS = (SMALL_CROP, COARSE_CROP, COARSE_CROP[::-1])
_SETTINGS = {
    "NUM_STREAMS": 1,
    "INFERENCE_NUM_THREADS": 1,
    "ENABLE_CPU_PINNING": False,
    "INFERENCE_PRECISION_HINT": "f32",
}
# The face search has many shapes, and by default the kernels of all would be kept.
_FACE_SETTINGS = _SETTINGS | {"CPU_RUNTIME_CACHE_CAPACITY": 800}
_log = logging.getLogger(__name__)


class CpuEngine:
    """One photo to a core: threads that share a small network mostly wait for each other."""

    def __init__(self, weights: Mapping[Spec, Path], cache_dir: Path, threads: int) -> None:
        self.concurrency = threads
        # Its first call takes a lock against the GIL's order, so two threads that make it together hang.
        openvino.Type.f32.to_dtype()
        core, folders = openvino.Core(), _converted(weights, cache_dir / "openvino")
        files = {spec.role: folder / "network.xml" for spec, folder in folders.items()}
        # Faces alone take so little time that a call to an actor for each photo would add a third.
        self.batch_size = 1 if "people" in files else _FACE_BATCH
        # The person detector is the largest network by far, and is called once a photo, so lanes share it.
        streams = {"NUM_STREAMS": threads, "INFERENCE_NUM_THREADS": threads, "ENABLE_HYPER_THREADING": True}
        shared: dict[NetworkRole, openvino.CompiledModel] = {
            role: core.compile_model(file, "CPU", _SETTINGS | streams)
            for role, file in files.items()
            if role == "people"
        }
        self._idle: LifoQueue[_Lane] = LifoQueue()
        for _ in range(threads):
            self._idle.put(lane := _Lane(core, files, shared))
        # The other lanes load side by side, once there is work for them.
        for role in files:
            lane.request(role, SMALL_CROP)

    def bind(self, photos: Sequence[Pyramid]) -> Runner:
        return lambda requests: [self._run(photos[index], request) for index, request in requests]

    def _run(self, photo: Pyramid, request: CropRequest) -> Floats:
        crops = photo.draw(request)
        step = _MAX_CROPS_PER_CALL if request.role == "appearance cues" else 1
        lane = self._idle.get()
        try:
            network, starts = lane.request(request.role, request.size), range(0, len(crops), step)
            return np.concatenate([network.infer(crops[i : i + step], share_inputs=True)[0] for i in starts])
        finally:
            self._idle.put(lane)


class _Lane:
    """One core's copies of the networks. A copy of one stream runs on the thread that calls it, where shared
    streams would lose a tenth of the face path's time in handing over."""

    def __init__(
        self,
        core: openvino.Core,
        files: Mapping[NetworkRole, Path],
        shared: Mapping[NetworkRole, openvino.CompiledModel],
    ) -> None:
        self._core, self._files = core, files
        self._requests: dict[tuple[NetworkRole, tuple[int, int] | None], openvino.InferRequest] = {
            (role, None): network.create_infer_request() for role, network in shared.items()
        }

    def request(self, role: NetworkRole, size: tuple[int, int]) -> openvino.InferRequest:
        # A change of shape costs more than a whole small crop, so those get copies of their own.
        key = role, size if role == "faces" and size in _FIXED_CROPS else None
        if key not in self._requests:
            model = self._core.read_model(self._files[role])
            if key[1]:
                model.reshape([1, size[1], size[0], 3])
            settings = _FACE_SETTINGS if role == "faces" else _SETTINGS
            self._requests[key] = self._core.compile_model(model, "CPU", settings).create_infer_request()
        return self._requests[key]


def _converted(weights: Mapping[Spec, Path], root: Path) -> dict[Spec, Path]:
    """Each network's folder in OpenVINO's form, under a name that changes with anything that shapes it."""
    code = code_digest("models/engines/conversion.py", "models/engines/int8.py", "models/networks/*.py")
    recipe = hashlib.sha256(f"{openvino.__version__} {code}".encode())
    folders = {
        spec: root / f"{Path(spec.repo).name}-{spec.sha256[:8]}-{recipe.hexdigest()[:12]}" for spec in weights
    }
    if all(folder.exists() for folder in folders.values()):
        return folders
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / "conversion.lock"):
            jobs = [
                (spec.role, weights[spec], folder) for spec, folder in folders.items() if not folder.exists()
            ]
            if jobs:
                _log.info(
                    "Preparing the networks for this processor; this happens once and takes about a minute."
                )
                # In a process of its own, which takes torch's memory with it when it ends.
                command = [sys.executable, "-m", f"{__package__}.conversion", *map(str, chain(*jobs))]
                # Torch's threads gain little here, and on a busy machine they wait for each other.
                environment = os.environ | {"OMP_NUM_THREADS": "1"}
                subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    except OSError as error:
        raise SetupError(
            f"Cannot write to the cache folder {root} ({error.strerror}): choose another."
        ) from error
    except subprocess.CalledProcessError as error:
        raise RuntimeError(f"Converting the networks into {root} failed:\n{error.stderr[-2000:]}") from error
    return folders
