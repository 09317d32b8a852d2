"""Real relatives and strangers, by their faces alone."""

import numpy as np
import pytest

from benchmarks.naming import with_rejections
from personrec.evaluation.extracted import Extracted
from personrec.evaluation.fairness import STRANGERS, Portrait, strangers
from personrec.evaluation.scoring import score_names
from personrec.evaluation.sets.layouts import open_set
from personrec.evaluation.sets.tables import read_table
from personrec.evaluation.study import Study


@pytest.fixture(scope="module")
def extracted(face_models, cache_dir):
    return Extracted("face", cache_dir, face_models)


def test_relatives_are_mostly_told_apart_and_a_rejection_teaches(extracted, shared_photos):
    trial = Study(open_set(shared_photos / "relatives", None, extracted), extracted).trial()
    before, after = (score_names(trial.labels, each.settle()) for each in (trial, with_rejections(trial)))
    assert (before.precision >= 0.89, before.recall >= 0.70) == (True, True), before
    assert (after.precision >= 0.95, after.recall >= before.recall - 0.02) == (True, True), after


def test_strangers_of_the_hardest_group_are_rarely_named(extracted, shared_photos):
    folder, random = shared_photos / "attributes", np.random.default_rng(0)
    rows = [
        row for _, row in read_table(folder / "attributes.csv", ["group"]) if row["group"] == "East Asian"
    ]
    found = extracted.people(folder, {row["file"]: () for row in rows})
    trials = [
        strangers([Portrait(file, each, {}) for file, each in found.items()], random) for _ in range(40)
    ]
    assert np.mean([score_names(each.labels, each.settle()).given for each in trials]) <= 0.02 * STRANGERS
