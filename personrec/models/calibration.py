"""The few fitted numbers that turn similarities into probabilities, and their files."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from personrec.arrays import Floats

DEFAULT_TARGET_PRECISION = 0.98
PATH = Path(__file__).with_name("calibration.json")

Weights = Mapping[str, float]
Features = Mapping[str, Any]
"""Arrays that broadcast together, by the name of their weight."""


@dataclass(frozen=True, slots=True)
class Calibration:
    mean_face: Sequence[float]
    """A unit vector; empty without a face cue."""
    youth: Sequence[float]
    """Weights on a unit face vector and then a bias, which give 1 for a small child and 0 for an adult."""
    face: Weights
    """Log-odds that two faces are one person."""
    occasion: Sequence[Weights]
    """Log-odds that two instances of one occasion are one person, for each round."""
    face_name: Weights
    """Log-odds of a name that a face proposes, against its being nobody known."""
    occasion_name: Weights
    """The same for a name that an occasion proposes."""

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**json.loads(path.read_text()))

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=2) + "\n")


def log_odds(weights: Weights, features: Features) -> Floats:
    total = sum(weights.get(name, 0.0) * value for name, value in features.items())
    return np.asarray(total + weights.get("bias", 0.0), dtype=np.float32)


@cache
def committed() -> Calibration:
    """One for every cue set: a missing cue adds nothing to the odds."""
    return Calibration.read(PATH)


def threshold_for(target_precision: float) -> float:
    """The lowest confidence that is suggested.

    Most suggestions are far surer than the threshold, so the last one let in may be over ten times
    likelier to be wrong than they are on average.
    """
    if not 0.5 <= target_precision < 1:
        raise ValueError(f"The target precision must be at least 0.5 and under 1, not {target_precision}.")
    return max(0.5, target_precision**13)
