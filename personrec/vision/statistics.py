"""Remakes the statistics that standardise the appearance cues, from any folders of photos with people.

    python -m personrec.vision.statistics FOLDER...

New statistics make new cues: change their labels in `specs.py`, and fit the calibration again.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from personrec.photos.decode import decode
from personrec.vision.appearance_cues import STATISTICS_PATH, TEXTURE_DIMENSIONS, Regions, describe_regions
from personrec.vision.engines.cpu import CpuEngine
from personrec.vision.instances import Floats
from personrec.vision.people import share_shown
from personrec.vision.pipeline import find_people
from personrec.vision.specs import DECODE_SIDE_PX, fetch_weights, specs_for
from personrec.vision.views import Pyramid, run_together


def measure(paths: Iterable[Path], cache_dir: Path) -> dict[str, list[Regions]]:
    engine = CpuEngine(
        {spec: fetch_weights(spec, None, cache_dir) for spec in specs_for("faceless")}, cache_dir, 1
    )
    regions = defaultdict(list)
    for path in paths:
        pixels = decode(path.read_bytes(), DECODE_SIDE_PX).pixels
        height, width = pixels.shape[:2]
        runner = engine.bind([Pyramid(pixels)])
        (people,) = run_together([find_people(width, height, (), "faceless")], runner)
        people = [person for person in people if person.body[3] - person.body[1] > height / 5]
        if people:
            bodies = np.stack([person.body for person in people])
            shown = np.array([share_shown(person, person.body, width, height) for person in people])
            (described,) = run_together([describe_regions(people, bodies, shown, width, height)], runner)
            for name, value in described.items():
                regions[name].append(value)
    return regions


def summarise(regions: dict[str, list[Regions]]) -> dict[str, Floats]:
    """Each region's mean texture and colour, and the main axes of standardised texture."""
    statistics, residuals = {}, []
    for name, photos in regions.items():
        seen = np.concatenate([photo.seen for photo in photos])[..., None]
        texture = np.concatenate([photo.texture for photo in photos])
        colour = np.concatenate([photo.colour for photo in photos])
        statistics[f"{name}_texture"] = (texture * seen).sum(axis=0) / seen.sum(axis=0)
        statistics[f"{name}_colour"] = (colour * seen).sum(axis=0) / seen.sum(axis=0)
        residuals.append((texture - statistics[f"{name}_texture"])[seen[..., 0] > 0])
    spread = np.concatenate(residuals).std(axis=0)
    axes = np.linalg.svd(np.concatenate(residuals) / spread, full_matrices=False).Vh[:TEXTURE_DIMENSIONS]
    return statistics | {"texture_axes": (axes / spread).T}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    photos = [path for folder in parser.parse_args().folders for path in sorted(folder.glob("*.jpg"))]
    summary = summarise(measure(photos, user_cache_path("personrec")))
    np.savez(
        STATISTICS_PATH,
        allow_pickle=False,
        **{name: values.astype(np.float16) for name, values in summary.items()},
    )
