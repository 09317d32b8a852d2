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

from personrec.errors import SetupError
from personrec.vision.faces import SMALL_VIEW
from personrec.vision.instances import Floats
from personrec.vision.specs import Role, Spec
from personrec.vision.views import Look, Pyramid, Runner

_MAX_VIEWS_PER_CALL = 16
_log = logging.getLogger(__name__)
_Idle = LifoQueue[openvino.InferRequest]


class CpuEngine:
    """One photo to a core: threads that share a small network mostly wait for each other."""

    batch_size = 1

    def __init__(self, weights: Mapping[Spec, Path], cache_dir: Path, threads: int) -> None:
        self.concurrency = threads
        # Its first call takes a lock against the GIL's order, so two threads that make it together hang.
        openvino.Type.f32.to_dtype()
        core = openvino.Core()
        settings = {
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
            "ENABLE_HYPER_THREADING": True,
            "INFERENCE_PRECISION_HINT": "f32",
        }

        def requests(model: openvino.Model, **more: int) -> _Idle:
            compiled = core.compile_model(model, "CPU", settings | more)
            idle: _Idle = LifoQueue()
            for _ in range(threads):
                idle.put(compiled.create_infer_request())
            return idle

        self._any_size: dict[Role, _Idle] = {}
        self._fixed_size: dict[tuple[Role, tuple[int, int]], _Idle] = {}
        for spec, folder in _converted(weights, cache_dir / "openvino").items():
            model = core.read_model(folder / "network.xml")
            if spec.role != "faces":
                self._any_size[spec.role] = requests(model)
            else:
                # Its views have hundreds of shapes, and by default the kernels of all would be kept.
                self._any_size[spec.role] = requests(model, CPU_RUNTIME_CACHE_CAPACITY=1200)
                # A change of shape costs more than a whole small view, so those get a copy of their own.
                model.reshape([1, SMALL_VIEW[1], SMALL_VIEW[0], 3])
                self._fixed_size[spec.role, SMALL_VIEW] = requests(model)

    def bind(self, photos: Sequence[Pyramid]) -> Runner:
        return lambda looks: [self._run(photos[index], look) for index, look in looks]

    def _run(self, photo: Pyramid, look: Look) -> Floats:
        views = photo.draw(look)
        step = _MAX_VIEWS_PER_CALL if look.role == "appearance cues" else 1
        idle = self._fixed_size.get((look.role, look.size), self._any_size[look.role])
        request = idle.get()
        try:
            starts = range(0, len(views), step)
            return np.concatenate([request.infer(views[i : i + step], share_inputs=True)[0] for i in starts])
        finally:
            idle.put(request)


def _converted(weights: Mapping[Spec, Path], root: Path) -> dict[Spec, Path]:
    """Each network's folder in OpenVINO's form, under a name that changes with anything that shapes it."""
    here = Path(__file__).parent
    recipe = hashlib.sha256(openvino.__version__.encode())
    for source in [
        here / "conversion.py",
        here / "int8.py",
        *sorted((here.parent / "networks").glob("*.py")),
    ]:
        recipe.update(source.read_bytes())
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
