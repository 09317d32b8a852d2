"""Every protocol that a labelled set or a pair list allows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from personrec.arrays import unit
from personrec.errors import SetupError
from personrec.evaluation.extracted import Extracted
from personrec.evaluation.figures import Numbers, Results
from personrec.evaluation.paper.methods import Paper
from personrec.evaluation.protocols.breakdowns import breakdowns
from personrec.evaluation.protocols.closed_world import closed_world
from personrec.evaluation.protocols.duplicates import duplicates_across
from personrec.evaluation.protocols.open_world import open_world
from personrec.evaluation.protocols.splits import both_ways, splits_of
from personrec.evaluation.protocols.verification import FLAWS, repaired, verify
from personrec.evaluation.sets.labelled import LabelledSet
from personrec.evaluation.sets.pair_files import Pair, PairList
from personrec.evaluation.study import Study, main_people
from personrec.models.calibration import Calibration, committed, log_odds
from personrec.models.tuning import Tuning
from personrec.recognition.features import Feedback, PhotoFeatures
from personrec.recognition.gallery import Gallery
from personrec.recognition.pairs import face_features
from personrec.vision.instances import Instances

_SPLIT_NEEDS = {
    "album": "two people who are each in two albums",
    "time": "two people with two capture times each",
    "day": "two people with five sightings on each side of a change of day",
}


def evaluate_set(
    labelled: LabelledSet, extracted: Extracted, tuning: Tuning | None, target_precision: float, draws: int
) -> Results:
    versions = replace(extracted.bundle, tuning=tuning).cue_versions
    study = Study(labelled, extracted, tuning)
    splits = splits_of(study)
    if not splits and not any(label.role == "probe" for label in study.labels):
        raise SetupError(f"Nobody is labelled twice in {labelled.root}, so there is nothing to recognise.")
    paper = Paper(study)
    lambdas = _validated(Study(labelled.validation, extracted, tuning)) if labelled.validation else {}
    closed = {
        name: closed_world(study, paper, folds, target_precision, lambdas.get(name))
        for name, folds in splits.items()
    }
    lacking = [
        f"There is no {name} split: it needs {need}."
        for name, need in _SPLIT_NEEDS.items()
        if name not in splits and not labelled.splits
    ]
    return {
        "cue_versions": versions,
        "target_precision": target_precision,
        "photos": len(study.glances),
        "sightings": len(study.labels),
        "people": len(set(study.people)),
        "notes": [*study.notes, *lacking],
        "open_world": open_world(study, paper, target_precision, lambdas.get("original")),
        "closed_world": {name: each.results for name, each in closed.items()},
        "breakdowns": breakdowns(study, next(iter(closed.values())), draws) if closed else {},
    }


def _validated(study: Study) -> dict[str, float]:
    """Each split's best λ on a validation set."""
    if not (study.extracted.bundle.has_faces and study.extracted.bundle.has_bodies):
        return {}
    paper, everybody = Paper(study), np.ones(len(study.labels), dtype=bool)
    return {name: paper.search(both_ways(folds), everybody) for name, folds in splits_of(study).items()}


def evaluate_pairs(listed: PairList, extracted: Extracted, tuning: Tuning | None, strict: bool) -> Results:
    if not extracted.bundle.has_faces:
        raise SetupError("Without an occasion only faces name people, so pairs need --cues face or all.")
    versions = replace(extracted.bundle, tuning=tuning).cue_versions
    glances, unreadable = extracted.glances(listed.root, _files(listed.pairs))
    readable = [pair for pair in listed.pairs if pair.first in glances and pair.second in glances]
    pairs, dropped = repaired(readable, {file: glance.digest for file, glance in glances.items()})
    flaws = [f"{count} pairs {FLAWS[flaw]}" for flaw, count in dropped.items() if count]
    if strict and flaws:
        raise SetupError(
            f"The list is refused: {'; '.join(flaws)}. Without --strict-pairs they are left out."
        )
    files = _files(pairs)
    people = main_people(listed.root, files, extracted)
    people = replace(people, cues=replace(extracted.bundle, tuning=tuning).project(people.cues))
    row_of = {file: row for row, file in enumerate(files)}
    ends = np.array([(row_of[pair.first], row_of[pair.second]) for pair in pairs]).T
    scores = {}
    for name, vectors in sorted(people.cues.items()):
        first, second = unit(vectors)[ends]
        present = first.any(axis=1) & second.any(axis=1)
        scores["face_only" if name == "face" else name] = np.where(present, (first * second).sum(1), np.nan)
    scores["ours"] = _face_odds(people, ends, tuning.calibration if tuning else committed())
    methods: Mapping[str, Results] = {name: verify(each, pairs) for name, each in scores.items()}
    uses = ((file, pair.fold or 0) for pair in pairs for file in pair[:2])
    return {
        "cue_versions": versions,
        "photos": len(files),
        "people": len({file.rpartition("/")[0] for file in files}),
        "notes": [*listed.notes, *unreadable, *(f"{flaw}, and were left out." for flaw in flaws)],
        "verification": {
            **methods["ours"],
            "pairs": len(pairs),
            "folds": len({pair.fold for pair in pairs}),
            "pairs_without_a_face": int(np.isnan(scores["ours"]).sum()),
            "dropped": dropped,
            "duplicates": duplicates_across(uses, glances),
            "methods": methods,
        },
    }


def _files(pairs: Sequence[Pair]) -> list[str]:
    return sorted({file for pair in pairs for file in (pair.first, pair.second)})


def _face_odds(people: Instances, ends: np.ndarray, calibration: Calibration) -> Numbers:
    """The recogniser's log-odds that two faces are one person; NaN where it would not use one of them."""
    ids = tuple(map(str, range(len(people))))
    gallery = Gallery.of({"": PhotoFeatures(ids, people, (Feedback(),) * len(ids))}, calibration)
    first, second = gallery[ends[0]], gallery[ends[1]]
    odds = log_odds(calibration.face, face_features(first, second, np.vecdot(*map(gallery.faces, ends))))
    return np.where(np.minimum(first["face_trust"], second["face_trust"]) > 0, odds, np.nan)
