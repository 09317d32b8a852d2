"""A few tags, strangers among the rest, and people whom the detectors must find for themselves."""

from collections.abc import Mapping

import numpy as np

from personrec.evaluation.figures import Results
from personrec.evaluation.paper.methods import Paper
from personrec.evaluation.product import settle
from personrec.evaluation.protocols.effort import effort
from personrec.evaluation.protocols.outcomes import Outcomes, grouping
from personrec.evaluation.protocols.thresholds import above_tau, sweep
from personrec.evaluation.study import Study
from personrec.evaluation.trials import Trial

DAY_S = 86_400.0
MAX_MISTAKES = 24


def open_world(study: Study, paper: Paper, target_precision: float, found_lambda: float | None) -> Results:
    is_tag = np.array([label.role == "tag" for label in study.labels])
    train, test = np.flatnonzero(is_tag), np.flatnonzero(~is_tag)
    if not (len(train) and len(test)):
        return {}
    tags = [study.labels[row] for row in train]
    photos = study.photos_given(tags)

    def ours_with(times_s: Mapping[str, float]) -> Outcomes:
        records = settle(study, photos, tags, times_s, study.tuning, target_precision)
        return Outcomes.of(study.labels, study.people, records)

    ours = ours_with(study.times_s)
    lambdas = paper.lambdas([(train, test[ours.probe])], found_lambda)
    methods = {}
    for name, method in paper.methods(lambdas).items():
        names, scores = method(train, test)
        theirs = ours._replace(names=names, scores=np.where(ours.detected, scores, -np.inf))
        given, taus = above_tau(theirs, target_precision)
        methods[name] = theirs._replace(given=given).naming() | {"tau": taus} | sweep(theirs, len(photos))
    methods["ours"] = ours.naming() | sweep(ours, len(photos))
    controls = {
        "a_day_apart": {file: day * DAY_S for day, file in enumerate(sorted(photos), 1)},
        "no_times": {},
    }
    calibration = study.tuning.calibration if study.tuning else None
    trial = Trial(study.labels, photos, study.times_s)
    untagged = settle(study, study.photos_given([]), [], study.times_s, study.tuning, target_precision)
    return {
        "tags": len(tags),
        "probes": int(ours.probe.sum()),
        "detected_probes": int((ours.probe & ours.detected).sum()),
        "strangers": int((~ours.probe).sum()),
        "lambda": [] if lambdas is None else np.unique(lambdas).tolist(),
        "methods": methods,
        "calibration": ours.calibration(),
        "controls": {
            name: ours_with(times_s).naming() for name, times_s in controls.items() if study.times_s
        },
        "effort": effort(trial, study.people, calibration, target_precision),
        "groups": grouping(study.labels, study.people, untagged),
        "mistakes": _mistakes(study, ours, test.tolist()),
    }


def _mistakes(study: Study, ours: Outcomes, rows: list[int]) -> list[Results]:
    """Wrong suggestions, the surest first; then wrong first alternatives, and then probes left unnamed."""
    wrong = (ours.names != "") & ~ours.right
    faulty = np.flatnonzero((ours.given & wrong) | (ours.probe & ~ours.given))
    order = faulty[np.lexsort((-ours.scores[faulty], ~wrong[faulty], ~ours.given[faulty]))]
    tag_of = {label.person: label for label in reversed(study.labels) if label.role == "tag"}
    mistakes = []
    for place in order[:MAX_MISTAKES].tolist():
        label, guess = study.labels[rows[place]], str(ours.names[place])
        tag = tag_of.get(guess or label.person)
        mistakes.append(
            {
                "kind": "wrong name"
                if ours.given[place]
                else "not named"
                if ours.detected[place]
                else "not found",
                "file": label.file,
                "box": label.xyxy,
                "person": label.person,
                "role": label.role,
                "guess": guess or None,
                "confidence": float(ours.scores[place]) if guess else None,
                "tag": tag and {"file": tag.file, "box": tag.xyxy, "person": tag.person},
            }
        )
    return mistakes
