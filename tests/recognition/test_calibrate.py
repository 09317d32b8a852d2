"""The fit learns from labels which evidence to believe."""

from dataclasses import replace

import numpy as np
import pytest

from personrec.evaluation.fitting import fit
from personrec.evaluation.labels import Label
from personrec.evaluation.regression import Sample, regress
from personrec.evaluation.scoring import score_names
from personrec.evaluation.trials import Trial
from personrec.evaluation.variations import retagged
from personrec.models.calibration import committed
from tests.recognition.album import Seen, instances_of


def party(name: str) -> Trial:
    random = np.random.default_rng(list(name.encode()))
    labels, photos = [], {}
    for number in range(20):
        file = f"{name} {number:02}"
        guests = [f"{name} {guest}" for guest in random.choice(6, 3, replace=False)]
        looks = [{guest: 1, f"{file} {guest}": random.random()} for guest in guests]
        photos[file] = instances_of(
            [Seen(look if random.random() < 0.5 else None, look) for look in looks], file
        )
        for guest, box in zip(guests, photos[file].boxes("body").tolist(), strict=True):
            labels.append(Label(file, guest, tuple(box), "body", "stranger"))
    return retagged(Trial.of(labels, photos).spaced(60), random)


def test_a_fit_carries_over_to_other_people():
    other = party("wedding")
    score = score_names(
        other.labels, other.settle(fit([party("birthday")], replace(committed(), face={}, occasion=())))
    )
    assert score.wanted > 10
    assert score.precision == 1
    assert score.recall > 0.8


def test_the_regression_finds_the_weights_of_a_softmax_with_nobody_as_an_option():
    random = np.random.default_rng(0)
    values = random.standard_normal((20_000, 3))
    odds = np.column_stack([2 * values - 1, np.zeros(len(values))])
    chosen = (odds + random.gumbel(size=odds.shape)).argmax(axis=1)
    truth, questions = chosen[:, None] == np.arange(3), np.arange(len(values)).repeat(3)
    sample = Sample({"value": values.ravel()}, truth.ravel(), np.ones(truth.size), questions)
    assert regress([sample], {}) == pytest.approx({"value": 2, "bias": -1}, abs=0.06)
    assert regress([sample._replace(truth=np.zeros(truth.size, bool))], {"value": 5}) == {"value": 5}
