"""What the product's extractor sees in photo files, a photo at a time and through the feature cache."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from personrec.arrays import Floats, unit
from personrec.errors import InputError
from personrec.evaluation import features
from personrec.evaluation.paper import regions
from personrec.models.bundle import Bundle, CueSet
from personrec.photos.decode import decode
from personrec.photos.photo import Photo, capture_time
from personrec.vision.extractor import Device, Extractor
from personrec.vision.geometry import area, pick
from personrec.vision.instances import Box, Instances, UserBox

Progress = Callable[[Iterable[None], int, str], Iterable[None]]
"""Passes on the steps of some work, given with their number and a title."""

_THUMBNAIL = (32, 32)
_WHOLE_PHOTO = UserBox((0, 0, 1, 1), "head")
_OFF_CENTRE = 0.15
"""How far from the middle of a photo a head counts for half its size."""


class Glance(NamedTuple):
    """What a file shows without any model."""

    digest: str
    width: int
    height: int
    taken_at_s: float | None
    thumbnail: Floats
    """Grey, centred and of unit length."""


class Extracted:
    """The models load only when the cache lacks something."""

    def __init__(
        self,
        cue_set: CueSet,
        cache_dir: Path,
        models_dir: Path | None = None,
        device: Device = "auto",
        progress: Progress = lambda results, *_: results,
    ) -> None:
        self.bundle = Bundle(cue_set)
        self._cache_dir, self._models_dir, self._device = cache_dir, models_dir, device
        self._progress = progress

    def glances(self, root: Path, files: Iterable[str]) -> tuple[dict[str, Glance], list[str]]:
        """The photos that can be read, and a sentence for each that cannot."""
        glances, notes = {}, []
        for file in files:
            try:
                glances[file] = _glance((root / file).read_bytes())
            except InputError as error:
                notes.append(f"{file} was left out. {error}")
        return glances, notes

    def people(self, root: Path, user_boxes: Mapping[str, Sequence[UserBox]]) -> dict[str, Instances]:
        """As in a library, a photo is read a second time only for user boxes that pick nobody with a cue."""

        def read(wanted: Mapping[str, Sequence[UserBox]]) -> dict[str, Instances]:
            return self._cached(
                root,
                "people",
                wanted,
                lambda file, photo: self._extractor.extract([photo], [wanted[file]])[0],
            )

        found = read(dict.fromkeys(user_boxes, ()))
        unmet = {
            file: each for file, each in user_boxes.items() if not all(_is_met(found[file], h) for h in each)
        }
        return found | read(unmet)

    def main_heads(self, root: Path, files: Sequence[str]) -> dict[str, UserBox]:
        """Whom each photo is of: the largest and most central head, one with a face if there is any."""
        found = self.people(root, dict.fromkeys(files, ()))
        return {file: _main_head(found[file]) for file in files}

    def fixed_regions(self, root: Path, people: Mapping[str, Instances]) -> dict[str, Instances]:
        heads = {
            file: [UserBox(_box(head), "head") for head in each.boxes("head")]
            for file, each in people.items()
        }
        return self._cached(
            root,
            regions.VERSION,
            heads,
            lambda file, photo: regions.fixed_regions(self._extractor, photo, people[file]),
        )

    @cached_property
    def _extractor(self) -> Extractor:
        return Extractor(
            self.bundle, models_dir=self._models_dir, cache_dir=self._cache_dir, device=self._device
        )

    def _cached(
        self,
        root: Path,
        kind: str,
        user_boxes: Mapping[str, Sequence[UserBox]],
        compute: Callable[[str, Photo], Instances],
    ) -> dict[str, Instances]:
        paths = {
            file: features.cache_path((root / file).read_bytes(), kind, self.bundle, each, self._cache_dir)
            for file, each in user_boxes.items()
        }
        found = {file: each for file, path in paths.items() if (each := features.load(path)) is not None}

        def fill(file: str) -> None:
            found[file] = compute(file, self._extractor.decode((root / file).read_bytes()))
            features.save(found[file], paths[file])

        if missing := [file for file in paths if file not in found]:
            with ThreadPoolExecutor(self._extractor.concurrency) as threads:
                try:
                    list(self._progress(threads.map(fill, missing), len(missing), f"Reading {kind}"))
                finally:
                    threads.shutdown(cancel_futures=True)
        return {file: found[file] for file in paths}


def _glance(content: bytes) -> Glance:
    photo = decode(content, 4 * _THUMBNAIL[0])
    grey = cv2.resize(photo.pixels, _THUMBNAIL, interpolation=cv2.INTER_AREA).mean(axis=2).reshape(1, -1)
    taken_at_s, _ = capture_time(photo.taken_at)
    return Glance(
        sha256(content).hexdigest(), photo.width, photo.height, taken_at_s, unit(grey - grey.mean())[0]
    )


def _is_met(instances: Instances, user_box: UserBox) -> bool:
    row = pick(instances, user_box)
    return row is not None and any(vectors[row].any() for vectors in instances.cues.values())


def _main_head(instances: Instances) -> UserBox:
    if not len(instances):
        return _WHOLE_PHOTO
    heads = instances.boxes("head")
    off_centre = np.linalg.norm((heads[:, :2] + heads[:, 2:]) / 2 - 0.5, axis=1)
    prominence = np.sqrt(area(heads)) / (1 + (off_centre / _OFF_CENTRE) ** 2)
    return UserBox(_box(heads[np.argmax(prominence + (instances.quality_of("face_score") > 0))]), "head")


def _box(xyxy: Floats) -> Box:
    x1, y1, x2, y2 = xyxy.tolist()
    return x1, y1, x2, y2
