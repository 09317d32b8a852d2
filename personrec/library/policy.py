"""The settings that every user's library is kept under."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from personrec.errors import SetupError
from personrec.models.bundle import tuning_id_in
from personrec.models.calibration import DEFAULT_TARGET_PRECISION, Calibration, committed
from personrec.models.tuning import Tuning


def _no_tuning(tuning_id: str) -> Tuning:
    raise SetupError(f"This library's cues need the tuning {tuning_id}; open it through its store.")


@dataclass(frozen=True, slots=True)
class Policy:
    consent_assumed: bool = True
    target_precision: float = DEFAULT_TARGET_PRECISION
    tuning: Callable[[str], Tuning] = _no_tuning
    """Finds a tuning by its id."""
    clock_ns: Callable[[], int] = time.time_ns

    def calibration(self, cue_versions: Mapping[str, str]) -> Calibration:
        tuning_id = tuning_id_in(cue_versions)
        return self.tuning(tuning_id).calibration if tuning_id else committed()
