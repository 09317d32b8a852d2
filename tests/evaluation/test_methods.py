from dataclasses import replace

import numpy as np
import pytest
from sklearn.svm import LinearSVC

from personrec.errors import SetupError
from personrec.evaluation.evaluate import evaluate_set
from personrec.evaluation.figures import deal
from personrec.evaluation.paper.classifiers import svm
from personrec.evaluation.paper.methods import USUAL_LAMBDA, Paper
from personrec.evaluation.protocols.splits import both_ways, splits_of
from personrec.evaluation.report.document import to_json
from personrec.evaluation.report.pictures import plots
from personrec.evaluation.report.tables import evaluation_tables
from personrec.evaluation.study import Study
from tests.evaluation.made_up import MadeUp, noise
from tests.recognition.album import DAY_S, MINUTE_S, Seen


@pytest.fixture(scope="module")
def two_parties():
    """Six people on two days, in other clothes, with faces hidden in every other photo. p5 is a stranger."""
    world, labels = MadeUp(), []
    for day in (0, 1):
        for shot in range(6):
            for pair in range(3):
                file, people = f"{day}-{shot}-{pair}", [f"p{(2 * pair + shot + n) % 6}" for n in (0, 1)]
                world.add(file, *(Seen(None if shot % 2 else each, f"{each} {day}") for each in people))
                for row, person in enumerate(people):
                    role = "stranger" if person == "p5" else "probe" if day or shot else "tag"
                    at = day * DAY_S + (3 * shot + pair) * MINUTE_S
                    labels.append(world.label(file, person, role, row, at))
    return evaluate_set(world.set_of(labels), world, None, 0.98, draws=1)


def test_clothes_hold_within_a_day_and_faces_across_days(two_parties):
    original, day = (
        {name: figure.value for name, figure in two_parties["closed_world"][split]["accuracy"].items()}
        for split in ("original", "day")
    )

    assert original["b"] > 0.9 > 0.45 > day["b"]
    assert day["face_only"] == pytest.approx(0.5)
    assert day["chance"] == pytest.approx(1 / 6)
    assert day["naeil2"] > day["naeil"]
    assert day["ours"] > 0.9
    assert "There is no album split" in two_parties["notes"][0]


def test_the_open_world_runs_the_controls_and_counts_the_hidden_faces(two_parties):
    world = two_parties["open_world"]

    assert (world["tags"], world["probes"], world["strangers"]) == (5, 55, 12)
    assert world["methods"]["ours"]["right"] == world["methods"]["ours"]["given"] > 50
    assert world["methods"]["face_only"]["recall_at_precision"]["0.99"].value == 25 / 55
    assert [(each["right"], each["given"]) for each in world["controls"].values()] == [(25, 25)] * 2
    assert world["groups"]["precision"].value == 1


def test_breakdowns_separate_the_viewpoints(two_parties):
    breakdowns = two_parties["breakdowns"]

    assert {view: each["accuracy"]["face_only"].value for view, each in breakdowns["viewpoint"].items()} == {
        "frontal": pytest.approx(1, abs=0.2),
        "no face": 0,
    }
    assert breakdowns["across_viewpoints"]["frontal to no face"]["accuracy"]["ours"].value > 0.9
    assert list(breakdowns["head_size"]) == ["32 to 64 px"]
    assert list(breakdowns["samples_per_person"]) == ["1", "2", "3", "5"]
    assert [each["sightings"] for each in breakdowns["per_person"].values()] == [12] * 6
    assert '"ours_interval"' in to_json(breakdowns)


def test_a_missed_detection_counts_against_recall_but_not_recognition_recall():
    class Overlooking(MadeUp):
        def people(self, root, user_boxes):
            found = super().people(root, user_boxes)
            return {
                file: each if user_boxes[file] or file != "a2" else each.take([])
                for file, each in found.items()
            }

    world, labels = Overlooking("face"), []
    for file in ("a0", "a1", "a2", "b0", "b1", "b2"):
        world.add(file, Seen(file[0]))
        labels.append(world.label(file, file[0], "tag" if file[1] == "0" else "probe"))

    results = evaluate_set(world.set_of(labels), world, None, 0.98, draws=0)

    for name in ("ours", "face_only"):
        figures = results["open_world"]["methods"][name]
        assert figures["recall_at_precision"]["0.99"].value == 3 / 4
        assert figures["recognition_recall_at_fppi"]["1"].value == 1
    assert [(each["kind"], each["file"]) for each in results["open_world"]["mistakes"]] == [
        ("not found", "a2")
    ]
    assert results["closed_world"]["original"]["accuracy"]["ours"].value == 1


def test_a_set_in_which_nobody_recurs_is_refused():
    world = MadeUp()
    world.add("a", Seen("a"))

    with pytest.raises(SetupError, match="Nobody is labelled twice"):
        evaluate_set(world.set_of([world.label("a", "a")]), world, None, 0.98, draws=0)


def test_lambda_comes_from_the_other_half_of_the_people():
    """One half's faces mislead, so it wants a small λ, and the other half is the one to get it."""
    world, people = MadeUp(), np.repeat([f"p{n}" for n in range(8)], 4)
    halves, labels = deal(people, 2), []
    for row, person in enumerate(people.tolist()):
        world.add(str(row), Seen(f"shared {row % 3}", person) if halves[row] else Seen(person))
        labels.append(world.label(str(row), person))
    study = Study(world.set_of(labels), world)

    lambdas = Paper(study).lambdas(both_ways(splits_of(study)["original"]))

    assert lambdas[halves == 0].max() < USUAL_LAMBDA <= lambdas[halves == 1].min()


def test_split_files_give_the_folds_and_a_validation_set_gives_lambda():
    world = MadeUp()

    def given(name, misleading):
        labels = []
        for row in range(16):
            file, person = f"{name}{row}", f"{name}{row // 4}"
            world.add(file, Seen(f"shared {row % 3}" if misleading else person, person))
            labels.append(world.label(file, person))
        return replace(
            world.set_of(labels), splits={"day": {each: int(n % 4 > 0) for n, each in enumerate(labels)}}
        )

    labelled = replace(given("test", misleading=False), validation=given("val", misleading=True))

    [(name, split)] = evaluate_set(labelled, world, None, 0.98, draws=0)["closed_world"].items()

    assert (name, split["people"], split["folds"]) == ("day", 4, [4, 12])
    assert max(split["lambda"]) < 1


def test_without_faces_or_times_we_name_nobody_and_the_report_still_stands():
    world, labels = MadeUp("faceless"), []
    for file in ("a0", "a1", "b0", "b1"):
        world.add(file, Seen(clothes=file[0]))
        labels.append(world.label(file, file[0]))

    results = evaluate_set(world.set_of(labels), world, None, 0.98, draws=1)

    accuracy = results["closed_world"]["original"]["accuracy"]
    assert (accuracy["naeil"].value, accuracy["ours"].value, "naeil2" in accuracy) == (1, 0, False)
    assert results["open_world"]["calibration"]["error"] is None
    assert len(list(plots(results))) == 5 and len(list(evaluation_tables(results))) == 5


def test_the_svm_in_the_span_of_its_samples_is_the_plain_one():
    people = np.repeat(list("abcd"), 10)
    vectors = noise("people", 4, 300)[np.arange(40) // 10] + 3 * noise("photos", 40, 300)
    train, test = np.arange(0, 40, 2), np.arange(1, 40, 2)

    plain = LinearSVC(C=1).fit(vectors[train], people[train]).decision_function(vectors[test])

    assert svm(vectors, people)(train, test).scores == pytest.approx(plain.max(axis=1), abs=0.01)
