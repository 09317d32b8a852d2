from pathlib import Path

import numpy as np
import pytest

from personrec.arrays import unit
from personrec.errors import SetupError
from personrec.evaluation.figures import deal
from personrec.evaluation.study import Study
from personrec.evaluation.training.attributes import Attributes
from personrec.evaluation.training.examples import TEST, Examples, occasions_of
from personrec.evaluation.training.projections import ACROSS, WITHIN, average_precision, judge
from personrec.evaluation.training.train import train
from personrec.models.calibration import committed
from personrec.vision.instances import Instances
from tests.evaluation.made_up import MadeUp, noise
from tests.recognition.album import DIMENSIONS, Seen

PEOPLE, SHOTS = 32, 6


def portraits(glare=0.0, altered=()):
    """Undated photos. Glare moves every face along the same four directions, by chance amounts."""
    world, labels = MadeUp(), []
    for person in (f"p{number}" for number in range(PEOPLE)):
        for file in (f"{person}/{shot}" for shot in range(SHOTS)):
            world.add(file, Seen(f"other {file}" if person in altered else person))
            world.add_to_cue(file, "face", glare * noise(file, 1, 4) @ noise("glare", 4, DIMENSIONS["face"]))
            labels.append(world.label(file, person))
    return Study(world.set_of(labels), world)


@pytest.fixture(scope="module")
def glared():
    return train([portraits(glare=1.2)], None, 0.98)


def test_a_projection_that_gains_on_other_people_is_kept_and_helps_the_product(glared):
    tuning, results = glared

    assert results["kept"] == {"face": "identity"} and list(tuning.projections) == ["face"]
    assert results["cues"]["face"]["identity"][ACROSS]["gain"].low > 0.1
    assert results["test"]["verdict"] == "better"
    assert results["test"]["tuned"]["precision"].value == 1


def test_weights_that_the_photos_cannot_teach_stay_the_defaults(glared):
    tuning, results = glared

    assert tuning.calibration.occasion == committed().occasion
    assert tuning.calibration.face != committed().face
    assert "No two photos share an occasion" in results["notes"][-1]


def test_the_test_people_leave_no_trace_in_the_file(glared):
    study = portraits()
    tested = set(study.people[deal(study.people, TEST + 1) == TEST])

    assert train([portraits(glare=1.2, altered=tested)], None, 0.98)[0].id == glared[0].id


def test_nothing_is_kept_where_there_is_nothing_to_gain():
    tuning, results = train([portraits()], None, 0.98)

    assert not tuning.projections
    assert results["test"]["verdict"] == "no clear difference"


def test_too_few_people_are_refused():
    world = MadeUp()
    world.add("a", Seen("a"))

    with pytest.raises(SetupError, match="Training needs 16 people"):
        train([Study(world.set_of([world.label("a", "a")]), world)], None, 0.98)


def test_attributes_learnt_on_some_people_sharpen_the_head_cue_of_others():
    world, labels, looks = MadeUp(), [], noise("attributes", 4, DIMENSIONS["head"])

    def add(file, number):
        has = np.array([number >> bit & 1 for bit in range(4)])
        world.add(file, Seen())
        world.add_to_cue(file, "head", 0.2 * (2 * has[None] - 1) @ looks)
        return has

    for number in range(PEOPLE):
        for file in (f"p{number}/{shot}" for shot in range(4)):
            add(file, number)
            labels.append(world.label(file, f"p{number}", at=len(labels)))
    files = [f"labelled/{number}" for number in range(160)]
    values = np.array([add(file, number) for number, file in enumerate(files)]).astype(str)
    instances = Instances.join([world.photos[file] for file in files])
    attributes = Attributes(
        list(map(Path, files)), np.array(files), dict(zip("abcd", values.T, strict=True)), instances
    )
    axes = attributes.axes("head", np.ones(len(files), dtype=bool))

    judged = judge(Examples.of([Study(world.set_of(labels), world)]), "head", ["attributes"], lambda *_: axes)

    accuracy = {name: each["accuracy"] for name, each in attributes.accuracies().items()}
    assert accuracy["head, a"]["learnt"].low > 0.9 and accuracy["head, a"]["chance"].value == 0.5
    assert accuracy["upper, a"]["learnt"].value < 0.65
    assert np.linalg.norm(unit(looks) @ axes.T, axis=1).min() > 0.85
    assert judged["attributes"][WITHIN]["gain"].low > 0


def test_average_precision_counts_only_what_may_be_compared():
    same, among = np.array([[1, 1, 0, 1]] * 2, bool), np.array([[0, 1, 1, 1], [1, 1, 0, 1]], bool)

    first, second = average_precision(np.array([[1.0, 0.9, 0.8, 0.7]] * 2), same, among)

    assert first == pytest.approx((1 + 2 / 3) / 2) and np.isnan(second)


def test_sightings_without_a_time_share_no_occasion():
    first, unknown, second, later, also_unknown = occasions_of(np.array([0, np.nan, 60, 1e6, np.nan]))

    assert first == second and len({first, unknown, later, also_unknown}) == 4
