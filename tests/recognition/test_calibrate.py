"""The fit learns from labels which evidence to believe."""

import numpy as np

from personrec.evaluation.calibrate import fit
from personrec.evaluation.labels import Label
from personrec.evaluation.scoring import score_names
from personrec.evaluation.trials import Trial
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
    return Trial.of(labels, photos).spaced(60).retagged(random)


def test_a_fit_carries_over_to_other_people():
    other = party("wedding")
    score = score_names(other.labels, other.settle(fit([party("birthday")])))
    assert score.wanted > 10
    assert score.precision == 1
    assert score.recall > 0.8
