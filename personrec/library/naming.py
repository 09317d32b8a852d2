"""Keeps a user's stored answers in step with their photos and facts."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from personrec.library import verdicts
from personrec.library.facts import feedback, is_trashed
from personrec.library.names import Names
from personrec.library.sightings import comparable
from personrec.library.state import State, Verdict, digest
from personrec.models.calibration import Calibration
from personrec.recognition.answers import Answer, Subject, Update
from personrec.recognition.recogniser import Recogniser, Retrained, Snapshot

_PYTHON_BYTES_PER_PHOTO = 4_000


class Naming:
    """One recogniser over one version of the cues."""

    def __init__(
        self,
        state: State,
        target_precision: float,
        calibration: Calibration | None,
        known: Mapping[str, Mapping[str, Answer]],
    ) -> None:
        """`known` has earlier answers, by photo and then by instance."""
        self._state = state
        self.cue_versions = state.user.cue_versions
        # Until a photo has been read there are no cues, and any calibration will do.
        self._recogniser = Recogniser(self.cue_versions or {"face"}, target_precision, calibration)
        self.subjects: dict[str, Subject] = {}
        self.tag_counts: Counter[str] = Counter()
        self._subject_bytes = 0
        self._calls = 0
        self.token = object()
        """Tells whether a retraining began on this very recogniser."""
        self._replace_subjects(known)
        answers = {
            photo_id: tuple(known[photo_id].get(key, Answer()) for key in subject.instance_ids)
            for photo_id, subject in self.subjects.items()
        }
        self._recogniser.restore(self.subjects, answers)

    @property
    def nbytes(self) -> int:
        return self._subject_bytes + self._recogniser.nbytes

    def update(self, photo_ids: Collection[str]) -> set[str]:
        """Returns those of the photos that recognition now sees differently."""
        names_before = set(self.tag_counts)
        changed = self._replace_subjects(photo_ids)
        update = self._recogniser.update(changed, self._seed()) if changed else Update()
        self._take(update)
        again = set(photo_ids)
        if gone := names_before - set(self.tag_counts):
            again |= {key for key, verdict in self._state.answers.items() if gone & set(verdict.offered)}
        for photo_id in again - set(update.answers):
            stored = self._state.answers.get(photo_id)
            if photo_id in self.subjects:
                self._judge(photo_id, stored.answers if stored else ())
            elif photo_id in self._state.uploads and (stored is None or stored.shape is not None):
                self._state.answers[photo_id] = Verdict(self._state.revision + 1, None)
        return set(changed)

    def restate(self, photo_ids: Iterable[str]) -> None:
        """Store the present answers of photos whose instances were replaced before this naming was made."""
        self._take(Update(self._recogniser.answers(key for key in photo_ids if key in self.subjects)))

    def snapshot(self) -> Snapshot:
        return self._recogniser.snapshot()

    def adopt(self, retrained: Retrained) -> bool:
        update = self._recogniser.adopt(retrained, self._seed())
        if update is not None:
            self._take(update)
        return update is not None

    def _seed(self) -> str:
        self._calls += 1
        return digest(self._state.user.user_id, self._state.revision, self._calls)

    def _subject(self, photo_id: str, names: Names) -> Subject | None:
        upload, sighting = self._state.uploads.get(photo_id), self._state.cues.get(photo_id)
        facts = self._state.facts.get(photo_id, ())
        if upload is None or sighting is None or is_trashed(self._state, photo_id):
            return None
        header = sighting.header
        taken_at_s, utc_offset_s = upload.taken_at_s, upload.utc_offset_s
        if taken_at_s is None:
            taken_at_s, utc_offset_s = header.exif_taken_at_s, header.exif_utc_offset_s
        elif utc_offset_s == 0:  # The platform has converted it to UTC; the file may still know its zone.
            utc_offset_s = header.exif_utc_offset_s or 0
        return Subject(
            header.instance_ids,
            comparable(sighting.present, header.cue_versions, self.cue_versions),
            feedback(facts, upload, sighting, names),
            taken_at_s,
            upload.album_id,
            utc_offset_s,
        )

    def _replace_subjects(self, photo_ids: Iterable[str]) -> dict[str, Subject | None]:
        names = Names(self._state.merges.values())
        changed: dict[str, Subject | None] = {}
        for photo_id in sorted(photo_ids):
            old, new = self.subjects.get(photo_id), self._subject(photo_id, names)
            if old == new:  # Asked again, the quick path might undo a retraining's answers.
                continue
            changed[photo_id] = new
            if old:
                del self.subjects[photo_id]
                self.tag_counts.subtract(said.tag for said in old.feedback if said.tag)
                self._subject_bytes -= _nbytes(old)
            if new:
                self.subjects[photo_id] = new
                self.tag_counts.update(said.tag for said in new.feedback if said.tag)
                self._subject_bytes += _nbytes(new)
        self.tag_counts = +self.tag_counts
        return changed

    def _take(self, update: Update) -> None:
        self._state.groups.update(update.merged_groups)
        for photo_id, answers in update.answers.items():
            self._judge(photo_id, answers)

    def _judge(self, photo_id: str, answers: tuple[Answer, ...]) -> None:
        state, subject = self._state, self.subjects[photo_id]
        shape = verdicts.shape(state.uploads[photo_id].version, state.cues[photo_id].header, subject, answers)
        fresh = Verdict(state.revision + 1, shape, answers, verdicts.offered(answers))
        stored = state.answers.get(photo_id)
        if stored and stored.revision == fresh.revision:
            stored = replace(stored, shape=None)  # Not sent yet, so there is nothing to hold steady.
        state.answers[photo_id] = verdicts.next_verdict(stored, fresh, subject, self.tag_counts.__contains__)


def _nbytes(subject: Subject) -> int:
    return _PYTHON_BYTES_PER_PHOTO + sum(vectors.nbytes for vectors in subject.instances.cues.values())
