"""What `train` learns: a linear map for some cues, and the calibration that goes with them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from personrec.errors import SetupError
from personrec.recognition.calibration import Calibration, committed
from personrec.recognition.faces import unit
from personrec.vision.instances import CueSet, Floats, Instances, to_int8
from personrec.vision.specs import cue_versions

FORMAT = 2
_MARK = "+tuning-"
_MANIFEST = "manifest"


class Projection(NamedTuple):
    """Centres a cue, then stretches or shrinks it along a few axes."""

    mean: Floats
    axes: Floats
    """Shape (k, d)."""
    gains: Floats
    """How much of itself is added along each axis; -1 removes the axis."""

    def __call__(self, vectors: NDArray[np.int8]) -> NDArray[np.int8]:
        """A missing cue stays missing."""
        centred = (unit(vectors) - self.mean) * vectors.any(axis=1, keepdims=True)
        return to_int8(centred + (centred @ self.axes.T * self.gains) @ self.axes)


def project(instances: Instances, projections: Mapping[str, Projection]) -> Instances:
    cues = {
        name: projections[name](vectors) if name in projections else vectors
        for name, vectors in instances.cues.items()
    }
    return replace(instances, cues=cues)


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


def tuned_versions(cue_set: CueSet, tuning: Tuning | None) -> dict[str, str]:
    """The versions of the cues that these models and this tuning make together."""
    versions = cue_versions(cue_set)
    if tuning is None:
        return versions
    if tuning.base_versions != versions:
        raise SetupError(
            f"The tuning {tuning.id} was trained on other cues than this run's ({cue_set}); "
            "train again with the same --cues and release, or give --tuning none."
        )
    # A calibration alone marks every cue, since the versions are how a library remembers its calibration.
    touched = tuning.projections or versions
    return {name: version + f"{_MARK}{tuning.id}" * (name in touched) for name, version in versions.items()}


def tuning_id_in(versions: Mapping[str, str]) -> str | None:
    return next((version.partition(_MARK)[2] for version in versions.values() if _MARK in version), None)
