"""How well people are found and faces verified, and how closely OpenVINO follows torch."""

import csv
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.agreement import agreement, cosines
from benchmarks.options import parser_for
from benchmarks.timing import read_set
from personrec.models.bundle import Bundle
from personrec.models.engines.batched import BatchedEngine
from personrec.models.networks.weights import read_weights
from personrec.models.specs import SPECS, fetch_weights
from personrec.vision.extractor import Extractor
from personrec.vision.geometry import iou
from personrec.vision.instances import Instances


@dataclass(frozen=True)
class Found:
    recall: float
    """Of labelled people taller than a fifth of the photo, matched one to one from IoU 0.5."""
    people: int
    false_alarms: float
    """The share of photos with no labelled person in which somebody is reported."""


@dataclass(frozen=True)
class Verification:
    accuracy: float
    true_positive_rate: float
    true_negative_rate: float


def people_found(extractor: Extractor, folder: Path) -> Found:
    labelled = defaultdict(list)
    with (folder / "labels.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            labelled[row["file"]].append([float(row[edge]) for edge in ("x1", "y1", "x2", "y2")])
    hits, alarms = [], []
    for path, instances in _extract(extractor, sorted(folder.glob("*.jpg"))).items():
        if path.name not in labelled:
            alarms.append(len(instances) > 0)
            continue
        boxes = np.array(labelled[path.name], dtype=np.float32)
        overlaps = iou(boxes, instances.boxes("body"))
        rows, columns = linear_sum_assignment(overlaps * (overlaps >= 0.5), maximize=True)
        matched = np.isin(np.arange(len(boxes)), rows[overlaps[rows, columns] >= 0.5])
        hits.extend(matched[boxes[:, 3] - boxes[:, 1] > 0.2])
    return Found(float(np.mean(hits)), len(hits), sum(alarms) / max(len(alarms), 1))


def verification(extractor: Extractor, folder: Path) -> Verification:
    """LFW's pairs in ten balanced folds, each judged at the threshold that is best on the other nine."""
    lines = [line.split() for line in (folder / "pairsDevTest.txt").read_text().splitlines()[1:]]
    same = np.array([len(line) == 3 for line in lines])
    pairs = [
        [
            folder / name / f"{name}_{int(number):04}.jpg"
            for name, number in (line[:2], (line[0], line[2]) if len(line) == 3 else line[2:])
        ]
        for line in lines
    ]
    found = _extract(extractor, sorted({path for pair in pairs for path in pair}))
    scores = cosines(*(np.stack([_central_face(found[pair[side]]) for pair in pairs]) for side in (0, 1)))
    right = (scores >= np.linspace(0, 1, 201)[:, None]) == same
    folds = np.arange(len(pairs)) % 10
    held_out = np.zeros(len(pairs), dtype=bool)
    for fold in range(10):
        held_out[folds == fold] = right[right[:, folds != fold].sum(axis=1).argmax(), folds == fold]
    return Verification(held_out.mean().item(), held_out[same].mean().item(), held_out[~same].mean().item())


def _central_face(instances: Instances) -> np.ndarray:
    if not len(instances):
        return np.zeros(instances.cues["face"].shape[1])
    boxes = instances.boxes("face")
    return instances.cues["face"][np.linalg.norm(boxes[:, :2] + boxes[:, 2:] - 1, axis=1).argmin()]


def _extract(extractor: Extractor, paths: list[Path]) -> dict[Path, Instances]:
    with ThreadPoolExecutor(extractor.concurrency) as pool:
        found = pool.map(lambda path: extractor.extract([extractor.decode(path.read_bytes())])[0], paths)
        return dict(zip(paths, found, strict=True))


def main() -> None:
    options = parser_for(__doc__).parse_args()
    full, face = (
        Extractor(Bundle(cues), models_dir=options.models, cache_dir=options.cache_dir, device="cpu")
        for cues in ("all", "face")
    )
    for name in ("everyday", "street", "square"):
        print(name, people_found(full, options.photos / name), flush=True)
    print("lfw-pairs", verification(face, options.photos / "lfw-pairs"), flush=True)
    weights = {
        spec.role: read_weights(fetch_weights(spec, options.models, options.cache_dir)) for spec in SPECS
    }
    photos = [
        full.decode(data)
        for name in ("everyday", "actors", "profiles", "street")
        for data in read_set(options.photos / name, 12)
    ]
    print(agreement(full.engine, BatchedEngine(weights, "cpu", half=False), photos))


if __name__ == "__main__":
    main()
