"""Remakes the statistics that standardise the appearance cues, from any folders of photos with people.

    python -m personrec.vision.statistics FOLDER...

New statistics make new cues: change their labels in `specs.py`, and fit the calibration again.
"""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from scipy.linalg import eigh

from personrec.arrays import Floats
from personrec.models.bundle import Bundle
from personrec.models.crops import CropRequest, Pixels, Pyramid, affine, run_together
from personrec.models.engines import Engine
from personrec.models.engines.cpu import CpuEngine
from personrec.models.specs import DECODE_SIDE_PX, fetch_weights
from personrec.photos.decode import decode
from personrec.vision.appearance_cues import (
    COLOUR_DIMENSIONS,
    STATISTICS_PATH,
    Regions,
    body_affines,
    describe_regions,
)
from personrec.vision.augmentation import augment
from personrec.vision.instances import TEXTURE_DIMENSIONS
from personrec.vision.people import share_shown
from personrec.vision.stages import find_people

_COPIES = 12
_SIDE_PX = 224
_SHRINKAGE = 0.5
"""How much of the mean variance is added to every axis before whitening."""

Described = tuple[dict[str, Regions], Floats]


def find_crops(paths: Iterable[Path], engine: Engine) -> list[tuple[Pixels, float]]:
    """A square crop of each tall person, and how much of a standing body it shows."""
    crops = []
    for path in paths:
        pixels = decode(path.read_bytes(), DECODE_SIDE_PX).pixels
        (height, width), pyramid = pixels.shape[:2], Pyramid(pixels)
        (people,) = run_together([find_people(width, height, (), Bundle("faceless"))], engine.bind([pyramid]))
        for person in people:
            left, top, right, bottom = person.body.tolist()
            if bottom - top > height / 7:
                centre, extent = ((left + right) / 2, (top + bottom) / 2), (2 * (right - left), bottom - top)
                size = _SIDE_PX, _SIDE_PX
                (crop,) = pyramid.draw(
                    CropRequest("appearance cues", size, affine(centre, extent, size)[None])
                )
                crops.append((crop, share_shown(person, person.body, width, height)))
    return crops


def describe_copies(crops: Sequence[tuple[Pixels, float]], engine: Engine) -> list[Described]:
    """For each person, random copies side by side in one picture. Some are cut short."""
    random = np.random.default_rng(0)
    described = []
    for crop, shown in crops:
        copies = [augment(crop, crops[int(random.integers(len(crops)))][0], random) for _ in range(_COPIES)]
        kept = random.uniform(0.4, 2.5, _COPIES).clip(max=1).astype(np.float32)
        lefts = np.arange(_COPIES) + 0.25
        bodies = _SIDE_PX * np.column_stack([lefts, 0 * lefts, lefts + 0.5, kept])
        task = describe_regions(body_affines(bodies, [0] * _COPIES), shown * kept, _SIDE_PX, _SIDE_PX)
        described += run_together([task], engine.bind([Pyramid(np.hstack(copies))]))
    return described


def summarise(people: Sequence[Described]) -> dict[str, Floats]:
    """Each region's means, and the axes of colour and texture: where people differ most, and copies least."""
    statistics, spreads = {}, {}
    for name in people[0][0]:
        seen = np.stack([regions[name].seen for regions, _ in people])[..., None]
        for part in ("texture", "colour"):
            values = np.stack([getattr(regions[name], part) for regions, _ in people])
            mean = statistics[f"{name}_{part}"] = (values * seen).sum(axis=(0, 1)) / seen.sum(axis=(0, 1))
            if name == "body":
                own = (values * seen).sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True).clip(min=1)
                spreads[part] = [_moments((values - centre)[seen[..., 0] > 0]) for centre in (mean, own)]
    total, within = spreads["texture"]
    within += _SHRINKAGE * within.diagonal().mean() * np.eye(len(within))
    beside = np.concatenate([surroundings.reshape(-1, surroundings.shape[2]) for _, surroundings in people])
    return statistics | {
        "texture_axes": eigh(total, within)[1][:, -TEXTURE_DIMENSIONS:],
        "colour_axes": eigh(spreads["colour"][0])[1][:, -COLOUR_DIMENSIONS:],
        "surroundings_axes": eigh(_moments(beside))[1][:, -COLOUR_DIMENSIONS:],
    }


def _moments(rows: Floats) -> Floats:
    return rows.T @ rows / len(rows)


def main(folders: Iterable[Path]) -> None:
    cache_dir = user_cache_path("personrec")
    weights = {spec: fetch_weights(spec, None, cache_dir) for spec in Bundle("faceless").specs}
    engine = CpuEngine(weights, cache_dir, 1)
    crops = find_crops((path for folder in folders for path in sorted(folder.glob("*.jpg"))), engine)
    summary = summarise(describe_copies(crops, engine))
    arrays = {name: values.astype(np.float16) for name, values in summary.items()}
    np.savez(STATISTICS_PATH, allow_pickle=False, **arrays)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    main(parser.parse_args().folders)
