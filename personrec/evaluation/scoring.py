"""How well output records agree with labels."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np

from personrec.evaluation.labels import Label
from personrec.vision.geometry import iou

PersonRecord = Mapping[str, Any]
Records = Mapping[str, Sequence[PersonRecord]]
"""The `people` of each photo's last record, by file name."""

MIN_BODY_IOU = 0.5
CALIBRATION_BINS = 10


@dataclass(frozen=True, slots=True)
class Score:
    right: int
    given: int
    wanted: int

    @property
    def precision(self) -> float:
        return self.right / self.given if self.given else 1.0

    @property
    def recall(self) -> float:
        return self.right / self.wanted if self.wanted else 1.0

    def __str__(self) -> str:
        return f"precision {self.precision:.3f} ({self.right}/{self.given}), recall {self.recall:.3f}"


def pair_labels(labels: Sequence[Label], records: Records) -> list[tuple[Label, PersonRecord | None]]:
    """Each label with the reported person that it means: one to one, best fit first."""
    by_file = defaultdict(list)
    for number, label in enumerate(labels):
        by_file[label.file].append(number)
    paired: dict[int, PersonRecord] = {}
    for file, numbers in by_file.items():
        people = records.get(file, ())
        fits = [
            (-fit, number, place)
            for number in numbers
            for place, person in enumerate(people)
            if (fit := _fit(labels[number], person)) is not None
        ]
        taken = set()
        for _, number, place in sorted(fits):
            if number not in paired and place not in taken:
                paired[number] = people[place]
                taken.add(place)
    return [(label, paired.get(number)) for number, label in enumerate(labels)]


def score_names(labels: Sequence[Label], records: Records) -> Score:
    """A missed detection counts against recall; names on people with no label are not scored."""
    named = [(label, person) for label, person in _asked(labels, records) if person["person_id"] is not None]
    right = sum(_is_right(label, person["person_id"]) for label, person in named)
    return Score(right, len(named), sum(label.role == "probe" for label in labels))


def score_groups(labels: Sequence[Label], records: Records) -> Score:
    """Over pairs of labels: those in one group, against those of one person."""
    grouped = [
        (person["group_id"], label.person)
        for label, person in pair_labels(labels, records)
        if person and person["group_id"] is not None
    ]
    return Score(
        _pairs(grouped), _pairs(group for group, _ in grouped), _pairs(label.person for label in labels)
    )


def calibration_error(labels: Sequence[Label], records: Records) -> float:
    """The expected calibration error of the likeliest name, suggested or not, wherever one is reported."""
    outcomes = []
    for label, person in _asked(labels, records):
        best = person if person["person_id"] is not None else next(iter(person["alternatives"]), None)
        if best is not None:
            outcomes.append((best["confidence"], _is_right(label, best["person_id"])))
    if not outcomes:
        return 0.0
    confidence, right = np.array(outcomes, dtype=float).T
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(outcomes))


def _asked(labels: Sequence[Label], records: Records) -> list[tuple[Label, PersonRecord]]:
    return [
        (label, person) for label, person in pair_labels(labels, records) if person and label.role != "tag"
    ]


def _is_right(label: Label, person_id: str) -> bool:
    return label.role == "probe" and label.person == person_id


def _pairs(keys: Iterable[Hashable]) -> int:
    return sum(comb(count, 2) for count in Counter(keys).values())


def _fit(label: Label, person: PersonRecord) -> float | None:
    box = np.array(label.xyxy, dtype=np.float32)
    if label.part == "body":
        overlap = float(iou(box[None], np.array([person["box"]], dtype=np.float32))[0, 0])
        return overlap if overlap >= MIN_BODY_IOU else None
    centre = np.reshape(person["head_box"], (2, 2)).mean(axis=0)
    if (centre < box[:2]).any() or (centre > box[2:]).any():
        return None
    return 1 - float(np.linalg.norm(centre - (box[:2] + box[2:]) / 2))
