"""A library's records held against labels: names, calibration and groups, each with its interval."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple, Self

import numpy as np

from personrec.evaluation.figures import Figure, Mask, Names, Numbers, Results, divide, ratio, totals
from personrec.evaluation.labels import Label
from personrec.evaluation.product import guesses_of
from personrec.evaluation.scoring import CALIBRATION_BINS, Records, pair_labels


class Outcomes(NamedTuple):
    """One row for each probe and stranger."""

    people: Names
    probe: Mask
    detected: Mask
    names: Names
    scores: Numbers
    given: Mask
    """Whether the name was suggested."""

    @classmethod
    def of(cls, labels: Sequence[Label], people: Names, records: Records) -> Self:
        asked = np.array([label.role != "tag" for label in labels])
        paired = [(label, found) for label, found in pair_labels(labels, records) if label.role != "tag"]
        return cls(
            people[asked],
            np.array([label.role == "probe" for label, _ in paired], dtype=bool),
            np.array([found is not None for _, found in paired], dtype=bool),
            *guesses_of(found for _, found in paired),
            np.array([bool(found and found["person_id"]) for _, found in paired], dtype=bool),
        )

    def within(self, prefix: str) -> Self:
        """With every name made particular to one library, so that several can be pooled."""
        return self._replace(people=np.char.add(prefix, self.people), names=np.char.add(prefix, self.names))

    @property
    def right(self) -> Mask:
        matches: Mask = self.names == self.people
        return self.probe & matches

    def naming(self) -> Results:
        """Precision is 1 where no name was given."""
        right = self.given & self.right
        return {
            "right": int(right.sum()),
            "given": int(self.given.sum()),
            "probes": int(self.probe.sum()),
            "precision": ratio(right, self.given, self.people) or Figure(1, 1, 1),
            "recall": ratio(right, self.probe, self.people),
        }

    def calibration(self) -> Results:
        """Of the likeliest name, suggested or not, wherever one is reported."""
        guessed = np.isfinite(self.scores)
        sure, right, people = self.scores[guessed], self.right[guessed], self.people[guessed]
        bins = np.minimum(sure * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
        masks = [bins == each for each in np.unique(bins)]
        gap = sum((np.abs(totals((sure - right) * mask, people)) for mask in masks), totals(0, people))
        return {
            "error": Figure.of(divide(gap, totals(1, people))),
            "bins": [
                {
                    "guesses": int(m.sum()),
                    "confidence": sure[m].mean(),
                    "right": ratio(right[m], 1, people[m]),
                }
                for m in masks
            ],
        }


def grouping(labels: Sequence[Label], people: Names, records: Records) -> Results:
    """Pairwise precision and recall. Each pair counts half for each of its ends."""
    groups = [found and found["group_id"] for _, found in pair_labels(labels, records)]
    grouped = np.array([bool(group) for group in groups])
    right = _companions(list(zip(groups, people.tolist(), strict=True))) * grouped
    return {
        "precision": ratio(right, _companions(groups) * grouped, people),
        "recall": ratio(right, _companions(people.tolist()), people),
    }


def _companions(keys: Sequence[Hashable]) -> Numbers:
    counts = Counter(keys)
    return np.array([counts[key] - 1 for key in keys], dtype=float)
