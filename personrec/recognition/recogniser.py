"""One user's recogniser: quick answers as photos and feedback arrive, settled ones after a retraining."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from personrec.models.calibration import (
    DEFAULT_TARGET_PRECISION,
    Calibration,
    committed,
    threshold_for,
)
from personrec.recognition.answers import Answer, Subject, Update
from personrec.recognition.gallery import Gallery
from personrec.recognition.groups import name_groups
from personrec.recognition.retraining import (
    Retrained,
    Snapshot,
    basis_of,
    retrain,
    withdrawn,
)
from personrec.recognition.sheet import NO_ANSWER
from personrec.recognition.state import State

__all__ = ["DEFAULT_TARGET_PRECISION", "Recogniser", "Retrained", "Snapshot", "retrain"]


class Recogniser:
    """Instance ids must be unique within the library."""

    def __init__(
        self,
        cue_names: Collection[str],
        target_precision: float = DEFAULT_TARGET_PRECISION,
        calibration: Calibration | None = None,
    ) -> None:
        calibration = calibration or committed()
        gallery = Gallery(cue_names, calibration)
        self._state = State(gallery, calibration, threshold_for(target_precision))

    @property
    def nbytes(self) -> int:
        """Rough memory, beyond the subjects' own arrays."""
        return self._state.gallery.nbytes + sum(
            direction.nbytes for direction in self._state.classifier.values()
        )

    def restore(self, subjects: Mapping[str, Subject], answers: Mapping[str, tuple[Answer, ...]]) -> None:
        """Load a stored library with its last answers, which stay suggestions."""
        self._state.gallery.put(subjects)
        for photo_id, subject in subjects.items():
            for instance_id, answer in zip(subject.instance_ids, answers.get(photo_id, ()), strict=False):
                if self._state.is_open(instance_id):
                    self._state.sheet[instance_id] = answer

    def update(self, changed: Mapping[str, Subject | None], seed: str) -> Update:
        """Take new, changed or removed (None) photos, and answer for them and all that they affect."""
        gallery = self._state.gallery
        before = {
            photo_id: basis_of(gallery, photo_id) for photo_id in changed if photo_id in gallery.subjects
        }
        return self._state.refresh(gallery.put(changed), before, seed)

    def answers(self, photo_ids: Iterable[str]) -> dict[str, tuple[Answer, ...]]:
        return self._state.answers(photo_ids)

    def snapshot(self) -> Snapshot:
        gallery = self._state.gallery
        return Snapshot(
            dict(gallery.subjects), gallery.cue_names, self._state.calibration, self._state.threshold
        )

    def adopt(self, retrained: Retrained, seed: str) -> Update | None:
        """Take a retraining's answers, unless it learnt from something that has since been taken back."""
        gallery, sheet = self._state.gallery, self._state.sheet
        now = {photo_id: basis_of(gallery, photo_id) for photo_id in gallery.subjects}
        before = {
            photo_id: basis for photo_id, basis in retrained.bases.items() if basis != now.get(photo_id)
        }
        for photo_id, basis in before.items():
            if photo_id not in now or any(
                withdrawn(said, now[photo_id].feedback.get(instance_id))
                for instance_id, said in basis.feedback.items()
            ):
                return None

        self._state.classifier = dict(retrained.classifier)
        group_ids, merged = name_groups(retrained.groups, sheet, seed)
        group_of = {
            member: group_id
            for group_id, group in zip(group_ids, retrained.groups, strict=True)
            for member in group
        }
        touched = set()
        for photo_id, basis in now.items():
            settled = photo_id in retrained.bases
            for instance_id in basis.feedback:
                answer, group_id = retrained.answers.get(instance_id, NO_ANSWER), group_of.get(instance_id)
                if not settled and (group_id := sheet[instance_id].group_id):
                    group_id = merged.get(group_id, group_id)
                answer = replace(answer, group_id=group_id) if group_id else answer
                if answer != sheet[instance_id]:
                    sheet[instance_id] = answer
                    touched.add(photo_id)
        newer = [photo_id for photo_id in now if photo_id in before or photo_id not in retrained.bases]
        quick = self._state.refresh(newer, before, seed + " quick")
        merged = {ended: quick.merged_groups.get(heir, heir) for ended, heir in merged.items()}
        return Update(self._state.answers(touched | quick.answers.keys()), {**merged, **quick.merged_groups})
