"""Photos to instances."""

import ctypes.util
from collections.abc import Sequence
from pathlib import Path
from threading import Semaphore
from typing import Literal

import cv2
from joblib import cpu_count

from personrec.errors import SetupError
from personrec.models.bundle import Bundle
from personrec.models.crops import Pyramid, run_together
from personrec.models.engines import Engine
from personrec.models.specs import DECODE_SIDE_PX, fetch_weights
from personrec.photos.decode import decode
from personrec.photos.photo import Photo
from personrec.vision import self_test
from personrec.vision.instances import Instances, UserBox
from personrec.vision.stages import describe, find_people

Device = Literal["auto", "cpu", "cuda"]


class Extractor:
    """Thread-safe. It is fastest with `concurrency` calls at once, each of `batch_size` photos."""

    def __init__(
        self,
        bundle: Bundle,
        *,
        models_dir: Path | None = None,
        cache_dir: Path,
        device: Device = "auto",
        threads: int | None = None,
        engine: Engine | None = None,
    ) -> None:
        """`threads` defaults to this process's cores. A given `engine` replaces the device's, untested."""
        # Photos are already worked on side by side; OpenCV's own pool would only contend with them.
        cv2.setNumThreads(0)
        self.bundle = bundle
        is_own, reference = engine is None, None
        if engine is None:
            engine, reference = _open_engines(bundle, models_dir, cache_dir, device, threads or cpu_count())
        self.engine = engine
        self.batch_size = self.engine.batch_size
        self.concurrency = self.engine.concurrency
        # Further calls would take the cores from these at every step, and hold their memory meanwhile.
        self._turns = Semaphore(self.concurrency)
        if is_own:
            self._test(Extractor(bundle, cache_dir=cache_dir, engine=reference) if reference else None)

    def _test(self, reference: "Extractor | None") -> None:
        """Run the built-in picture through every network."""
        photos = [self.decode(self_test.picture())]
        expected = reference.extract(photos)[0] if reference else None
        self_test.check(lambda: self.extract(photos)[0], self.bundle, expected)

    def decode(self, data: bytes) -> Photo:
        return decode(data, DECODE_SIDE_PX)

    def extract(
        self, photos: Sequence[Photo], user_boxes: Sequence[Sequence[UserBox]] | None = None
    ) -> list[Instances]:
        """Each photo's people, the largest first, and then anybody whom only a user box shows."""
        runner = self.engine.bind([Pyramid(photo.pixels) for photo in photos])
        jobs = [
            (photo.pixels.shape[1], photo.pixels.shape[0], photo_boxes, self.bundle)
            for photo, photo_boxes in zip(photos, user_boxes or [()] * len(photos), strict=True)
        ]
        with self._turns:
            found = run_together([find_people(*job) for job in jobs], runner)
            tasks = [describe(people, *job) for people, job in zip(found, jobs, strict=True)]
            return run_together(tasks, runner)


def _open_engines(
    bundle: Bundle, models_dir: Path | None, cache_dir: Path, device: Device, threads: int
) -> tuple[Engine, Engine | None]:
    """The device's engine and, for a GPU, the same networks on the CPU to check it against."""
    use_cuda = device != "cpu" and _has_cuda()
    if device == "cuda" and not use_cuda:
        raise SetupError("The device is cuda, but torch finds no GPU: check the driver, or choose cpu.")
    paths = {spec: fetch_weights(spec, models_dir, cache_dir) for spec in bundle.specs}
    # Each engine is imported only when chosen: a GPU machine may lack OpenVINO, and torch is slow to load.
    if use_cuda:
        from personrec.models.engines.batched import BatchedEngine
        from personrec.models.networks.weights import read_weights

        def batched(device: str) -> Engine:
            weights = {spec.role: read_weights(path) for spec, path in paths.items()}
            return BatchedEngine(weights, device, half=device == "cuda")

        return batched("cuda"), batched("cpu")
    from personrec.models.engines.cpu import CpuEngine

    return CpuEngine(paths, cache_dir, threads), None


def _has_cuda() -> bool:
    if not (ctypes.util.find_library("cuda") or ctypes.util.find_library("nvcuda")):
        return False
    import torch

    return torch.cuda.is_available()
