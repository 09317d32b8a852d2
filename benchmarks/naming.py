"""Names on the labelled sets: the tables of docs/accuracy.md. With --left-out it also refits, nine times."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed

from benchmarks.options import parser_for
from personrec.evaluation import variations
from personrec.evaluation.calibrate import OCCASION_SETS, calibrate, read_sets
from personrec.evaluation.fairness import Portrait, split_by, strangers
from personrec.evaluation.protocols.effort import effort
from personrec.evaluation.protocols.outcomes import Outcomes
from personrec.evaluation.scoring import score_groups
from personrec.evaluation.trials import Trial
from personrec.models.calibration import DEFAULT_TARGET_PRECISION, Calibration
from personrec.recognition.features import Feedback
from personrec.recognition.occasions import DAY_S

SCENES = ("street", "square")
HARD_SETS = (*OCCASION_SETS, "relatives", "childhood")
SURE = 0.95


def people_of(trial: Trial) -> np.ndarray:
    return np.array([label.person for label in trial.labels])


def outcomes(trial: Trial, calibration: Calibration | None = None) -> Outcomes:
    return Outcomes.of(trial.labels, people_of(trial), trial.settle(calibration))


def pooled(parts: Iterable[Outcomes]) -> Outcomes:
    return Outcomes(*map(np.concatenate, zip(*parts, strict=True)))


def report(title: str, parts: Iterable[Outcomes]) -> None:
    found = pooled(parts)
    naming, sure = found.naming(), found.given & (found.scores >= SURE)
    print(
        f"{title:38} precision {naming['precision']}  recall {naming['recall']}  "
        f"{naming['right']}/{naming['given']}/{naming['probes']}  "
        f"right at {SURE}: {found.right[sure].sum()}/{sure.sum()}",
        flush=True,
    )


def suggestions(trial: Trial) -> dict[str, str]:
    """Each labelled instance's suggested name."""
    predictions = {
        f"{file}#{row}": one for file, each in trial.predictions().items() for row, one in enumerate(each)
    }
    return {key: name for key in trial.truth if (name := predictions[key].person_id)}


def with_rejections(trial: Trial) -> Trial:
    """One rejection for each pair of a person and a name that they were wrongly given."""
    pairs = {(trial.truth[key].person, name): key for key, name in reversed(suggestions(trial).items())}
    wrong = {key: name for (person, name), key in pairs.items() if person != name}
    return replace(trial, said={key: Feedback(rejected=frozenset({name})) for key, name in wrong.items()})


def losses_by_slips(trial: Trial, random: np.random.Generator) -> list[float]:
    """For each person, the share of their other photos that lose the name when a right one is rejected."""
    right = {key: name for key, name in suggestions(trial).items() if trial.truth[key].person == name}
    slips = {right[key]: key for key in random.permutation(list(right)).tolist()}
    after = suggestions(
        replace(trial, said={key: Feedback(rejected=frozenset({name})) for name, key in slips.items()})
    )
    others = ([key for key in right if right[key] == name and key != slip] for name, slip in slips.items())
    return [np.mean([after.get(key) != right[key] for key in keys]).item() for keys in others if keys]


def as_shipped(trials: Mapping[str, Trial], portraits: Sequence[Portrait]) -> None:
    random = np.random.default_rng(1)
    for name, trial in trials.items():
        report(name, [outcomes(trial)])
        report("  days apart", [outcomes(trial.spaced(DAY_S))])
        report("  no times", [outcomes(trial.spaced(None))])
        if name in SCENES:
            report(
                "  shuffled, a minute apart", (outcomes(variations.shuffled(trial, random)) for _ in range(4))
            )
            report("  all with one time", [outcomes(trial.spaced(0))])
        print("  groups", score_groups(trial.labels, trial.untagged().settle()))
        curve = effort(trial, people_of(trial), None, DEFAULT_TARGET_PRECISION)
        print(
            "  effort",
            *(f"{n}: {each['precision'].value:.3f}/{each['recall'].value:.3f}" for n, each in curve.items()),
        )

    albums = [
        each for name in OCCASION_SETS if name not in SCENES for each in variations.occasions_of(trials[name])
    ]
    changes = {
        "whole occasions": lambda album: album,
        "one person": lambda album: variations.few_people(album, random, 1),
        "two people": lambda album: variations.few_people(album, random, 2),
        "everybody alone": lambda album: variations.few_people(album, random, 12, alone=True),
        "ten photos": lambda album: variations.few_photos(album, random, 10),
        "cut at the waist": lambda album: variations.cut_short(album, random, 1),
    }
    for title, change in changes.items():
        report(title, (outcomes(variations.retagged(change(each), random, 2)) for each in albums * 8))

    report("relatives, with rejections", [outcomes(with_rejections(trials["relatives"]))])
    for name in ("actors", "relatives", "campus"):
        losses = [loss for _ in range(8) for loss in losses_by_slips(trials[name], random)]
        print(f"a slip on {name} costs {np.mean(losses):.3f} on average, and at most {max(losses):.3f}")
    for attribute in ("group", "age"):
        for value, alike in split_by(portraits, attribute).items():
            given = [outcomes(strangers(alike, random)).given.mean() for _ in range(20)]
            print(f"strangers named, {value} ({len(alike)}): {np.mean(given):.1%}, at most {max(given):.1%}")


def half_of(name: str, person: str) -> int:
    """An occasion or a family stays whole, and so does a scene."""
    if name in SCENES:
        return SCENES.index(name)
    return sum(person.partition("-")[0].encode()) % 2


def left_out(trials: Mapping[str, Trial], portraits: Sequence[Portrait]) -> None:
    def half(number: int) -> dict[str, Trial]:
        files = {
            name: {label.file for label in trial.labels if half_of(name, label.person) != number}
            for name, trial in trials.items()
        }
        kept = {
            name: variations.of_photos(trial, sorted(trial.photos.keys() - files[name]))
            for name, trial in trials.items()
        }
        return {name: trial for name, trial in kept.items() if trial.labels}

    fits = [(half(number), portraits[number::2]) for number in (0, 1)]
    fits += [({key: each for key, each in trials.items() if key != name}, portraits) for name in HARD_SETS]
    first, second, *without = Parallel(-1)(delayed(calibrate)(*each) for each in fits)
    for name, trial in trials.items():
        parts = []
        for number, calibration in enumerate((first, second)):
            found = outcomes(trial, calibration)
            unseen = np.array([half_of(name, person) != number for person in found.people])
            parts.append(Outcomes(*(column[unseen] for column in found)))
        report(f"{name}, people left out", parts)
    for name, calibration in zip(HARD_SETS, without, strict=True):
        report(f"{name}, set left out", [outcomes(trials[name], calibration)])


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--left-out", action="store_true")
    options = parser.parse_args()
    (left_out if options.left_out else as_shipped)(
        *read_sets(options.photos, options.models, options.cache_dir)
    )
