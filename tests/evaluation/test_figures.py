import json

import numpy as np
import pytest

from personrec.evaluation.figures import Figure, deal, ratio
from personrec.evaluation.labels import Label
from personrec.evaluation.protocols.outcomes import Outcomes, grouping
from personrec.evaluation.protocols.thresholds import above_tau, sweep
from personrec.evaluation.report.document import to_json
from personrec.evaluation.scoring import calibration_error, score_groups, score_names


def test_the_interval_is_over_people_and_not_over_their_photos():
    right = np.repeat(np.arange(10) < 8, 100)

    few = ratio(right, 1, np.repeat(np.arange(10), 100).astype(str))
    many = ratio(right, 1, np.arange(1000).astype(str))

    assert few.value == many.value == pytest.approx(0.8)
    assert few.high - few.low > 0.35
    assert many.high - many.low == pytest.approx(2 * 1.96 * (0.8 * 0.2 / 1000) ** 0.5, rel=0.15)


def test_there_is_no_figure_without_data():
    assert ratio([], [], np.array([], dtype=str)) is None
    assert ratio([0], [0], np.array(["a"])) is None


def test_dealing_keeps_people_whole_and_spreads_the_much_photographed():
    people = np.array(["a"] * 50 + ["b"] * 50 + list("cdefgh"))

    parts = deal(people, 2)

    assert len(set(zip(people, parts, strict=True))) == 8
    assert np.bincount(parts).tolist() == [53, 53]


def test_json_holds_a_plain_number_with_its_interval_beside_it():
    document = json.loads(to_json({"a": [{"accuracy": Figure(0.5, 0.25, 0.75), "none": None}]}))

    assert document == {"a": [{"accuracy": 0.5, "accuracy_interval": [0.25, 0.75], "none": None}]}


def outcomes(*rows):
    """Each row is a person, a guess and a score. People in capitals are strangers."""
    people, names, scores = map(np.array, zip(*rows, strict=True))
    return Outcomes(people, np.char.islower(people), np.isfinite(scores), names, scores, scores > 0)


def test_the_curves_follow_the_papers_definitions():
    swept = sweep(
        outcomes(("a", "a", 0.9), ("b", "b", 0.7), ("X", "a", 0.7), ("c", "a", 0.6), ("d", "", -np.inf)), 10
    )

    assert swept["curve"]["precision"] == pytest.approx([1, 1, 2 / 3, 2 / 4])
    assert swept["curve"]["fppi"] == pytest.approx([0, 0, 0.1, 0.1])
    assert swept["recall_at_precision"]["0.99"].value == 1 / 4  # No threshold can split the tie.
    assert swept["recognition_recall_at_fppi"]["0.01"].value == 1 / 3
    assert swept["recognition_recall_at_fppi"]["0.1"].value == 2 / 3


def test_tau_is_never_chosen_on_the_people_it_is_applied_to():
    given, taus = above_tau(outcomes(("a", "a", 0.9), ("b", "b", 0.5)), 0.98)

    assert sorted(taus) == [0.5, 0.9]
    assert given.tolist() == [True, False]


def test_figures_agree_with_plain_scoring():
    random, box = np.random.default_rng(0), (0.1, 0.1, 0.5, 0.9)
    labels, records = [], {}
    for number in range(200):
        person, guess = f"p{number % 8}", f"p{number % 8 if random.random() < 0.7 else 0}"
        role = "stranger" if number % 8 > 5 else "tag" if number < 8 else "probe"
        labels.append(Label(str(number), person, box, "body", role))
        offer = {"person_id": guess, "confidence": random.random()}
        unnamed = {"person_id": None, "confidence": None, "alternatives": [offer]}
        found = {"box": box, "group_id": guess if number % 3 else None}
        records[str(number)] = [found | (offer if offer["confidence"] > 0.5 else unnamed)] * (number % 11 > 0)
    people = np.array([label.person for label in labels])

    scored, groups = Outcomes.of(labels, people, records), grouping(labels, people, records)

    for ours, plain in ((scored.naming(), score_names), (groups, score_groups)):
        expected = plain(labels, records)
        assert 0 < expected.precision < 1
        assert (ours["precision"].value, ours["recall"].value) == pytest.approx(
            (expected.precision, expected.recall)
        )
    assert scored.calibration()["error"].value == pytest.approx(calibration_error(labels, records))
