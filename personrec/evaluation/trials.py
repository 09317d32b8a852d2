"""Labelled photos put to the recogniser directly, without events or a store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from personrec.evaluation.labels import Label, capture_times
from personrec.evaluation.scoring import Records, pair_labels
from personrec.models.calibration import DEFAULT_TARGET_PRECISION, Calibration
from personrec.recognition.features import Feedback, PhotoFeatures
from personrec.recognition.predictions import Prediction
from personrec.recognition.recogniser import settle
from personrec.vision.geometry import lies_aside, pick
from personrec.vision.instances import Instances


@dataclass(frozen=True)
class Trial:
    """One user's library: photos by file name, and what is true of them."""

    labels: Sequence[Label]
    photos: Mapping[str, Instances]
    times_s: Mapping[str, float]
    said: Mapping[str, Feedback] = field(default_factory=dict)
    """By instance id: the user's answers, beside the tags among the labels."""

    @classmethod
    def of(cls, labels: list[Label], photos: Mapping[str, Instances]) -> Self:
        return cls(labels, photos, {file: time.timestamp() for file, time in capture_times(labels).items()})

    @property
    def cue_names(self) -> frozenset[str]:
        return frozenset(name for instances in self.photos.values() for name in instances.cues)

    def spaced(self, gap_s: float | None, order: Sequence[str] = ()) -> Self:
        """Each photo this long after the last, by name unless an order is given; or with no capture times."""
        files = (order or sorted(self.photos)) if gap_s is not None else []
        return replace(self, times_s={file: number * (gap_s or 0) for number, file in enumerate(files)})

    def untagged(self) -> Self:
        return replace(self, labels=[replace(label, role="stranger") for label in self.labels])

    def features(self) -> dict[str, PhotoFeatures]:
        said = dict(self.said)
        for label in self.labels:
            if label.role == "tag" and (row := pick(self.photos[label.file], label.user_box)) is not None:
                aside = lies_aside(self.photos[label.file], row, label.user_box)
                said[f"{label.file}#{row}"] = Feedback(label.person, aside=aside)
        return {
            file: PhotoFeatures(
                tuple(f"{file}#{row}" for row in range(len(instances))),
                instances,
                tuple(said.get(f"{file}#{row}", Feedback()) for row in range(len(instances))),
                self.times_s.get(file),
            )
            for file, instances in self.photos.items()
        }

    @cached_property
    def truth(self) -> dict[str, Label]:
        """The label of each instance that has one, by instance id."""
        paired = pair_labels(self.labels, self.records({}))
        return {person["instance_id"]: label for label, person in paired if person}

    def settle(
        self, calibration: Calibration | None = None, target_precision: float = DEFAULT_TARGET_PRECISION
    ) -> Records:
        return self.records(self.predictions(calibration, target_precision))

    def predictions(
        self, calibration: Calibration | None = None, target_precision: float = DEFAULT_TARGET_PRECISION
    ) -> dict[str, tuple[Prediction, ...]]:
        return settle(self.features(), calibration, target_precision)

    def records(self, predictions: Mapping[str, Sequence[Prediction]]) -> Records:
        """The fields of output records that scoring reads."""
        return {
            file: [
                _person(photo, row, predictions[file][row] if file in predictions else Prediction())
                for row in range(len(photo.instances))
            ]
            for file, photo in self.features().items()
        }


def _person(photo: PhotoFeatures, row: int, prediction: Prediction) -> dict[str, Any]:
    return {
        "instance_id": photo.instance_ids[row],
        "box": photo.instances.boxes("body")[row].tolist(),
        "head_box": photo.instances.boxes("head")[row].tolist(),
        "person_id": photo.feedback[row].tag or prediction.person_id,
        "confidence": 1.0 if photo.feedback[row].tag else prediction.confidence,
        "group_id": prediction.group_id,
        "alternatives": [{"person_id": name, "confidence": sure} for name, sure in prediction.alternatives],
    }
