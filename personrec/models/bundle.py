"""One record of everything that makes a photo's numbers: detectors, embedders, tuning and calibration."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from personrec.arrays import Vectors
from personrec.errors import SetupError
from personrec.models.calibration import Calibration, committed
from personrec.models.specs import DETR, DINO, SFACE, YUNET, Spec
from personrec.models.tuning import Tuning, project

CueSet = Literal["all", "face", "faceless"]

# The face files come first, so that a refusal is known before the large downloads start.
_SPECS = {"all": (YUNET, SFACE, DETR, DINO), "face": (YUNET, SFACE), "faceless": (DETR, DINO)}
# Change a cue's preprocessing label whenever its old and new vectors could not be compared.
_CUES = {
    "face": (SFACE, "five-point-1"),
    **dict.fromkeys(("head", "upper", "body", "scene", "surroundings"), (DINO, "stripes-2")),
}
_TUNED = "+tuning-"


@dataclass(frozen=True, slots=True)
class Bundle:
    cue_set: CueSet
    tuning: Tuning | None = None

    def __post_init__(self) -> None:
        if self.tuning and self.tuning.base_versions != Bundle(self.cue_set).cue_versions:
            raise SetupError(
                f"The tuning {self.tuning.id} was trained on other cues than this run's ({self.cue_set}); "
                "train again with the same --cues and release, or give --tuning none."
            )

    @property
    def specs(self) -> tuple[Spec, ...]:
        return _SPECS[self.cue_set]

    @property
    def has_faces(self) -> bool:
        return SFACE in self.specs

    @property
    def has_bodies(self) -> bool:
        return DINO in self.specs

    @property
    def detectors(self) -> str:
        return " ".join(_label(spec) for spec in self.specs if spec in (YUNET, DETR))

    @property
    def calibration(self) -> Calibration:
        return self.tuning.calibration if self.tuning else committed()

    @property
    def cue_versions(self) -> dict[str, str]:
        """Each cue's name, to a label of the model, preprocessing and tuning that make it."""
        versions = {
            name: f"{_label(spec)}/{how}" for name, (spec, how) in _CUES.items() if spec in self.specs
        }
        if self.tuning:
            # A calibration alone marks every cue, since a library finds its calibration by the versions.
            for name in self.tuning.projections or versions:
                versions[name] += _TUNED + self.tuning.id
        return versions

    def project(self, cues: Mapping[str, Vectors]) -> dict[str, Vectors]:
        return project(cues, self.tuning.projections if self.tuning else {})


def cue_set_of(cue_names: Collection[str]) -> CueSet:
    if "face" not in cue_names:
        return "faceless"
    return "all" if "body" in cue_names else "face"


def tuning_id_in(versions: Mapping[str, str]) -> str | None:
    return next((version.partition(_TUNED)[2] for version in versions.values() if _TUNED in version), None)


def _label(spec: Spec) -> str:
    return f"{spec.repo}@{spec.sha256[:8]}"
