"""The labelled sets through `replay`, each as one user, at default settings."""

from datetime import UTC, datetime, timedelta

import pytest

from personrec.evaluation.labels import capture_times, photo_files, read_labels
from personrec.evaluation.scoring import score_groups, score_names
from tests.services.harness import event, last_records, personrec, write_jsonl

BARS = {
    "portraits": (0.99, 0.98),
    "actors": (0.99, 0.98),
    "profiles": (0.98, 0.75),
    "street": (0.95, 0.75),
    "square": (0.95, 0.75),
}
SCENES = ("street", "square")
PORTRAYALS = ("actors", "portraits")


@pytest.fixture(scope="module")
def stages(shared_photos, face_models, tmp_path_factory):
    """Each stage's records by set. Photos are uploaded again with other times, so each is read once."""
    folder = tmp_path_factory.mktemp("accuracy")
    labels = {name: read_labels(shared_photos / name) for name in BARS}

    def uploads(name, times):
        files = photo_files(shared_photos / name)
        return [
            event("photo.uploaded", name, photo_id=file, uri=f"{name}/{file}", taken_at=times.get(file))
            for file in files
        ]

    def tags(name):
        rows = (label for label in labels[name] if label.role == "tag")
        return [
            event("person.tagged", name, photo_id=r.file, person_id=r.person, box=r.xyxy, part=r.part)
            for r in rows
        ]

    def days_apart(name):
        files = enumerate(photo_files(shared_photos / name))
        return {
            file: (datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days=day)).isoformat() for day, file in files
        }

    def true_times(name):
        return {file: moment.isoformat() for file, moment in capture_times(labels[name]).items()}

    plan = {
        "no times, and only the scenes tagged": [*(uploads(name, {}) for name in BARS), *map(tags, SCENES)],
        "days apart": [uploads(name, days_apart(name)) for name in SCENES],
        "as labelled": [
            *(uploads(name, true_times(name)) for name in SCENES),
            *map(tags, BARS.keys() - SCENES),
        ],
    }
    options = {
        "store": folder / "store",
        "out": folder / "out",
        "photo_root": shared_photos,
        "models": face_models,
    }
    results = []
    for events in plan.values():
        personrec(
            "replay", write_jsonl(folder / "events", (each for part in events for each in part)), **options
        )
        records = last_records(folder / "out")
        results.append(
            {
                name: {file: r["people"] for (user, file), r in records.items() if user == name}
                for name in BARS
            }
        )
    return labels, *results


@pytest.mark.parametrize("name", BARS)
def test_names_are_precise_and_most_people_get_one(stages, name):
    labels, *_, records = stages
    print(score := score_names(labels[name], records[name]))
    assert score.precision >= BARS[name][0]
    assert score.recall >= BARS[name][1]


@pytest.mark.parametrize("name", SCENES)
@pytest.mark.parametrize("stage", [1, 2], ids=["no times", "days apart"])
def test_outside_an_occasion_clothes_mislead_nobody(stages, stage, name):
    print(score := score_names(stages[0][name], stages[stage][name]))
    assert score.precision >= 0.95


@pytest.mark.parametrize("name", PORTRAYALS)
def test_with_no_tags_recurring_people_form_groups(stages, name):
    labels, untagged, *_ = stages
    print(score := score_groups(labels[name], untagged[name]))
    assert score.precision >= 0.99
    assert score.recall >= 0.90
