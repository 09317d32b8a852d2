"""Fits the coefficients that recognition commits: `python -m personrec.evaluation.calibrate PHOTOS`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
import typer
from numpy.typing import NDArray
from platformdirs import user_cache_path
from sklearn.linear_model import LogisticRegression

from personrec.evaluation.extracted import Extracted
from personrec.evaluation.scoring import calibration_error, score_names
from personrec.evaluation.sets.layouts import open_set
from personrec.evaluation.study import Study
from personrec.evaluation.trials import Trial
from personrec.recognition.calibration import FOLDER, Calibration, Features, Weights
from personrec.recognition.classifier import fit_classifier
from personrec.recognition.faces import unit
from personrec.recognition.gallery import Gallery, as_rows
from personrec.recognition.links import find_links, windows
from personrec.recognition.pairs import FACE_PRIOR, face_features
from personrec.recognition.proposals import propose
from personrec.recognition.retraining import one_thread, whole_gallery
from personrec.recognition.sheet import Sheet
from personrec.vision.instances import CueSet

SETS = ("portraits", "actors", "profiles", "street", "square")
ALBUM_GAP_S = 60.0
DRAWS = 8
DRAW_WEIGHT = 0.4
"""Of each draw of a dated set; they all show the same few people."""
NEAR_PHOTOS = 2.7
MAX_FACES = 1500
PAIRS_PER_SET = 1000
"""Neighbouring pairs are far from independent, so no set weighs more than this many matching pairs."""
MAX_BACKDROP = -2.0
"""In video, whoever stands on one spot is mostly one person, so a fit doubts a shared backdrop too little."""


class Sample(NamedTuple):
    features: Features
    truth: NDArray[np.bool_]
    weight: NDArray[np.floating]


def fit(trials: Sequence[Trial]) -> Calibration:
    """Three logistic regressions, each on the output of those before it. The trials share one cue set.

    Dated trials count a second time with their photos a minute apart, so that video does not pass for
    an album; and names are learnt with several draws of tags.
    """
    with one_thread():
        calibration = Calibration(_mean_face(trials), {}, {}, {})
        calibration = replace(calibration, face=_regress(_face_pairs(each, calibration) for each in trials))
        dated = [each for trial in trials if trial.times_s for each in (trial, trial.spaced(ALBUM_GAP_S))]
        pairs = (sample for each in dated for sample in _occasion_pairs(each.untagged(), calibration))
        if occasion := _regress(pairs):
            occasion = {**occasion, "backdrop": min(occasion["backdrop"], MAX_BACKDROP)}
        calibration = replace(calibration, occasion=occasion)
        return replace(calibration, name=_regress(_names(each, calibration) for each in _draws(trials)))


def _regress(samples: Iterable[Sample]) -> Weights:
    kept = [sample for sample in samples if len(sample.truth)]
    if not any(sample.truth.any() for sample in kept) or all(sample.truth.all() for sample in kept):
        return {}
    names = list(kept[0].features)
    model = LogisticRegression(C=10, solver="newton-cholesky").fit(
        np.vstack([np.column_stack([sample.features[name] for name in names]) for sample in kept]).astype(
            float
        ),
        np.concatenate([sample.truth for sample in kept]),
        np.concatenate([sample.weight for sample in kept]),
    )
    values = np.append(model.coef_[0], model.intercept_).round(3).tolist()
    return dict(zip([*names, "bias"], values, strict=True))


def _mean_face(trials: Sequence[Trial]) -> list[float]:
    faces = [each.cues["face"] for trial in trials for each in trial.photos.values() if "face" in each.cues]
    if not faces:
        return []
    return [round(value, 4) for value in unit(unit(np.vstack(faces)).sum(axis=0, keepdims=True))[0].tolist()]


def _labelled(trial: Trial, calibration: Calibration) -> tuple[Gallery, NDArray[np.str_]]:
    """The trial's gallery, and who each row is; an empty name where there is no label."""
    gallery = whole_gallery(trial.subjects(), trial.cue_names, calibration.mean_face)
    people = {gallery.row_of[instance_id]: label.person for instance_id, label in trial.truth().items()}
    return gallery, np.array([people.get(row, "") for row in range(len(gallery.columns))], dtype=str)


def _face_pairs(trial: Trial, calibration: Calibration) -> Sample:
    gallery, who = _labelled(trial, calibration)
    rows = np.flatnonzero((who != "") & (gallery.columns["face_trust"] > 0))[:MAX_FACES]
    first, second = np.triu_indices(len(rows), 1)
    similarity = (gallery.faces[rows] @ gallery.faces[rows].T)[first, second]
    columns, same = gallery.columns[rows], who[rows][first] == who[rows][second]
    matching = min(same.sum(), PAIRS_PER_SET)
    weight = np.where(same, matching / max(same.sum(), 1), matching / FACE_PRIOR / max((~same).sum(), 1))
    return Sample(face_features(columns[first], columns[second], similarity), same, weight)


def _occasion_pairs(trial: Trial, calibration: Calibration) -> Iterator[Sample]:
    gallery, who = _labelled(trial, calibration)
    for window in windows(gallery, np.flatnonzero(who != ""), calibration.face):
        first, second = who[window.rows, None], who[window.around]
        kept = window.comparable & (first != "") & (second != "")
        same = (first == second)[kept]
        # A chain needs only a person's nearby sightings, while a false link can come from anywhere.
        weight = np.where(same, (NEAR_PHOTOS / window.photos_apart[kept]) ** 2, 1)
        yield Sample({name: value[kept] for name, value in window.features.items()}, same, weight)


def _draws(trials: Sequence[Trial]) -> Iterator[Trial]:
    random = np.random.default_rng(0)
    for trial in trials:
        yield trial
        if trial.times_s:
            yield trial.spaced(None)
            for draw in range(DRAWS):
                yield (trial.spaced(ALBUM_GAP_S) if draw % 2 else trial).retagged(random)
        else:
            yield trial.retagged(random)


def _names(trial: Trial, calibration: Calibration) -> Sample:
    gallery, who = _labelled(trial, calibration)
    rows = gallery.untagged()
    links = find_links(gallery, as_rows(rows), calibration)
    proposals = propose(gallery, rows, links, Sheet(), fit_classifier(gallery))
    people = who[as_rows(proposals.rows)]
    kept = people != ""
    right = people == np.array([claim.person_id for claim in proposals.claims], dtype=str)
    features = {name: value[kept] for name, value in proposals.features.items()}
    return Sample(features, right[kept], np.full(kept.sum(), DRAW_WEIGHT if trial.times_s else 1.0))


def main(photos: Path, models: Path | None = None, cache_dir: Path | None = None) -> None:
    """Fit on the labelled sets under PHOTOS, write the calibrations, and score each set left out."""
    extracted = Extracted("all", cache_dir or user_cache_path("personrec"), models)
    found = {name: Study(open_set(photos / name, None, extracted), extracted).trial() for name in SETS}
    for cue_set in get_args(CueSet):
        trials = {name: trial.with_cues(cue_set) for name, trial in found.items()}
        fit(list(trials.values())).write(FOLDER / f"{cue_set}.json")
        for name, trial in trials.items():
            records = trial.settle(fit([other for other in trials.values() if other is not trial]))
            error = calibration_error(trial.labels, records)
            print(f"{cue_set:9}{name:10}{score_names(trial.labels, records)}, calibration error {error:.3f}")


if __name__ == "__main__":
    typer.run(main)
