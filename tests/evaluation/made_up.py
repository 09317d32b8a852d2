"""Labelled sets of made-up people, whose features come from a table instead of the networks."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from personrec.arrays import unit
from personrec.evaluation.extracted import Extracted, Glance
from personrec.evaluation.labels import Label
from personrec.evaluation.sets.labelled import LabelledSet
from personrec.models.tuning import to_int8
from personrec.vision.instances import Instances
from tests.recognition.album import Seen, instances_of

START_S = 1.7e9


class MadeUp(Extracted):
    def __init__(self, cue_set="all"):
        super().__init__(cue_set, Path("unused"))
        self.photos, self.copies = {}, {}

    def add(self, file, *people: Seen):
        self.photos[file] = instances_of(list(people), file, tuple(self.bundle.cue_versions))

    def label(self, file, person, role="probe", row=0, at=None):
        xyxy = tuple(self.photos[file].boxes("body")[row].tolist())
        taken_at = None if at is None else datetime.fromtimestamp(START_S + at, UTC)
        return Label(file, person, xyxy, "body", role, taken_at)

    def set_of(self, labels):
        return LabelledSet(Path("made-up"), sorted({label.file for label in labels}), labels)

    def add_to_cue(self, file, cue, vectors):
        cues = self.photos[file].cues
        self.photos[file] = replace(self.photos[file], cues={**cues, cue: to_int8(unit(cues[cue]) + vectors)})

    def glances(self, root, files):
        pictures = {file: self.copies.get(file, file) for file in files}
        return {
            file: Glance(each, 400, 300, None, noise(each, 1, 64)[0]) for file, each in pictures.items()
        }, []

    def people(self, root, user_boxes):
        return {file: self.photos[file] for file in user_boxes}

    def fixed_regions(self, root, people):
        def regions(file, rows: Instances):
            appearance = {name: vectors for name, vectors in rows.cues.items() if name != "face"}
            if appearance:
                appearance["f"] = appearance["head"]
            return replace(rows, cues={**appearance, "h_rgb": to_int8(noise(file, len(rows), 48))})

        return {file: regions(file, rows) for file, rows in people.items()}


def noise(seed: str, rows: int, size: int):
    return unit(np.random.default_rng(list(seed.encode())).standard_normal((rows, size)))
