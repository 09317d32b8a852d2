"""Timing a pipeline over some photos."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def read_set(folder: Path, count: int) -> list[bytes]:
    """That many JPEG files, evenly spread over the folder; a small folder's are repeated."""
    paths = sorted(folder.glob("*.jpg"))
    if not paths:
        raise SystemExit(f"{folder} holds no JPEG files: see --photos.")
    spread = [paths[index * len(paths) // count] for index in range(count)]
    return [path.read_bytes() for path in spread]


def seconds(work: Callable[..., object], items: Sequence[object], in_flight: int) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(in_flight) as pool:
        list(pool.map(work, items))
    return time.perf_counter() - start
