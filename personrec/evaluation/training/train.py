"""From labelled sets to a tuning: choose the projections, fit the calibration, then test on other people."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from personrec.arrays import Floats
from personrec.errors import SetupError
from personrec.evaluation.figures import Mask, Results, ratio
from personrec.evaluation.fitting import fit
from personrec.evaluation.labels import Label
from personrec.evaluation.product import settle
from personrec.evaluation.protocols.outcomes import Outcomes
from personrec.evaluation.study import Study
from personrec.evaluation.training.attributes import ATTRIBUTE_CUES, Attributes
from personrec.evaluation.training.examples import FOLDS, TEST, Examples
from personrec.evaluation.training.projections import ACROSS, WITHIN, Axes, judge, learn, recipes_for
from personrec.evaluation.trials import Trial
from personrec.models.calibration import Calibration, committed
from personrec.models.tuning import Projection, Tuning, project
from personrec.vision.instances import Instances

MIN_PEOPLE = 16
MIN_JUDGED_PEOPLE = 10
"""A bootstrap over fewer people says too little to keep a projection on."""
TUNABLE = ("face", "head", "upper", "body")


def train(
    studies: Sequence[Study], attributes: Attributes | None, target_precision: float
) -> tuple[Tuning, Results]:
    bundle, examples = studies[0].extracted.bundle, Examples.of(studies)
    recurring = sum(count > 1 for count in Counter(examples.people.tolist()).values())
    if recurring < MIN_PEOPLE:
        raise SetupError(
            f"Training needs {MIN_PEOPLE} people labelled twice or more; these sets have {recurring}."
        )
    axes = _attribute_axes(studies, examples, attributes)
    cues = {
        cue: judge(examples, cue, recipes_for(cue, ATTRIBUTE_CUES if attributes else ()), axes)
        for cue in TUNABLE
        if cue in examples.instances.cues
    }
    kept = {cue: recipe for cue, judged in cues.items() if (recipe := _best(cue, judged))}

    def projections(without: int) -> dict[str, Projection]:
        return {cue: learn(examples, cue, recipe, without, axes) for cue, recipe in kept.items()}

    # A projection flatters the people that it was learnt from, so the calibration sees only others.
    rounds = (
        [(examples.parts == fold, projections(fold)) for fold in FOLDS]
        if kept
        else [(examples.parts != TEST, {})]
    )
    trials = [
        Trial(labels, photos, {file: study.times_s[file] for file in photos if file in study.times_s})
        for among, learnt in rounds
        for number, study in enumerate(studies)
        for labels, photos in [_part(study, among[examples.sets == number], learnt)]
        if labels
    ]
    calibration, notes = _calibrated(trials)
    tuning = Tuning(bundle.cue_versions, calibration, projections(TEST))
    return tuning, {
        "tuning": tuning.id,
        "people": len(set(examples.people)),
        "sightings": len(examples.people),
        "notes": [*dict.fromkeys(note for study in studies for note in study.notes), *notes],
        "cues": cues,
        "kept": kept,
        "attributes": attributes.accuracies() if attributes else {},
        "test": _test(studies, examples, tuning, target_precision),
    }


def _best(cue: str, judged: Results) -> str | None:
    """The recipe that gains most, and surely, where the product uses this cue."""
    scope = ACROSS if cue == "face" else WITHIN
    gains = {
        recipe: scopes[scope]["gain"]
        for recipe, scopes in judged.items()
        if scope in scopes and scopes[scope]["people"] >= MIN_JUDGED_PEOPLE and scopes[scope]["gain"].low > 0
    }
    return max(gains, key=gains.__getitem__, default=None)


def _attribute_axes(studies: Sequence[Study], examples: Examples, attributes: Attributes | None) -> Axes:
    """A photo that shows a held-out person teaches no attributes either."""
    parts_in = defaultdict(set)
    paths = ((study.labelled.root / label.file).resolve() for study in studies for label in study.labels)
    for path, part in zip(paths, examples.parts.tolist(), strict=True):
        parts_in[path].add(part)

    @cache
    def axes(cue: str, without: int) -> Floats:
        assert attributes
        return attributes.axes(
            cue, np.array([not parts_in[path] & {without, TEST} for path in attributes.paths])
        )

    return axes


def _part(
    study: Study, among: Mask, projections: Mapping[str, Projection]
) -> tuple[list[Label], dict[str, Instances]]:
    """These labels, and the photos that hold them."""
    labels = [study.labels[row] for row in np.flatnonzero(among)]
    photos = study.photos_given(label for label in labels if label.role == "tag")
    return labels, {
        file: replace(photos[file], cues=project(photos[file].cues, projections))
        for file in sorted({each.file for each in labels})
    }


def _calibrated(trials: Sequence[Trial]) -> tuple[Calibration, list[str]]:
    """Weights that these photos cannot teach stay the default's."""
    fitted, default = fit(trials, committed()), committed()
    cue_names = trials[0].cue_names
    if "face" in cue_names and fitted.face == default.face:
        raise SetupError("These photos have too few clear faces to calibrate on; add sets that have some.")
    if "body" in cue_names and fitted.occasion == default.occasion:
        return fitted, ["No two photos share an occasion, so only the weights for faces were fitted."]
    return fitted, []


def _test(studies: Sequence[Study], examples: Examples, tuning: Tuning, target_precision: float) -> Results:
    """The product with and without the tuning, on one library of test people for each set."""

    def outcomes(used: Tuning | None) -> Outcomes:
        parts = []
        for number, study in enumerate(studies):
            among = examples.parts[examples.sets == number] == TEST
            labels, photos = _part(study, among, used.projections if used else {})
            if labels:
                tags = [label for label in labels if label.role == "tag"]
                records = settle(study, photos, tags, study.times_s, used, target_precision)
                parts.append(Outcomes.of(labels, study.people[among], records).within(f"{number}/"))
        return Outcomes(*map(np.concatenate, zip(*parts, strict=True)))

    default, tuned = outcomes(None), outcomes(tuning)
    right = [(each.given & each.right).astype(int) for each in (default, tuned)]
    wrong = [(each.given & ~each.right).astype(int) for each in (default, tuned)]
    gain = ratio(right[1] - right[0], default.probe, default.people)
    harm = ratio(wrong[1] - wrong[0], 1, default.people)
    better = (gain is not None and gain.low > 0) or (harm is not None and harm.high < 0)
    worse = (gain is not None and gain.high < 0) or (harm is not None and harm.low > 0)
    # Falling short of the target is reason enough to warn, even where a few people account for it.
    before, after = (each.naming()["precision"].value for each in (default, tuned))
    worse |= after < min(before, target_precision)
    return {
        "people": len(set(default.people)),
        **{
            name: each.naming() | {"calibration_error": each.calibration()["error"]}
            for name, each in (("default", default), ("tuned", tuned))
        },
        "recall_gain": gain,
        "wrong_names_gain": harm,
        "verdict": ["no clear difference", "better", "worse", "a trade"][better + 2 * worse],
    }
