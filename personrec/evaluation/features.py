"""The instances of a labelled folder, extracted once and kept in a cache."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import load_file, save_file

from personrec.evaluation.labels import Label, photo_files, read_labels
from personrec.evaluation.trials import Trial
from personrec.vision.instances import Instances
from personrec.vision.specs import cue_versions

if TYPE_CHECKING:
    from personrec.vision.extractor import Extractor


def read_trial(folder: Path, cache_dir: Path, open_extractor: Callable[[], "Extractor"]) -> Trial:
    """All cues, with the tags as hints. The extractor is opened only if the cache lacks this folder."""
    labels, files = read_labels(folder), photo_files(folder)
    path = cache_path(folder, files, labels, cache_dir)
    if not path.exists():
        extractor = open_extractor()
        photos = {}
        for file in files:
            hints = [label.hint for label in labels if label.file == file and label.role == "tag"]
            (photos[file],) = extractor.extract([extractor.decode((folder / file).read_bytes())], [hints])
        save(photos, path)
    return Trial.of(labels, _load(files, path))


def cache_path(folder: Path, files: Sequence[str], labels: Sequence[Label], cache_dir: Path) -> Path:
    """Named after everything that the instances depend on."""
    digest = sha256(
        json.dumps([cue_versions("all"), files, list(map(astuple, labels))], default=str).encode()
    )
    for file in files:
        digest.update((folder / file).read_bytes())
    return cache_dir / "features" / f"{digest.hexdigest()[:32]}.safetensors"


def save(photos: Mapping[str, Instances], path: Path) -> None:
    parts = [photos[file] for file in sorted(photos)]
    joined = Instances.join(parts)
    arrays = {"counts": np.array(list(map(len, parts))), "xyxy": joined.xyxy, "traits": joined.traits}
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    save_file({**arrays, **joined.cues}, partial)
    partial.replace(path)


def _load(files: Sequence[str], path: Path) -> dict[str, Instances]:
    arrays = load_file(path)
    counts = arrays.pop("counts").tolist()
    joined = Instances(arrays.pop("xyxy"), arrays.pop("traits"), arrays)
    ends = np.cumsum(counts).tolist()
    return {
        file: joined.take(range(end - count, end))
        for file, count, end in zip(files, counts, ends, strict=True)
    }
