"""The paper's breakdowns of one closed-world split."""

from collections.abc import Iterable, Mapping
from itertools import pairwise

import numpy as np

from personrec.evaluation.figures import Mask, Names, Results, ratio
from personrec.evaluation.paper.classifiers import Method, Rows
from personrec.evaluation.paper.methods import Round, compared
from personrec.evaluation.protocols.closed_world import TwoFolds
from personrec.evaluation.protocols.splits import UNUSED, both_ways
from personrec.evaluation.sets.labelled import rows_by
from personrec.evaluation.study import Study

VIEWPOINTS = ("frontal", "non-frontal", "no face")
MAX_FRONTAL_YAW = 0.5
HEAD_EDGES_PX = (32, 64, 128, 256)
SAMPLES = (1, 2, 3, 5, 10)


def breakdowns(study: Study, split: TwoFolds, draws: int) -> Results:
    used, methods, rounds = split.folds != UNUSED, compared(split.methods), both_ways(split.folds)
    instances, people = study.instances, study.people
    turned = instances.quality_of("face_yaw") > MAX_FRONTAL_YAW
    views = np.array(VIEWPOINTS)[np.where(instances.quality_of("face_score") > 0, turned, 2)]
    heads = instances.boxes("head")
    head_px = (heads[:, 3] - heads[:, 1]) * [study.glances[label.file].height for label in study.labels]
    sizes = [f"{low} to {high} px" for low, high in pairwise((0, *HEAD_EDGES_PX))]
    sizes.append(f"over {HEAD_EDGES_PX[-1]} px")

    def sliced(kinds: Names, order: Iterable[str]) -> Results:
        masks = {kind: used & (kinds == kind) for kind in order}
        return {
            kind: _accuracies({name: right[mask] for name, right in split.right.items()}, people[mask])
            for kind, mask in masks.items()
            if mask.any()
        }

    across = {}
    for view in VIEWPOINTS:
        right, tested = _run(methods, [(train[views[train] == view], test) for train, test in rounds], people)
        for other in VIEWPOINTS:
            if (mask := views[tested] == other).any():
                chosen = {name: each[mask] for name, each in right.items()}
                across[f"{view} to {other}"] = _accuracies(chosen, people[tested[mask]])
    return {
        "viewpoint": sliced(views, VIEWPOINTS),
        "across_viewpoints": across,
        "head_size": sliced(np.array(sizes)[np.digitize(head_px, HEAD_EDGES_PX)], sizes),
        "samples_per_person": _by_samples(methods, rounds, people, draws),
        "per_person": {
            person: {
                "sightings": len(rows),
                "accuracy": {name: float(split.right[name][used][rows].mean()) for name in methods},
            }
            for person, rows in rows_by(people[used].tolist()).items()
        },
    }


def _by_samples(methods: Mapping[str, Method], rounds: list[Round], people: Names, draws: int) -> Results:
    """Up to so many training rows for each person. The draws take the two directions in turn."""
    random = np.random.default_rng(0)
    pools = [[train[rows] for rows in rows_by(people[train].tolist()).values()] for train, _ in rounds]
    most = max(len(rows) for pool in pools for rows in pool)
    results = {}
    for count in (count for count in SAMPLES if count <= most and draws):
        drawn = [
            (
                np.concatenate([random.permutation(rows)[:count] for rows in pools[draw % 2]]),
                rounds[draw % 2][1],
            )
            for draw in range(draws)
        ]
        right, tested = _run(methods, drawn, people)
        results[str(count)] = _accuracies(right, people[tested])
    return results


def _run(methods: Mapping[str, Method], rounds: list[Round], people: Names) -> tuple[dict[str, Mask], Rows]:
    """Whether each test row was named rightly, and those rows. Only people who were trained on are asked."""
    asked = [(train, test[np.isin(people[test], people[train])]) for train, test in rounds]
    asked = [(train, test) for train, test in asked if len(set(people[train])) > 1 and len(test)]
    if not asked:
        return {}, np.zeros(0, dtype=np.int64)
    right = {
        name: np.concatenate([method(train, test).names == people[test] for train, test in asked])
        for name, method in methods.items()
    }
    return right, np.concatenate([test for _, test in asked])


def _accuracies(right: Mapping[str, Mask], people: Names) -> Results:
    return {"tests": len(people), "accuracy": {name: ratio(each, 1, people) for name, each in right.items()}}
