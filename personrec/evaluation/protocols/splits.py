"""Two folds for each person, by the paper's four rules."""

from collections.abc import Callable, Mapping

import numpy as np

from personrec.evaluation.figures import Names, Numbers
from personrec.evaluation.paper.classifiers import Rows
from personrec.evaluation.paper.methods import Round
from personrec.evaluation.sets.labelled import rows_by
from personrec.evaluation.study import Study

UNUSED = -1
NEW_DAY_S = 12 * 3600
MIN_DAY_FOLD = 5

Folds = Rows
"""0, 1 or UNUSED for each label."""


def splits_of(study: Study) -> dict[str, Folds]:
    """Those of the split files, or else all that the metadata allows. A split needs two people."""
    if study.labelled.splits:
        given = sorted(study.labelled.splits.items(), key=lambda split: split[0] != "original")
        splits = {name: np.array([folds.get(each, UNUSED) for each in study.given]) for name, folds in given}
    else:
        albums = np.array([study.labelled.albums.get(label.file, "") for label in study.labels])
        splits = make_splits(study.people, study.label_times_s, albums)
    return {name: folds for name, folds in splits.items() if _is_usable(folds, study.people)}


def make_splits(people: Names, times_s: Numbers, albums: Names) -> dict[str, Folds]:
    random = np.random.default_rng(0)

    def in_time(rows: Rows) -> Rows:
        return rows[np.argsort(times_s[rows], kind="stable")][: np.isfinite(times_s[rows]).sum()]

    rules: Mapping[str, Callable[[Rows], Round]] = {
        "original": lambda rows: _halves(random.permutation(rows)),
        "album": lambda rows: _by_album(rows[albums[rows] != ""], albums),
        "time": lambda rows: _halves(in_time(rows)),
        "day": lambda rows: _by_day(in_time(rows), times_s, random),
    }
    splits = {name: np.full(len(people), UNUSED) for name in rules}
    for name, rule in rules.items():
        for rows in rows_by(people.tolist()).values():
            first, second = rule(np.array(rows))
            if len(first) and len(second):
                splits[name][first], splits[name][second] = 0, 1
    return splits


def both_ways(folds: Folds) -> list[Round]:
    first, second = np.flatnonzero(folds == 0), np.flatnonzero(folds == 1)
    return [(first, second), (second, first)]


def _is_usable(folds: Folds, people: Names) -> bool:
    return len(set(people[folds == 0]) & set(people[folds == 1])) > 1


def _halves(rows: Rows) -> Round:
    return rows[: len(rows) // 2], rows[len(rows) // 2 :]


def _by_album(rows: Rows, albums: Names) -> Round:
    """The largest album first, each into the fold that is smaller so far."""
    folds: tuple[list[int], list[int]] = [], []
    for places in sorted(rows_by(albums[rows].tolist()).values(), key=len, reverse=True):
        min(folds, key=len).extend(places)
    return rows[folds[0]], rows[folds[1]]


def _by_day(rows: Rows, times_s: Numbers, random: np.random.Generator) -> Round:
    """Cut at the change of day that is nearest the middle, and make the folds equal."""
    cuts = np.flatnonzero(np.diff(times_s[rows]) >= NEW_DAY_S) + 1
    sizes = np.minimum(cuts, len(rows) - cuts)
    if sizes.max(initial=0) < MIN_DAY_FOLD:
        return rows[:0], rows[:0]
    before, after = np.split(rows, [cuts[sizes.argmax()]])
    return random.permutation(before)[: sizes.max()], random.permutation(after)[: sizes.max()]
