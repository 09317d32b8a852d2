"""How closely one engine follows another."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from personrec.models.bundle import Bundle
from personrec.models.crops import Pyramid, run_together
from personrec.models.engines import Engine
from personrec.photos.photo import Photo
from personrec.vision.geometry import iou
from personrec.vision.people import boxes_of
from personrec.vision.stages import describe, find_people

_SURE_BODY_SCORE = 0.95


@dataclass(frozen=True)
class Agreement:
    cosines: dict[str, np.ndarray]
    """For each cue, between the two engines' vectors of the same boxes."""
    overlaps: np.ndarray
    """For each body that the reference is sure of, the best IoU with one that the other engine finds."""

    def __str__(self) -> str:
        lines = [
            f"{name}: least cosine {values.min():.4f}, median {np.median(values):.4f}, of {len(values)}"
            for name, values in self.cosines.items()
        ]
        return "\n".join(
            [
                *lines,
                f"bodies: median IoU {np.median(self.overlaps):.3f}, "
                f"{np.mean(self.overlaps > 0.7):.1%} above 0.7, of {len(self.overlaps)}",
            ]
        )


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = first.astype(np.float32), second.astype(np.float32)
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return (first * second).sum(axis=1) / np.maximum(lengths, 1e-9)


def agreement(engine: Engine, reference: Engine, photos: Sequence[Photo]) -> Agreement:
    """The photos go through together, so that an engine's batching is checked too."""
    sizes = [photo.pixels.shape[1::-1] for photo in photos]
    runners = [each.bind([Pyramid(photo.pixels) for photo in photos]) for each in (engine, reference)]
    people, true_people = (
        run_together([find_people(*size, (), Bundle("all")) for size in sizes], runner) for runner in runners
    )
    described, true_described = (
        run_together(
            [describe(true, *size, (), Bundle("all")) for true, size in zip(true_people, sizes, strict=True)],
            runner,
        )
        for runner in runners
    )
    found, overlaps = defaultdict(list), []
    for ours, true, size in zip(people, true_people, sizes, strict=True):
        sure = [person for person in true if person.body_score >= _SURE_BODY_SCORE]
        overlaps.extend(iou(boxes_of(sure, *size)[:, 0], boxes_of(ours, *size)[:, 0]).max(axis=1, initial=0))
    for ours, true in zip(described, true_described, strict=True):
        for name, vectors in true.cues.items():
            found[name].extend(cosines(vectors, ours.cues[name])[vectors.any(axis=1)])
    return Agreement({name: np.array(values) for name, values in found.items()}, np.array(overlaps))
