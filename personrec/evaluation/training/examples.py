"""The labelled sightings of several sets as one table, with the people dealt into parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from personrec.evaluation.figures import Names, Numbers, deal
from personrec.evaluation.paper.classifiers import Rows
from personrec.evaluation.study import Study
from personrec.recognition.occasions import OCCASION_S
from personrec.vision.instances import Instances

FOLDS = (0, 1, 2)
"""The parts that are learnt from, each judged by what the other two taught."""
TEST = 3
"""The part that nothing is learnt from or chosen on."""


@dataclass(frozen=True, slots=True)
class Examples:
    """Names are made unique to their set."""

    sets: Rows
    people: Names
    photos: Names
    occasions: Names
    parts: Rows
    instances: Instances

    @classmethod
    def of(cls, studies: Sequence[Study]) -> Self:
        sets = np.repeat(np.arange(len(studies)), [len(study.labels) for study in studies])
        prefixes = np.char.add(sets.astype(str), "/")
        columns: Mapping[str, list[Names]] = {
            "people": [study.people for study in studies],
            "photos": [np.array([label.file for label in study.labels]) for study in studies],
            "occasions": [occasions_of(study.label_times_s) for study in studies],
        }
        named = {name: np.char.add(prefixes, np.concatenate(values)) for name, values in columns.items()}
        # Each set starts at another part, so that the last part is not always the smallest.
        parts = [(deal(study.people, TEST + 1) + place) % (TEST + 1) for place, study in enumerate(studies)]
        instances = Instances.join([study.instances for study in studies])
        return cls(sets=sets, parts=np.concatenate(parts), instances=instances, **named)


def occasions_of(times_s: Numbers) -> Names:
    """A long gap starts another occasion, and a sighting with no time is in one of its own."""
    order = np.argsort(times_s, kind="stable")
    numbers = np.cumsum(~(np.diff(times_s[order], prepend=np.nan) <= OCCASION_S))
    return numbers[np.argsort(order)].astype(str)
