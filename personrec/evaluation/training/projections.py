"""The ways to tune one cue, and how much each gains on people that it was not learnt from."""

from collections.abc import Callable, Mapping

import numpy as np
from sklearn.utils.extmath import randomized_svd

from personrec.arrays import Floats, unit
from personrec.evaluation.figures import Mask, Names, Numbers, Results, ratio
from personrec.evaluation.training.examples import FOLDS, TEST, Examples
from personrec.models.tuning import Projection

MAX_AXES = 64
ATTRIBUTE_GAIN = 1.0
ACROSS, WITHIN = "across_occasions", "within_an_occasion"

Axes = Callable[[str, int], Floats]
"""A cue's attribute axes, learnt without the people of one part."""


def recipes_for(cue: str, attribute_cues: tuple[str, ...]) -> list[str]:
    recipes = ["identity"] if cue == "face" else ["identity", "occasion"]
    return recipes + ["attributes", "identity+attributes"] * (cue in attribute_cues)


def learn(examples: Examples, cue: str, recipe: str, without: int, attribute_axes: Axes) -> Projection:
    """From everybody but the test people and one more part. An empty recipe only centres the cue."""
    vectors = unit(examples.instances.cues[cue])
    rows = ~np.isin(examples.parts, (without, TEST)) & vectors.any(axis=1)
    vectors, people = vectors[rows], examples.people[rows]
    stretches = [(vectors[:0], np.zeros(0))]
    for step in filter(None, recipe.split("+")):
        if step == "attributes":
            axes = attribute_axes(cue, without)
            stretches.append((axes, np.full(len(axes), ATTRIBUTE_GAIN)))
        else:
            looks = np.char.add(np.char.add(people, "\n"), examples.occasions[rows])
            stretches.append(damp_variation(vectors, people if step == "identity" else looks))
    weights = _shares(people)
    mean = weights @ vectors / max(weights.sum(), 1)
    return Projection(
        mean.astype(np.float32),
        *(np.concatenate(each, dtype=np.float32) for each in zip(*stretches, strict=True)),
    )


def damp_variation(vectors: Floats, groups: Names) -> tuple[Floats, Numbers]:
    """The axes along which one group's vectors vary most, and gains that level them with the rest."""
    distinct, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    count = min(MAX_AXES, vectors.shape[1] // 4, (len(vectors) - len(distinct)) // 4)
    if count < 2:
        return vectors[:0], np.zeros(0)
    sums = np.zeros((len(distinct), vectors.shape[1]))
    np.add.at(sums, codes, vectors)
    residuals = (vectors - (sums / sizes[:, None])[codes]) * np.sqrt(_shares(groups))[:, None]
    _, spreads, axes = randomized_svd(residuals, count, random_state=0)
    return axes, (spreads[-1] + 1e-6) / (spreads + 1e-6) - 1


def judge(examples: Examples, cue: str, recipes: list[str], attribute_axes: Axes) -> Results:
    """Mean average precision over people, before and after each recipe, by cross-validation."""
    before = _held_out(examples, cue, "", attribute_axes)
    results: Results = {recipe: {} for recipe in recipes}
    for recipe in recipes:
        for scope, after in _held_out(examples, cue, recipe, attribute_axes).items():
            if (asked := np.isfinite(after)).any():
                people = examples.people[asked]
                shares, plain = _shares(people), before[scope][asked]
                columns = {"before": plain, "after": after[asked], "gain": after[asked] - plain}
                results[recipe][scope] = {"people": len(set(people))} | {
                    name: ratio(values * shares, shares, people) for name, values in columns.items()
                }
    return results


def _held_out(examples: Examples, cue: str, recipe: str, attribute_axes: Axes) -> Mapping[str, Numbers]:
    """Each sighting's average precision among those of its own set and fold; NaN where it has no match."""
    vectors = examples.instances.cues[cue]
    precisions = {scope: np.full(len(vectors), np.nan) for scope in (ACROSS, WITHIN)}
    for fold in FOLDS:
        projection = learn(examples, cue, recipe, fold, attribute_axes)
        for number in np.unique(examples.sets):
            rows = np.flatnonzero((examples.parts == fold) & (examples.sets == number) & vectors.any(axis=1))
            tuned = unit(projection(vectors[rows]))
            same, one_photo, together = (
                each[rows, None] == each[rows]
                for each in (examples.people, examples.photos, examples.occasions)
            )
            for scope, among in ((ACROSS, ~together), (WITHIN, together)):
                precisions[scope][rows] = average_precision(tuned @ tuned.T, same, among & ~one_photo)
    return precisions


def average_precision(similarity: Floats, same: Mask, among: Mask) -> Numbers:
    """For each row, over the columns that it may meet. NaN without both a match and a mismatch."""
    order = np.argsort(np.where(among, -similarity, np.inf), axis=1)
    hits = np.take_along_axis(same & among, order, axis=1)
    precision = hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)
    usable = hits.any(axis=1) & (among & ~same).any(axis=1)
    return np.where(usable, (precision * hits).sum(axis=1) / np.maximum(hits.sum(axis=1), 1), np.nan)


def _shares(groups: Names) -> Numbers:
    """Weights by which every group counts once."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return 1 / sizes[codes]
