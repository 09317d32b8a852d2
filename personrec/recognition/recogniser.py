"""One user's recogniser."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from personrec.recognition.answers import Answer, Subject, Update
from personrec.recognition.calibration import (
    DEFAULT_TARGET_PRECISION,
    Calibration,
    committed,
    cue_set_of,
    threshold_for,
)
from personrec.recognition.gallery import Gallery, as_rows
from personrec.recognition.links import find_links
from personrec.recognition.naming import name_rows

__all__ = ["DEFAULT_TARGET_PRECISION", "Recogniser", "Retrained", "Snapshot", "retrain"]


@dataclass(frozen=True, slots=True)
class Snapshot:
    subjects: Mapping[str, Subject]
    cue_names: frozenset[str]
    calibration: Calibration
    threshold: float
    version: int


@dataclass(frozen=True, slots=True)
class Retrained:
    answers: Mapping[str, tuple[Answer, ...]]
    version: int


def retrain(snapshot: Snapshot) -> Retrained:
    gallery = Gallery(snapshot.cue_names)
    gallery.put(dict(sorted(snapshot.subjects.items())))
    rows = list(gallery.entries)
    known = {row: (name, 1.0) for name, tagged in gallery.tags.items() for row in tagged}
    named = name_rows(
        gallery, rows, find_links(gallery, as_rows(rows), snapshot.calibration), known, snapshot.threshold
    )
    answers = {photo_id: [Answer()] * len(subject.feedback) for photo_id, subject in gallery.subjects.items()}
    for row, entry in gallery.entries.items():
        answers[entry.photo_id][entry.position] = named[row]
    return Retrained({photo_id: tuple(people) for photo_id, people in answers.items()}, snapshot.version)


class Recogniser:
    def __init__(
        self,
        cue_names: Collection[str],
        target_precision: float = DEFAULT_TARGET_PRECISION,
        calibration: Calibration | None = None,
    ) -> None:
        self._calibration = calibration or committed(cue_set_of(cue_names))
        self._threshold = threshold_for(target_precision)
        self._gallery = Gallery(cue_names)
        self._version = 0

    @property
    def nbytes(self) -> int:
        return self._gallery.nbytes

    def restore(self, subjects: Mapping[str, Subject], answers: Mapping[str, tuple[Answer, ...]]) -> None:
        self._gallery.put(subjects)

    def update(self, changed: Mapping[str, Subject | None], seed: str) -> Update:
        self._gallery.put(changed)
        self._version += 1
        return Update(retrain(self.snapshot()).answers)

    def snapshot(self) -> Snapshot:
        gallery = self._gallery
        return Snapshot(
            dict(gallery.subjects), gallery.cue_names, self._calibration, self._threshold, self._version
        )

    def adopt(self, retrained: Retrained, seed: str) -> Update | None:
        return Update(retrained.answers if retrained.version == self._version else {})
