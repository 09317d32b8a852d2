"""From labelled libraries to a calibration. Each part is fitted on the output of those before it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from personrec.arrays import unit
from personrec.evaluation.figures import Names
from personrec.evaluation.regression import Sample, regress
from personrec.evaluation.trials import Trial
from personrec.evaluation.variations import (
    cut_short,
    few_people,
    few_photos,
    occasions_of,
    retagged,
    shuffled,
)
from personrec.models.calibration import (
    DEFAULT_TARGET_PRECISION,
    Calibration,
    Features,
    Weights,
    threshold_for,
)
from personrec.recognition.gallery import Gallery, cues_of
from personrec.recognition.links import FACE, OCCASION, Linker
from personrec.recognition.pairs import FACE_PRIOR, face_features
from personrec.recognition.predictions import Predictions
from personrec.recognition.propagation import Propagation
from personrec.recognition.retraining import one_thread
from personrec.recognition.windows import Window, occasion_blocks

ROUNDS = 3
DRAWS = 6
ALBUM_DRAWS = 10
"""For each set, shared among its occasions."""
MAX_FACES = 1500
PAIRS_PER_SET = 1000
"""Neighbouring pairs are far from independent, so no set weighs more than this many matching pairs."""
PAIRS_PER_ROW = 12
MAX_OCCASIONS = 16
"""Of each set."""
DRAW_WEIGHT = 0.2
"""The draws of a set all show the same people."""


def fit(trials: Sequence[Trial], start: Calibration, for_faces: Sequence[Trial] = ()) -> Calibration:
    """Whatever the trials cannot teach stays as in `start`. `for_faces` teach only names by face."""
    random = np.random.default_rng(0)
    with one_thread():
        fitted = replace(start, mean_face=_mean_face(trials) or start.mean_face)
        fitted = replace(fitted, face=regress((_face_pairs(each, fitted) for each in trials), start.face))
        libraries = [
            each for trial in trials if "face" in trial.cue_names for each in libraries_of(trial, random)
        ]
        names = (_names(each, fitted, FACE) for each in (*libraries, *for_faces))
        fitted = replace(fitted, face_name=regress(names, start.face_name))
        albums = [each for trial in trials if "body" in trial.cue_names for each in _albums(trial, random)]
        fitted = replace(fitted, occasion=_rounds(albums, fitted, random))
        names = (_names(each, fitted, OCCASION) for each in albums)
        return replace(fitted, occasion_name=regress(names, start.occasion_name))


def libraries_of(trial: Trial, random: Generator) -> Iterator[Trial]:
    """For faces: with other tags, and with a small circle."""
    yield trial
    yield retagged(trial, random, most=20)
    for _ in range(DRAWS):
        yield retagged(trial, random)
        yield retagged(few_people(trial, random, int(random.integers(3, 16))), random)


def _albums(trial: Trial, random: Generator) -> Iterator[Trial]:
    """For occasions: also shuffled, cut short, with few people or photos, and with everybody alone."""
    occasions = list(occasions_of(trial))[:MAX_OCCASIONS]
    for whole in occasions:
        yield whole
        for draw in range(max(2, ALBUM_DRAWS // len(occasions))):
            album = shuffled(whole, random) if draw % 2 else whole
            parts = [
                album,
                cut_short(album, random, random.choice([0.5, 1])),
                few_people(album, random, len(album.labels), alone=True),
                *(few_people(album, random, count, alone=random.random() < 0.5) for count in (1, 2, 3, 5)),
                *(few_photos(album, random, count) for count in (3, 4, 5, 6, 8, 10, 12, 15, 20)),
                *(
                    few_photos(few_people(album, random, people, alone=True), random, count)
                    for people in (2, 12)
                    for count in (6, 16)
                ),
                *(
                    few_photos(each, random, count)
                    for people in (1, 1, 2, 2, 3, 12)
                    for each in [few_people(album, random, people, alone=True)]
                    for count in (2, 2, 2, 3, 3, 4)
                ),
            ]
            yield from (retagged(each, random) for each in parts)


def _mean_face(trials: Sequence[Trial]) -> list[float]:
    faces = [each.cues["face"] for trial in trials for each in trial.photos.values() if "face" in each.cues]
    if not faces:
        return []
    return [round(value, 4) for value in unit(unit(np.vstack(faces)).sum(axis=0, keepdims=True))[0].tolist()]


def _labelled(trial: Trial, calibration: Calibration) -> tuple[Linker, Names]:
    """The trial's linker, and who each row is; an empty name where there is no label."""
    photos, truth = trial.features(), trial.truth
    gallery = Gallery.of(photos, calibration)
    people = [truth[key].person if key in truth else "" for key in gallery.instance_ids.to_pylist()]
    return Linker(gallery, cues_of(photos)), np.array(people, dtype=str)


def _face_pairs(trial: Trial, calibration: Calibration) -> Sample:
    linker, who = _labelled(trial, calibration)
    gallery = linker.gallery
    rows = np.flatnonzero((who != "") & (gallery.face_trust > 0))[:MAX_FACES]
    first, second = np.triu_indices(len(rows), 1)
    similarity = (gallery.faces(rows) @ gallery.faces(rows).T)[first, second]
    same = who[rows][first] == who[rows][second]
    matching = min(same.sum(), PAIRS_PER_SET)
    weight = np.where(same, matching / max(same.sum(), 1), matching / FACE_PRIOR / max((~same).sum(), 1))
    return Sample(face_features(gallery[rows[first]], gallery[rows[second]], similarity), same, weight)


def _rounds(albums: Sequence[Trial], calibration: Calibration, random: Generator) -> list[Weights]:
    found: list[tuple[Window, Names]] = []
    for album in albums:
        linker, who = _labelled(album, calibration)
        blocks = occasion_blocks(linker.gallery, np.flatnonzero(who != ""))
        windows = (Window(linker.gallery, block, linker.read_cues) for block in blocks)
        found += ((each, who) for each in windows if each.comparable.any())
    rounds: list[Weights] = []
    for prior in calibration.occasion or [{}] * ROUNDS:
        rounds.append(
            regress((_pairs(each, who, each.features(rounds), random) for each, who in found), prior)
        )
    return rounds


def _pairs(window: Window, who: Names, features: Features, random: Generator) -> Sample:
    """A few pairs for each row, so that every row weighs the same."""
    people = who[window.around]
    usable = window.comparable & (people != "") & (people[:, None] != "")
    usable[np.setdiff1d(np.arange(len(people)), window.own)] = False
    same = people[:, None] == people
    kept_shares = np.minimum(PAIRS_PER_ROW / len(people) * np.where(same, 3, 1), 1)
    kept = usable & (random.random(same.shape) < kept_shares)
    weight = DRAW_WEIGHT / kept_shares[kept] * min(3, PAIRS_PER_ROW / len(people))
    return Sample(
        {name: np.broadcast_to(value, kept.shape)[kept] for name, value in features.items()},
        same[kept],
        weight,
    )


def _names(trial: Trial, calibration: Calibration, kind: int) -> Sample:
    linker, who = _labelled(trial, replace(calibration, occasion=()) if kind == FACE else calibration)
    gallery, threshold = linker.gallery, threshold_for(DEFAULT_TARGET_PRECISION)
    rows = np.flatnonzero(gallery.is_open)
    propagation = Propagation(linker, rows, linker.links(rows), Predictions.empty(len(gallery)), threshold)
    if kind == OCCASION:
        propagation.spread(FACE)
    if (proposals := propagation.propose(kind)) is None:
        return Sample({}, np.empty(0, dtype=bool), np.empty(0), rows[:0])
    people = who[proposals.rows]
    kept = people != ""
    right = people == np.array(gallery.people)[proposals.labels.person]
    features = {name: value[kept] for name, value in proposals.features.items()}
    return Sample(features, right[kept], np.full(kept.sum(), DRAW_WEIGHT), proposals.rows[kept])
