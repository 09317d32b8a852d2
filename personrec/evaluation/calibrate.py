"""Fits the calibration that recognition commits: `python -m personrec.evaluation.calibrate PHOTOS`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import typer
from platformdirs import user_cache_path

from personrec.evaluation.extracted import Extracted
from personrec.evaluation.fairness import Portrait, fit_youth, read_portraits, split_by, strangers
from personrec.evaluation.fitting import fit, libraries_of
from personrec.evaluation.sets.layouts import open_set
from personrec.evaluation.study import Study
from personrec.evaluation.trials import Trial
from personrec.models.calibration import PATH, Calibration

OCCASION_SETS = ("turning", "campus", "lighting", "street", "square")
FACE_SETS = ("relatives", "childhood", "portraits", "actors", "profiles")
FAMILIES = "relatives"
"""It counts twice: most of the sets show strangers, and most libraries a family."""
STRANGER_DRAWS = 4


def read_sets(photos: Path, models: Path | None, cache_dir: Path) -> tuple[dict[str, Trial], list[Portrait]]:
    extracted = Extracted("all", cache_dir, models)
    trials = {
        name: Study(open_set(photos / name, None, extracted), extracted).trial()
        for name in (*OCCASION_SETS, *FACE_SETS)
    }
    return trials, read_portraits(photos / "attributes", Extracted("face", cache_dir, models))


def calibrate(trials: Mapping[str, Trial], portraits: Sequence[Portrait]) -> Calibration:
    random = np.random.default_rng(0)
    groups = split_by(portraits, "group").values()
    for_faces = [strangers(group, random) for group in groups for _ in range(STRANGER_DRAWS)]
    if FAMILIES in trials:
        for_faces += libraries_of(trials[FAMILIES], random)
    return fit(list(trials.values()), Calibration((), fit_youth(portraits), {}, (), {}, {}), for_faces)


def main(photos: Path, models: Path | None = None, cache_dir: Path | None = None) -> None:
    """Fit on the labelled sets under PHOTOS, and write the calibration."""
    calibrate(*read_sets(photos, models, cache_dir or user_cache_path("personrec"))).write(PATH)


if __name__ == "__main__":
    typer.run(main)
