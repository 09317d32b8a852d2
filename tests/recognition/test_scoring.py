"""The scoring of labelled sets, on cases small enough to work out by hand."""

import pytest

from personrec.errors import SetupError
from personrec.evaluation.labels import Label, read_labels
from personrec.evaluation.scoring import Score, calibration_error, score_groups, score_names

LEFT, RIGHT = (0.0, 0.0, 0.4, 1.0), (0.6, 0.0, 1.0, 1.0)


def person(box, name=None, confidence=None, group=None, alternatives=()):
    offered = [{"person_id": other, "confidence": chance} for other, chance in alternatives]
    return {
        "box": box,
        "head_box": box,
        "person_id": name,
        "confidence": confidence,
        "group_id": group,
        "alternatives": offered,
    }


@pytest.mark.parametrize("part", ["body", "face"])
def test_misses_cost_recall_and_named_strangers_cost_precision(part):
    labels = [
        Label("a", "anna", LEFT, part, "tag"),
        Label("a", "anna", (0.0, 0.0, 0.45, 1.0), part, "probe"),
        Label("b", "anna", LEFT, part, "probe"),
        Label("c", "anna", LEFT, part, "probe"),
        Label("c", "other", RIGHT, part, "stranger"),
    ]
    records = {
        "a": [person(LEFT, "anna")],
        "b": [person(RIGHT, "unscored"), person(LEFT, "anna")],
        "c": [person(RIGHT, "anna")],
    }
    assert score_names(labels, records) == Score(right=1, given=2, wanted=3)


def test_groups_are_scored_by_pairs():
    rows = [("anna", "g"), ("anna", "g"), ("anna", None), ("ben", "g")]
    labels = [Label(str(file), name, LEFT, "body", "stranger") for file, (name, _) in enumerate(rows)]
    records = {str(file): [person(LEFT, group=group)] for file, (_, group) in enumerate(rows)}
    assert score_groups(labels, records) == Score(right=1, given=3, wanted=3)


def test_calibration_error_counts_offered_names_too():
    labels = [Label(file, "anna", LEFT, "body", "probe") for file in "abc"]
    records = {
        "a": [person(LEFT, "anna", 0.95)],
        "b": [person(LEFT, "ben", 0.95)],
        "c": [person(LEFT, alternatives=[("anna", 0.4)])],
    }
    assert calibration_error(labels, records) == pytest.approx((0.9 + 0.6) / 3)


def test_a_bad_line_of_labels_is_named(tmp_path):
    lines = ["file,person,x1,y1,x2,y2,part,role,taken_at", "a.jpg,anna,0,0,1,1,face,tag,2020-01-01T00:00:00"]
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    assert read_labels(tmp_path)[0].taken_at.timestamp() == 1577836800
    (tmp_path / "labels.csv").write_text("\n".join([*lines, "b.jpg,anna,0,0,1,1,foot,tag,"]))
    with pytest.raises(SetupError, match="Line 3"):
        read_labels(tmp_path)
