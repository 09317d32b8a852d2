"""Checks CUDA against the CPU, then times JPEG bytes to instances beside the Immich-shaped networks.

    python -m benchmarks.gpu pack FOLDER    on a machine with the models: two pieces of at most 60 MB
    python -m benchmarks.gpu run FOLDER     on the GPU machine, which needs no network

`run` needs torch, safetensors, OpenCV, Pillow, SciPy and joblib. It fails if the results disagree.
"""

import argparse
import multiprocessing
import os
import re
import time
from collections import defaultdict
from itertools import cycle, islice
from multiprocessing.synchronize import Barrier
from pathlib import Path

import numpy as np
import torch
from joblib import cpu_count
from safetensors.torch import load_file, save_file

from benchmarks.agreement import agreement
from benchmarks.immich_networks import Scrfd, iresnet50
from benchmarks.timing import read_set, seconds
from personrec.models.bundle import Bundle
from personrec.models.engines.batched import BatchedEngine
from personrec.models.networks.weights import Weights, read_weights
from personrec.models.specs import SPECS, fetch_weights
from personrec.vision.extractor import Extractor

_PIECE_BYTES = 60_000_000
_UNUSED_LAYERS = re.compile(r"(encoder\.layer|decoder\.layers)\.([4-9]|1\d)\.")


def pack(folder: Path, photos: Path, models: Path | None) -> None:
    from platformdirs import user_cache_path  # The GPU machine may lack it.

    tensors = {
        f"{spec.role}/{name}": tensor.half() if tensor.dim() > 1 else tensor
        for spec in SPECS
        for name, tensor in read_weights(fetch_weights(spec, models, user_cache_path("personrec"))).items()
        if not _UNUSED_LAYERS.search(name)
    }
    for index, data in enumerate(read_set(photos, BatchedEngine.batch_size)):
        tensors[f"photos/{index}"] = torch.frombuffer(bytearray(data), dtype=torch.uint8)
    pieces: list[Weights] = [{}]
    for name, tensor in tensors.items():
        if sum(held.nbytes for held in pieces[-1].values()) + tensor.nbytes > _PIECE_BYTES:
            pieces.append({})
        pieces[-1][name] = tensor
    folder.mkdir(parents=True, exist_ok=True)
    for index, piece in enumerate(pieces):
        save_file(piece, folder / f"piece-{index}.safetensors")
    print(f"Wrote {len(pieces)} pieces to {folder}.")


def unpack(folder: Path) -> tuple[dict[str, Weights], list[bytes]]:
    weights: dict[str, Weights] = defaultdict(dict)
    for path in sorted(folder.glob("piece-*.safetensors")):
        for key, tensor in load_file(path).items():
            role, name = key.split("/")
            weights[role][name] = tensor if role == "photos" else tensor.float()
    photos = [tensor.numpy().tobytes() for tensor in weights.pop("photos", {}).values()]
    if len(weights) < len(SPECS) or not photos:
        raise SystemExit(f"{folder} lacks some of the pieces that `pack` writes.")
    return weights, photos


def run(options: argparse.Namespace) -> None:
    weights, photos = unpack(options.folder)
    photos = list(islice(cycle(photos), options.batch))
    extractor = _extractor(weights, options.device)
    decoded = [extractor.decode(data) for data in photos]
    report = agreement(extractor.engine, BatchedEngine(weights, "cpu", half=False), decoded[:24])
    print(
        torch.cuda.get_device_name() if options.device == "cuda" else "CPU rehearsal",
        report,
        sep="\n",
        flush=True,
    )
    if (
        min(values.min(initial=1) for values in report.cosines.values()) < 0.99
        or np.mean(report.overlaps > 0.7) < 0.9
    ):
        raise SystemExit("The device's results differ from the CPU's.")

    faces = sum(int((found.quality_of("face_score") > 0).sum()) for found in extractor.extract(decoded))
    if options.device == "cuda":
        print(f"One process's tensors reserved {torch.cuda.max_memory_reserved() / 1e9:.1f} GB.")
    immich = _immich_rate(len(photos), faces, options)
    print("| pipeline | photos a second | ratio |\n| --- | --- | --- |")
    print(f"| Immich-shaped networks alone, {faces / len(photos):.1f} faces a photo | {immich:.1f} | 1 |")
    for processes in options.processes:
        rate = _our_rate(processes, options)
        print(
            f"| all cues from JPEG bytes, {processes} processes | {rate:.1f} | {rate / immich:.2f} |",
            flush=True,
        )


def _extractor(weights: dict[str, Weights], device: str) -> Extractor:
    return Extractor(
        Bundle("all"), cache_dir=Path(), engine=BatchedEngine(weights, device, half=device == "cuda")
    )


def _our_rate(processes: int, options: argparse.Namespace) -> float:
    """Decoding and box arithmetic run on the host, so several processes share the device."""
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(processes + 1, timeout=240)
    workers = [context.Process(target=_work, args=(options, barrier), daemon=True) for _ in range(processes)]
    for worker in workers:
        worker.start()
    barrier.wait()
    start = time.perf_counter()
    barrier.wait()
    elapsed = time.perf_counter() - start
    for worker in workers:
        worker.join()
    return processes * options.rounds * options.batch / elapsed


def _work(options: argparse.Namespace, barrier: Barrier) -> None:
    torch.set_num_threads(1)
    weights, photos = unpack(options.folder)
    extractor = _extractor(weights, options.device)
    for rounds in (extractor.concurrency, options.rounds):
        batches = [list(islice(cycle(photos), options.batch))] * rounds
        seconds(
            lambda batch: extractor.extract([extractor.decode(data) for data in batch]),
            batches,
            extractor.concurrency,
        )
        barrier.wait()


@torch.inference_mode()
def _immich_rate(photos: int, faces: int, options: argparse.Namespace) -> float:
    """Batched, in half precision, with the pixels already on the device."""
    kind = {"device": options.device, "dtype": torch.float16 if options.device == "cuda" else torch.float32}
    jobs = [
        (
            network.eval().to(**kind, memory_format=torch.channels_last),
            torch.rand(shape, **kind).permute(0, 3, 1, 2),
        )
        for network, shape in ((Scrfd(), (photos, 640, 640, 3)), (iresnet50(), (faces, 112, 112, 3)))
    ]
    for rounds in (1, options.rounds):
        start = time.perf_counter()
        for network, pixels in jobs * rounds:
            network(pixels)
        torch.get_device_module(options.device).synchronize()
    return photos * options.rounds / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["pack", "run"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=Path, default=Path("../shared/photos/everyday"), help="to pack")
    parser.add_argument("--models", type=Path, default=os.environ.get("PERSONREC_MODELS"))
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses the script")
    parser.add_argument(
        "--processes", type=int, nargs="+", default=[count for count in (1, 4, 8, 16) if count <= cpu_count()]
    )
    parser.add_argument("--batch", type=int, default=BatchedEngine.batch_size, help="photos in a call")
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()
    if options.step == "pack":
        pack(options.folder, options.photos, options.models)
    else:
        run(options)


if __name__ == "__main__":
    main()
