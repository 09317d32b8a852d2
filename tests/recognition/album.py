"""Made-up people and photos: random vectors that are as alike as real cues are."""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from personrec.columns import Codec
from personrec.models.calibration import DEFAULT_TARGET_PRECISION, committed, threshold_for
from personrec.recognition.features import Feedback, PhotoFeatures
from personrec.recognition.gallery import Gallery, cues_of
from personrec.recognition.links import LinkCache, Linker
from personrec.recognition.predictions import Prediction, Recognised
from personrec.recognition.recogniser import CONFIDENCE_STEP, Update, update
from personrec.recognition.retraining import retrain
from personrec.vision.appearance_cues import dimensions
from personrec.vision.instances import QUALITIES, Instances

DIMENSIONS = {"face": 128, **dimensions()}
STORED = Codec(tuple[Prediction, ...], "predictions")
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
    """Photos, and the predictions and links that a library would store for them."""

    def __init__(self, cues=tuple(DIMENSIONS), settling=False, target_precision=DEFAULT_TARGET_PRECISION):
        self.cues, self.settling, self.threshold = cues, settling, threshold_for(target_precision)
        self.photos: dict[str, PhotoFeatures] = {}
        self.predictions: dict[str, tuple[Prediction, ...]] = {}
        self.merged: dict[str, str] = {}
        self.links = LinkCache({}, {})
        self._gallery = Gallery.of({}, committed())
        self._seeds = map(str, count())

    def add(
        self, photo_id: str, *people: Seen, at: float | None = None, album: str | None = None, offset_s=0
    ) -> None:
        ids = tuple(f"{photo_id}/{row}" for row in range(len(people)))
        feedback = tuple(Feedback(seen.tag) for seen in people)
        self.put(
            {
                photo_id: PhotoFeatures(
                    ids, instances_of(list(people), photo_id, self.cues), feedback, at, album, offset_s
                )
            }
        )

    def say(self, photo_id: str, row: int = 0, **feedback) -> None:
        said = list(self.photos[photo_id].feedback)
        said[row] = Feedback(**feedback)
        self.put({photo_id: replace(self.photos[photo_id], feedback=tuple(said))})

    def put(self, changed: dict[str, PhotoFeatures | None]) -> None:
        self.photos = {key: photo for key, photo in (self.photos | changed).items() if photo}
        self._update(Gallery.of(self.photos, committed()), list(changed.keys() & self.photos.keys()))
        if self.settling:
            self.settle()

    def retrain(self) -> Recognised:
        return Recognised(self._gallery, retrain(self._linker(self._gallery), self.threshold))

    def adopt(self, retrained: Recognised) -> Update:
        return self._update(self._gallery, [], retrained)

    def settle(self) -> Update:
        """Every record is restated, so that the confidences are exact."""
        return self._update(self._gallery, list(self.photos), self.retrain())

    def name(self, photo_id: str, row: int = 0) -> str | None:
        return self.predictions[photo_id][row].person_id

    def group(self, photo_id: str, row: int = 0) -> str | None:
        return self.predictions[photo_id][row].group_id

    def offered(self, photo_id: str, row: int = 0) -> set[str]:
        prediction = self.predictions[photo_id][row]
        return {prediction.person_id, *dict(prediction.alternatives)} - {None}

    def _linker(self, gallery: Gallery) -> Linker:
        return Linker(gallery, cues_of(self.photos), self.links)

    def _update(self, gallery, restated, retrained=None) -> Update:
        stored, seed = STORED.encode(self.predictions), next(self._seeds)
        found = update(
            self._gallery, stored, self._linker(gallery), self.threshold, seed, restated, retrained
        )
        self.predictions = {key: found.predictions.get(key, self.predictions.get(key)) for key in self.photos}
        self._gallery = gallery
        self.merged.update(found.merged_groups)
        self._check()
        return found

    def _check(self) -> None:
        """What must be true after every step."""
        state = {
            instance_id: (said, prediction)
            for photo_id, photo in self.photos.items()
            for instance_id, said, prediction in zip(
                photo.instance_ids, photo.feedback, self.predictions[photo_id], strict=True
            )
        }
        tags = {said.tag for said, _ in state.values() if not said.ignored}
        for said, prediction in state.values():
            offered = {prediction.person_id, *dict(prediction.alternatives)} - {None}
            assert offered <= tags - said.rejected
            assert prediction == Prediction() or (said.tag is None and not said.ignored)
            assert prediction.group_id not in self.merged
            assert prediction.group_id is None or prediction.person_id is None
            assert (prediction.confidence or 0) + sum(
                dict(prediction.alternatives).values()
            ) <= 1 + CONFIDENCE_STEP
            person_id, seen = prediction.person_id, set()
            while person_id is not None and said.tag != person_id:
                assert prediction.person_id == person_id and prediction.witness_id not in seen
                seen.add(prediction.witness_id)
                said, prediction = state[prediction.witness_id]
        for photo_id, photo in self.photos.items():
            names = [
                prediction.person_id for prediction in self.predictions[photo_id] if prediction.person_id
            ]
            assert photo_id == "collage" or len(names) == len(
                set(names) - {said.tag for said in photo.feedback if not said.ignored}
            )
