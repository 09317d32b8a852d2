"""Attribute labels, and the directions of a cue that tell them apart."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.linalg import orth
from sklearn.linear_model import LogisticRegression

from personrec.arrays import Floats, unit
from personrec.errors import SetupError
from personrec.evaluation.extracted import Extracted
from personrec.evaluation.figures import Mask, Names, Results, deal, ratio
from personrec.evaluation.sets.tables import read_table, same_spelling
from personrec.evaluation.study import main_people
from personrec.vision.instances import Instances

ATTRIBUTE_CUES = ("head", "upper")
MIN_EXAMPLES = 5
"""A rarer value is not learnt."""
_FOLDS = 5


@dataclass(frozen=True, slots=True)
class Attributes:
    """One row for each photo; "" is an unknown value."""

    paths: Sequence[Path]
    people: Names
    values: Mapping[str, Names]
    instances: Instances

    def axes(self, cue: str, among: Mask) -> Floats:
        """An orthonormal basis of the classifiers' weights. It keeps no name of an attribute or value."""
        weights = [model.coef_ for _, model in self._classifiers(cue, among)]
        size = self.instances.cues[cue].shape[1]
        return np.asarray(orth(np.vstack(weights).T, 1e-4).T if weights else np.zeros((0, size)), np.float32)

    def accuracies(self) -> Results:
        """Of each attribute on people that its classifier has not seen, beside the commonest value's."""
        folds, results = deal(self.people, _FOLDS), {}
        for cue in ATTRIBUTE_CUES:
            vectors = unit(self.instances.cues[cue])
            guesses = {name: np.zeros_like(values) for name, values in self.values.items()}
            for fold in np.unique(folds):
                for name, model in self._classifiers(cue, folds != fold):
                    guesses[name][folds == fold] = model.predict(vectors[folds == fold])
            for name, values in self.values.items():
                if (asked := (values != "") & (guesses[name] != "") & vectors.any(axis=1)).any():
                    [(commonest, _)] = Counter(values[asked].tolist()).most_common(1)
                    ways = {"chance": commonest, "learnt": guesses[name][asked]}
                    accuracy = {
                        way: ratio(each == values[asked], 1, self.people[asked]) for way, each in ways.items()
                    }
                    results[f"{cue}, {name}"] = {"tests": int(asked.sum()), "accuracy": accuracy}
        return results

    def _classifiers(self, cue: str, among: Mask) -> Iterator[tuple[str, LogisticRegression]]:
        vectors = unit(self.instances.cues[cue])
        for name, values in self.values.items():
            known = among & (values != "") & vectors.any(axis=1)
            common = [
                value for value, count in Counter(values[known].tolist()).items() if count >= MIN_EXAMPLES
            ]
            if len(common) > 1:
                rows = known & np.isin(values, common)
                yield name, LogisticRegression(C=10, max_iter=1000).fit(vectors[rows], values[rows])


def read_attributes(path: Path, photos: Path, extracted: Extracted) -> Attributes:
    """Every column but `file` and `person` is an attribute of whom the photo is of."""
    if not extracted.bundle.has_bodies:
        raise SetupError("Attributes tune the head and upper-body cues, which --cues face leaves out.")
    rows = []
    for where, row in read_table(path, ["file"]):
        if not (photos / row.get("file", "")).is_file():
            raise SetupError(f"{where} names no photo in {photos}; correct it, or give --attribute-photos.")
        rows.append(row)
    files = [row.pop("file") for row in rows]
    people = np.array([same_spelling(row.pop("person", file)) for row, file in zip(rows, files, strict=True)])
    names = dict.fromkeys(name for row in rows for name in row)
    if not names:
        raise SetupError(f"{path} has no attribute values; add a column for each attribute.")
    if unreadable := extracted.glances(photos, files)[1]:
        raise SetupError(f"{path} cannot be used until this row is removed: {unreadable[0]}")
    values = {name: np.array([same_spelling(row.get(name, "")).lower() for row in rows]) for name in names}
    paths = [(photos / file).resolve() for file in files]
    return Attributes(paths, people, values, main_people(photos, files, extracted))
