"""The people seen in one photo, as row-aligned arrays. This module needs NumPy alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from personrec.arrays import Floats, Vectors

Part = Literal["body", "head", "face"]
PARTS: tuple[Part, ...] = ("body", "head", "face")
Box = tuple[float, float, float, float]

MIN_FACE_PX = 24
"""A face no taller than this resembles anybody."""

STRIPES = 10
TEXTURE_DIMENSIONS = 64
"""The body cue has stripes from head to foot. Each has this many numbers of texture, then its colour."""

QUALITIES = (
    "face_score",  # the face detector's confidence, 0 to 1; all face measures are 0 without a face
    "face_px",  # the face's height in the pixels that its cue was taken from
    "face_yaw",  # 0 frontal to 1 full profile
    "face_sharpness",  # 0 blurred to 1 sharp
    "face_norm",  # the length of the face vector before it was normalised
    "body_score",  # the person detector's confidence; 0 where the body is estimated from a face or a user box
    "body_px",  # the body's height in the pixels that its cues were taken from
    "body_shown",  # how much of a standing body lies in the photo, 0 to 1
    "body_covered",  # the share of the body's box that other people's boxes cover, 0 to 1
)


@dataclass(frozen=True, slots=True)
class UserBox:
    """A place where the user says that somebody is."""

    xyxy: Box
    part: Part


@dataclass(frozen=True, slots=True, eq=False)
class Instances:
    """One row for each person."""

    xyxy: Floats
    """Shape (n, 3, 4): the boxes of `PARTS`, as fractions of the upright photo. A missing face is NaN."""
    quality: Floats
    """Shape (n, len(QUALITIES))."""
    cues: Mapping[str, Vectors]
    """Shape (n, d) each. Only a row's direction has meaning; a row of zeros is a missing cue."""

    def __post_init__(self) -> None:
        count = len(self.xyxy)
        if self.xyxy.shape != (count, len(PARTS), 4) or self.quality.shape != (count, len(QUALITIES)):
            raise ValueError(
                f"Boxes {self.xyxy.shape} and quality measures {self.quality.shape} do not fit together."
            )
        if any(len(vectors) != count for vectors in self.cues.values()):
            raise ValueError(f"Each cue needs {count} rows.")

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Instances)
            and np.array_equal(self.xyxy, other.xyxy, equal_nan=True)
            and np.array_equal(self.quality, other.quality)
            and self.cues.keys() == other.cues.keys()
            and all(np.array_equal(vectors, other.cues[name]) for name, vectors in self.cues.items())
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """As plain bytes, since Ray takes longer over each small array than over its content."""
        arrays: dict[str, Any] = {"xyxy": self.xyxy, "quality": self.quality, **self.cues}
        return _unpickled, (
            [(name, each.dtype.str, each.shape, each.tobytes()) for name, each in arrays.items()],
        )

    def __len__(self) -> int:
        return len(self.xyxy)

    def boxes(self, part: Part) -> Floats:
        return self.xyxy[:, PARTS.index(part)]

    def quality_of(self, name: str) -> Floats:
        return self.quality[:, QUALITIES.index(name)]

    def take(self, rows: Sequence[int]) -> Self:
        index = np.asarray(rows, dtype=np.intp)
        cues = {name: vectors[index] for name, vectors in self.cues.items()}
        return type(self)(self.xyxy[index], self.quality[index], cues)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Stack one or more sets that have the same cues."""
        return cls(
            np.concatenate([part.xyxy for part in parts]),
            np.concatenate([part.quality for part in parts]),
            {name: np.concatenate([part.cues[name] for part in parts]) for name in parts[0].cues},
        )


def _unpickled(parts: list[tuple[str, str, tuple[int, ...], bytes]]) -> Instances:
    arrays = {name: np.ndarray(shape, dtype, content) for name, dtype, shape, content in parts}
    return Instances(arrays.pop("xyxy"), arrays.pop("quality"), arrays)
