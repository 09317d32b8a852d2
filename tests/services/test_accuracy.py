"""A sample of each labelled set through `replay`, as one user, at default settings.

`python -m benchmarks.naming` gives the figures of the whole sets.
"""

import random
from datetime import UTC, datetime, timedelta

import pytest

from personrec.evaluation.labels import capture_times, photo_files, read_labels
from personrec.evaluation.scoring import score_groups, score_names
from tests.services.harness import event, last_records, personrec, write_jsonl

# The share of the set that is used, and the least precision and recall there. One occasion may be a hard one.
BARS = {
    "turning": (1 / 3, 0.95, 0.40),
    "campus": (1 / 3, 0.95, 0.40),
    "lighting": (1 / 2, 0.95, 0.45),
    "street": (1, 0.98, 0.65),
    "square": (1, 0.98, 0.75),
    "childhood": (1 / 3, 0.98, 0.80),
    "portraits": (1 / 3, 0.99, 0.98),
    "actors": (1 / 2, 0.99, 0.98),
    "profiles": (1 / 3, 0.98, 0.70),
}
SCENES = ("street", "square")
OCCASIONS = ("turning", "campus", "lighting", *SCENES)
PORTRAYALS = ("actors", "portraits")
CASES = ("collages", "edited-copies", "choir", "distant-faces")
START = datetime(2020, 1, 1, tzinfo=UTC)


def sample_of(folder, share):
    """Labels and files. Occasions, families and people stay whole; of `actors`, the tags and some photos."""
    labels, files = read_labels(folder), photo_files(folder)
    if folder.name == "actors":
        files = sorted({*files[:: round(1 / share)], *(each.file for each in labels if each.role == "tag")})
    elif share < 1:
        kept = sorted({label.person.partition("-")[0] for label in labels})[:: round(1 / share)]
        files = sorted({label.file for label in labels if label.person.partition("-")[0] in kept})
    return [label for label in labels if label.file in files], files


@pytest.fixture(scope="module")
def stages(shared_photos, face_models, tmp_path_factory):
    """The labels, and each stage's records by set. A photo comes again with each new time."""
    folder = tmp_path_factory.mktemp("accuracy")
    samples = {name: sample_of(shared_photos / name, share) for name, (share, *_) in BARS.items()}

    def uploads(name, times):
        stamps = {file: moment.isoformat() for file, moment in times.items()}
        return [
            event("photo.uploaded", name, photo_id=file, uri=f"{name}/{file}", taken_at=stamps.get(file))
            for file in samples[name][1]
        ]

    def tags(name, user=None):
        rows = (label for label in samples[name][0] if label.role == "tag")
        return [
            event("person.tagged", user or name, photo_id=r.file, person_id=r.person, box=r.xyxy, part=r.part)
            for r in rows
        ]

    def spaced(name, gap, shuffled=False):
        files = samples[name][1]
        order = random.Random(0).sample(files, len(files)) if shuffled else files
        return uploads(name, {file: START + place * gap for place, file in enumerate(order)})

    def uploads_of_case(name):
        files = {f"{name}/{file}": "cases" for file in photo_files(shared_photos / "cases" / name)}
        files |= {each["data"]["photo_id"]: "actors" for each in tags("actors")}
        return [
            event("photo.uploaded", name, photo_id=file, uri=f"{root}/{file}") for file, root in files.items()
        ]

    plan = {
        "no times": [*(uploads(name, {}) for name in BARS), *map(tags, OCCASIONS)],
        "days apart": [spaced(name, timedelta(days=1)) for name in OCCASIONS],
        "shuffled": [spaced(name, timedelta(minutes=1), shuffled=True) for name in SCENES],
        "one time": [spaced(name, timedelta()) for name in SCENES],
        "as labelled": [
            *(uploads(name, capture_times(samples[name][0])) for name in (*OCCASIONS, "childhood")),
            *map(tags, BARS.keys() - OCCASIONS),
            *(uploads_of_case(name) + tags("actors", name) for name in CASES),
        ],
    }
    options = {"store": folder / "store", "out": folder / "out", "photo_root": shared_photos}
    results = {}
    for stage, events in plan.items():
        source = write_jsonl(folder / "events", (each for part in events for each in part))
        personrec("replay", source, models=face_models, **options)
        records = last_records(folder / "out")
        results[stage] = {
            name: {file: r["people"] for (user, file), r in records.items() if user == name}
            for name in (*BARS, *CASES)
        }
    return {name: labels for name, (labels, _) in samples.items()}, results


def score(stages, stage, name, scoring=score_names):
    print(name, stage, result := scoring(stages[0][name], stages[1][stage][name]))
    return result


def case(stages, folder):
    records = stages[1]["as labelled"][folder]
    return {file: people for file, people in records.items() if file.startswith(f"{folder}/")}


def names(people):
    return sorted(person["person_id"] for person in people if person["person_id"])


@pytest.mark.parametrize("name", BARS)
def test_names_are_precise_and_most_people_get_one(stages, name):
    result = score(stages, "as labelled", name)
    assert result.precision >= BARS[name][1]
    assert result.recall >= BARS[name][2]


@pytest.mark.parametrize("name", OCCASIONS)
@pytest.mark.parametrize("stage", ["no times", "days apart"])
def test_outside_an_occasion_clothes_and_poor_faces_mislead_nobody(stages, stage, name):
    assert score(stages, stage, name).precision >= 0.95


@pytest.mark.parametrize("name", SCENES)
@pytest.mark.parametrize("stage", ["shuffled", "one time"])
def test_a_scene_needs_no_order_and_no_seconds(stages, stage, name):
    result = score(stages, stage, name)
    assert result.precision >= 0.95
    assert result.recall >= 0.55


@pytest.mark.parametrize("name", PORTRAYALS)
def test_with_no_tags_recurring_people_form_groups(stages, name):
    result = score(stages, "no times", name, score_groups)
    assert result.precision >= 0.99
    assert result.recall >= 0.90


def test_each_face_of_a_collage_is_named(stages):
    strips = [names(people) for people in case(stages, "collages").values()]
    assert [(len(each), len(set(each))) for each in strips] == [(4, 1)] * 3


def test_edited_copies_share_their_names_and_make_no_group(stages):
    records = case(stages, "edited-copies")
    assert not any(person["group_id"] for people in records.values() for person in people)
    assert all(
        names(people) == names(records[file.replace("/edited-", "/")]) for file, people in records.items()
    )
    assert any(map(names, records.values()))


def test_the_back_row_of_a_choir_is_named(stages):
    [people] = case(stages, "choir").values()
    assert len(people) >= 150
    assert len(names(people)) == 4


def test_distant_faces_are_named(stages):
    small = [
        person
        for people in case(stages, "distant-faces").values()
        for person in people
        if person["head_box"][3] - person["head_box"][1] < 0.07
    ]
    assert len(names(small)) >= 11
