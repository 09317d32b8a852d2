"""Made-up people and photos: random vectors that are as alike as real cues are."""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from personrec.recognition.answers import Answer, Feedback, Subject, Update
from personrec.recognition.recogniser import Recogniser, retrain
from personrec.vision.appearance_cues import dimensions
from personrec.vision.instances import QUALITIES, Instances

DIMENSIONS = {"face": 128, **dimensions()}
MINUTE_S, HOUR_S, DAY_S = 60.0, 3600.0, 86400.0
SAME_FACE, SAME_CLOTHES, SAME_PLACE = 0.72, 0.8, 0.8

CropRequest = str | dict[str, float]
"""A name for a random direction, or a blend of several."""


@dataclass(frozen=True)
class Seen:
    """One person in one photo. Without `clothes` they wear something never seen again."""

    face: CropRequest | None = None
    clothes: CropRequest | None = None
    tag: str | None = None
    face_px: float = 110
    sharpness: float = 0.8
    face_norm: float = 12
    place: str | None = None
    """Without one, the scene is never seen again."""


def direction(look: CropRequest, cue: str) -> np.ndarray:
    blend = {look: 1.0} if isinstance(look, str) else look
    vector = sum(
        weight * np.random.default_rng(list(f"{cue} {name}".encode())).standard_normal(DIMENSIONS[cue])
        for name, weight in blend.items()
    )
    return vector / np.linalg.norm(vector)


def instances_of(people: list[Seen], salt: str, cues=tuple(DIMENSIONS)) -> Instances:
    vectors = {cue: np.zeros((len(people), DIMENSIONS[cue]), dtype=np.int8) for cue in cues}
    xyxy = np.full((len(people), 3, 4), np.nan, dtype=np.float32)
    quality = np.zeros((len(people), len(QUALITIES)), dtype=np.float32)
    for row, seen in enumerate(people):
        left = row / len(people)
        xyxy[row, :2] = [left, 0.1, left + 0.1, 0.9], [left, 0.1, left + 0.1, 0.25]
        values = {"body_score": 0.99, "body_px": 400, "body_shown": 1}
        if seen.face and "face" in cues:
            xyxy[row, 2] = xyxy[row, 1]
            values |= {"face_score": 0.93, "face_px": seen.face_px, "face_sharpness": seen.sharpness}
            values |= {"face_yaw": 0.1, "face_norm": seen.face_norm}
        quality[row] = [values.get(name, 0) for name in QUALITIES]
        for cue in cues:
            own = f"{salt} {row}"
            look, alike = (seen.face, SAME_FACE) if cue == "face" else (seen.clothes or own, SAME_CLOTHES)
            if cue in ("scene", "surroundings"):
                look, alike, own = seen.place or salt, SAME_PLACE, salt
            if look:
                vector = alike**0.5 * direction(look, cue) + (1 - alike) ** 0.5 * direction(
                    f"noise {own}", cue
                )
                vectors[cue][row] = np.round(vector * 127 / np.abs(vector).max())
    return Instances(xyxy, quality, vectors)


class Album:
    """A recogniser, with the subjects and answers that its caller keeps."""

    def __init__(self, cues=tuple(DIMENSIONS), settling=False, **settings):
        self.cues, self.settling, self.settings = cues, settling, settings
        self.recogniser = Recogniser(cues, **settings)
        self.subjects: dict[str, Subject] = {}
        self.answers: dict[str, tuple[Answer, ...]] = {}
        self.merged: dict[str, str] = {}
        self._seeds = map(str, count())

    def add(
        self, photo_id: str, *people: Seen, at: float | None = None, album: str | None = None, offset_s=0
    ) -> None:
        ids = tuple(f"{photo_id}/{row}" for row in range(len(people)))
        feedback = tuple(Feedback(seen.tag) for seen in people)
        self.put(
            {
                photo_id: Subject(
                    ids, instances_of(list(people), photo_id, self.cues), feedback, at, album, offset_s
                )
            }
        )

    def say(self, photo_id: str, row: int = 0, **feedback) -> None:
        said = list(self.subjects[photo_id].feedback)
        said[row] = Feedback(**feedback)
        self.put({photo_id: replace(self.subjects[photo_id], feedback=tuple(said))})

    def put(self, changed: dict[str, Subject | None]) -> None:
        for photo_id, subject in changed.items():
            self.subjects.pop(photo_id, None)
            self.answers.pop(photo_id, None)
            if subject:
                self.subjects[photo_id] = subject
        self._take(self.recogniser.update(changed, next(self._seeds)))
        if self.settling:
            self.settle()

    def adopt(self, retrained) -> bool:
        update = self.recogniser.adopt(retrained, next(self._seeds))
        if update is not None:
            self._take(update)
        return update is not None

    def settle(self) -> None:
        assert self.adopt(retrain(self.recogniser.snapshot()))

    def restart(self) -> None:
        self.recogniser = Recogniser(self.cues, **self.settings)
        self.recogniser.restore(self.subjects, self.answers)

    def name(self, photo_id: str, row: int = 0) -> str | None:
        return self.answers[photo_id][row].person_id

    def group(self, photo_id: str, row: int = 0) -> str | None:
        return self.answers[photo_id][row].group_id

    def offered(self, photo_id: str, row: int = 0) -> set[str]:
        answer = self.answers[photo_id][row]
        return {answer.person_id, *dict(answer.alternatives)} - {None}

    def _take(self, update: Update) -> None:
        self.answers.update(update.answers)
        self.merged.update(update.merged_groups)
        assert self.answers.keys() == self.subjects.keys()
        self._check()

    def _check(self) -> None:
        """What must be true after every step."""
        state = {
            instance_id: (said, answer)
            for photo_id, subject in self.subjects.items()
            for instance_id, said, answer in zip(
                subject.instance_ids, subject.feedback, self.answers[photo_id], strict=True
            )
        }
        tags = {said.tag for said, _ in state.values() if not said.ignored}
        for said, answer in state.values():
            offered = {answer.person_id, *dict(answer.alternatives)} - {None}
            assert offered <= tags - said.rejected
            assert answer == Answer() or (said.tag is None and not said.ignored)
            assert answer.group_id not in self.merged
            assert answer.group_id is None or answer.person_id is None
            assert (answer.confidence or 0) + sum(dict(answer.alternatives).values()) <= 1 + 1e-6
            person_id, seen = answer.person_id, set()
            while person_id is not None and said.tag != person_id:
                assert answer.person_id == person_id and answer.witness_id not in seen
                seen.add(answer.witness_id)
                said, answer = state[answer.witness_id]
        for photo_id, subject in self.subjects.items():
            names = [answer.person_id for answer in self.answers[photo_id] if answer.person_id]
            assert photo_id == "collage" or len(names) == len(
                set(names) - {said.tag for said in subject.feedback if not said.ignored}
            )
