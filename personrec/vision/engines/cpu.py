"""The networks on OpenVINO. With converted networks in the cache, this never imports torch."""

import hashlib
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from queue import LifoQueue

import numpy as np
import openvino
from filelock import FileLock

from personrec.vision.instances import Floats
from personrec.vision.specs import Role, Spec
from personrec.vision.views import Look, Pyramid, Runner

_MAX_VIEWS_PER_CALL = 16


class CpuEngine:
    """One photo to a core: threads that share a small network mostly wait for each other."""

    batch_size = 1

    def __init__(self, weights: Mapping[Spec, Path], cache_dir: Path, threads: int) -> None:
        self.concurrency = threads
        core = openvino.Core()
        settings = {
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
            "ENABLE_HYPER_THREADING": True,
            "INFERENCE_PRECISION_HINT": "f32",
        }
        self._idle: dict[Role, LifoQueue[openvino.InferRequest]] = {}
        for spec, path in weights.items():
            compiled = core.compile_model(_converted(spec, path, cache_dir), "CPU", settings)
            self._idle[spec.role] = LifoQueue()
            for _ in range(threads):
                self._idle[spec.role].put(compiled.create_infer_request())

    def bind(self, photos: Sequence[Pyramid]) -> Runner:
        return lambda looks: [self._run(photos[index], look) for index, look in looks]

    def _run(self, photo: Pyramid, look: Look) -> Floats:
        views = photo.draw(look)
        step = _MAX_VIEWS_PER_CALL if look.role == "appearance cues" else 1
        request = self._idle[look.role].get()
        try:
            starts = range(0, len(views), step)
            return np.concatenate([request.infer(views[i : i + step], share_inputs=True)[0] for i in starts])
        finally:
            self._idle[look.role].put(request)


def _converted(spec: Spec, weights: Path, cache_dir: Path) -> Path:
    """The network in OpenVINO's form, under a name that changes with anything that shapes it."""
    here = Path(__file__).parent
    recipe = hashlib.sha256(f"{spec.sha256} {openvino.__version__}".encode())
    for source in [here / "conversion.py", *sorted((here.parent / "networks").glob("*.py"))]:
        recipe.update(source.read_bytes())
    folder = cache_dir / "openvino" / f"{Path(spec.repo).name}-{recipe.hexdigest()[:16]}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / "conversion.lock"):
            if not folder.exists():
                # In a process of its own, which takes torch's memory with it when it ends.
                command = [sys.executable, "-m", f"{__package__}.conversion", spec.role, weights, folder]
                done = subprocess.run(command, capture_output=True, text=True)
                if done.returncode:
                    raise RuntimeError(f"Converting {spec.repo} into {folder} failed:\n{done.stderr[-2000:]}")
    return folder / "network.xml"
