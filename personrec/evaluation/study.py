"""A labelled set with its features. Every array has one row for each label."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from personrec.errors import SetupError
from personrec.evaluation.extracted import Extracted
from personrec.evaluation.figures import Names, Numbers
from personrec.evaluation.labels import Label, capture_times
from personrec.evaluation.scoring import pair_labels
from personrec.evaluation.sets.labelled import LabelledSet, rows_by, with_roles
from personrec.evaluation.trials import Trial
from personrec.models.tuning import Tuning, project
from personrec.vision.geometry import pick
from personrec.vision.instances import PARTS, Instances, UserBox


class Study:
    def __init__(self, labelled: LabelledSet, extracted: Extracted, tuning: Tuning | None = None) -> None:
        self.labelled, self.extracted, self.tuning = labelled, extracted, tuning
        self.glances, unreadable = extracted.glances(labelled.root, labelled.files)
        self.notes = [*labelled.notes, *unreadable]
        self.given = [label for label in labelled.labels if label.file in self.glances]
        """The labels as they were read; `labels` has roles even where these have none."""
        self.labels = self.given
        if not any(label.role == "tag" for label in self.given):
            self.labels = with_roles(self.given)
            self.notes.append(
                "No label is a tag, so tags, probes and strangers were chosen for the open world."
            )
        if not self.labels:
            raise SetupError(f"No labelled photo in {labelled.root} can be read. {''.join(unreadable[:1])}")
        # Each stranger without a name is somebody else. No real name starts with a space.
        self.people: Names = np.array([each.person or f" {row}" for row, each in enumerate(self.labels)])
        self.times_s = {file: each.taken_at_s for file, each in self.glances.items() if each.taken_at_s}
        self.times_s |= {file: time.timestamp() for file, time in capture_times(self.labels).items()}

    @property
    def label_times_s(self) -> Numbers:
        return np.array([self.times_s.get(label.file, np.nan) for label in self.labels])

    def photos_given(self, labels: Iterable[Label]) -> dict[str, Instances]:
        """Each photo's people, with the tuning applied, once the user has drawn these boxes."""
        user_boxes: dict[str, list[UserBox]] = {file: [] for file in self.glances}
        for label in labels:
            user_boxes[label.file].append(label.user_box)
        found = self.extracted.people(self.labelled.root, user_boxes)
        projections = self.tuning.projections if self.tuning else {}
        return {
            file: replace(instances, cues=project(instances.cues, projections))
            for file, instances in found.items()
        }

    def trial(self) -> Trial:
        return Trial.of(self.labels, self.photos_given(each for each in self.labels if each.role == "tag"))

    @cached_property
    def photos(self) -> dict[str, Instances]:
        """With everybody who is labelled, found by the detectors or not."""
        return self.photos_given(self.labels)

    @cached_property
    def rows(self) -> list[int]:
        """Each label's row in its photo."""
        return rows_of(self.labels, self.photos)

    @cached_property
    def instances(self) -> Instances:
        pairs = zip(self.labels, self.rows, strict=True)
        return Instances.join([self.photos[label.file].take([row]) for label, row in pairs])

    @cached_property
    def fixed_regions(self) -> Instances:
        """Around the labelled head where there is one, else around the product's."""
        xyxy = self.instances.xyxy.copy()
        for row, label in enumerate(self.labels):
            if label.part == "head":
                xyxy[row, PARTS.index("head")] = label.xyxy
        boxed, by_file = replace(self.instances, xyxy=xyxy), rows_by(label.file for label in self.labels)
        described = self.extracted.fixed_regions(
            self.labelled.root, {file: boxed.take(rows) for file, rows in by_file.items()}
        )
        order = np.argsort(np.concatenate(list(by_file.values())))
        return Instances.join([described[file] for file in by_file]).take(order.tolist())


def rows_of(labels: Sequence[Label], photos: Mapping[str, Instances]) -> list[int]:
    """The row that scoring pairs with each label, or else the one that a tag would pick."""
    records = Trial([], photos, {}).records({})
    rows = [
        records[label.file].index(person) if person else pick(photos[label.file], label.user_box)
        for label, person in pair_labels(labels, records)
    ]
    for label, row in zip(labels, rows, strict=True):
        if row is None:
            raise SetupError(
                f"The box {label.xyxy} in {label.file} is covered by another; remove one of them."
            )
    return [row for row in rows if row is not None]


def main_people(root: Path, files: Sequence[str], extracted: Extracted) -> Instances:
    """One row for each file: whom the photo is of."""
    heads = extracted.main_heads(root, files)
    labels = [Label(file, "", heads[file].xyxy, heads[file].part, "probe") for file in files]
    photos = extracted.people(root, {file: [head] for file, head in heads.items()})
    rows = zip(files, rows_of(labels, photos), strict=True)
    return Instances.join([photos[file].take([row]) for file, row in rows])
