"""What `train` learns: a linear map for some cues, and the calibration that goes with them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from personrec.arrays import Floats, Vectors, to_int8, unit
from personrec.errors import SetupError
from personrec.models.calibration import Calibration, committed

FORMAT = 2
_MANIFEST = "manifest"


class Projection(NamedTuple):
    """Centres a cue, then stretches or shrinks it along a few axes."""

    mean: Floats
    axes: Floats
    """Shape (k, d)."""
    gains: Floats
    """How much of itself is added along each axis; -1 removes the axis."""

    def __call__(self, vectors: Vectors) -> Vectors:
        """A missing cue stays missing."""
        centred = (unit(vectors) - self.mean) * vectors.any(axis=1, keepdims=True)
        return to_int8(centred + (centred @ self.axes.T * self.gains) @ self.axes)


def project(cues: Mapping[str, Vectors], projections: Mapping[str, Projection]) -> dict[str, Vectors]:
    return {name: projections[name](each) if name in projections else each for name, each in cues.items()}


@dataclass(frozen=True)
class Tuning:
    base_versions: Mapping[str, str]
    """The cues that it was trained on, and the only ones that it may be applied to."""
    calibration: Calibration
    projections: Mapping[str, Projection] = field(default_factory=dict)
    stored: bytes | None = field(default=None, repr=False)
    """The file that it was migrated from, whose digest stays its id."""

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()[:16]

    def to_bytes(self) -> bytes:
        if self.stored:
            return self.stored
        manifest = {"format": FORMAT, "cues": self.base_versions, "calibration": asdict(self.calibration)}
        tensors = {
            f"{name}.{part}": np.ascontiguousarray(values, dtype=np.float32)
            for name, projection in self.projections.items()
            for part, values in projection._asdict().items()
        }
        text = np.frombuffer(json.dumps(manifest, sort_keys=True).encode(), dtype=np.uint8)
        return safetensors.numpy.save({**tensors, _MANIFEST: text})

    @classmethod
    def from_bytes(cls, content: bytes, where: object) -> Self:
        try:
            tensors = safetensors.numpy.load(content)
            manifest = json.loads(tensors.pop(_MANIFEST).tobytes())
            if (version := manifest["format"]) > FORMAT:
                raise SetupError(f"{where} has format {version}, and this release reads {FORMAT}; upgrade.")
            projections = {
                name: Projection(*(tensors[f"{name}.{part}"] for part in Projection._fields))
                for name in {key.partition(".")[0] for key in tensors}
            }
            if version == 1:  # Its calibration weighs evidence that is no longer gathered.
                calibration = replace(committed(), mean_face=manifest["calibration"]["mean_face"])
                return cls(manifest["cues"], calibration, projections, content)
            return cls(manifest["cues"], Calibration(**manifest["calibration"]), projections)
        except (SafetensorError, KeyError, TypeError, ValueError):
            raise SetupError(f"{where} is damaged, or is not a file that `train` wrote.") from None
