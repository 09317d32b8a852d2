"""What speaks for two instances of an occasion being one person. Every matrix is (rows, rows).

The odds are refined in rounds. Each learns from the last one's: whose mean is the light, how one person's
looks vary, and which clusters meet in a photo.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import squareform
from scipy.special import expit

from personrec.arrays import Floats, Mask
from personrec.models.calibration import Features
from personrec.recognition.appearance import Appearance, learn_metric, normalised
from personrec.recognition.classifier import occasion_scores
from personrec.vision.instances import STRIPES

NEAREST = 4
LEAST_NEAREST = 0.2
RIVAL_SHARPNESS = 12.0
STRONG_PATH = 0.5
SHARPENING = 1.5
"""Chances are raised to this power, so that many small ones do not add up to a cluster."""
MAX_CLUSTER = 8
"""Larger clusters count as this large: the labelled sets show few people more often."""
MAX_CROWD = 24
UNIFORM = 0.72
"""Two people who look this alike wear the same clothes."""
UNIFORM_MARGIN = 0.08


class Constraints(NamedTuple):
    together: Mask
    """Two people of one photo."""
    same: Mask
    different: Mask
    comparable: Mask
    rejected: Mask
    """The first has had the second's tag rejected."""
    tags: NDArray[np.int64]


class PairFeatures:
    def __init__(self, cues: Mapping[str, Floats], known: Constraints, given: Features) -> None:
        count = len(known.tags)
        self._known, self._different = known, known.different.astype(np.float32)
        self._appearance = appearance = Appearance(cues, known.together.astype(np.float32))
        places = cues["surroundings"] - cues["surroundings"].mean(axis=0)
        self._place = normalised(places @ places.T)
        self._hidden = 1 - np.inner(appearance.seen, appearance.seen) / STRIPES
        # Few instances tell little of their light, or of how alike different people are.
        self._few = 4 / (count + 4)
        plain = (appearance.plain["texture"] + appearance.plain["colour"]) / 2
        double = np.where(known.different, plain, 0).max(axis=1)
        shared = (double > UNIFORM) & (plain < double + UNIFORM_MARGIN)
        self.in_uniform: Mask = shared | shared.T
        """Where one is hardly more like the other than somebody else is."""
        self._fixed = {
            **given,
            **{name: cues[name] @ cues[name].T for name in ("head", "upper")},
            **{f"plain_{name}": cosines for name, cosines in appearance.plain.items()},
            "surroundings": appearance.surroundings,
            "place": self._place,
            "hidden": self._hidden,
            "few": self._few,
            "plain_if_few": self._few * plain,
            "usual_likeness": (plain.sum() - plain.trace()) / (count * (count - 1)),
            "usual_surroundings": appearance.surroundings.mean(),
            "usual_nearest": np.where(known.comparable, plain, 0).max(axis=1).mean(),
        }

    def after(self, odds: Floats | None) -> Features:
        """For the round that follows these log-odds, or for the first."""
        chances = None if odds is None else expit(odds) ** SHARPENING + self._known.same
        parts = self._appearance.likeness(chances)
        likeness = (parts["texture"] + parts["colour"]) / 2
        path = self._path(likeness, 0, 1)
        features: dict[str, Any] = {
            **self._fixed,
            **parts,
            "both": np.minimum(parts["texture"], parts["colour"]),
            "likeness_in_place": likeness * self._place,
            "likeness_if_hidden": likeness * self._hidden,
            "likeness_if_few": likeness * self._few,
            "path": path,
            "strong_path": np.maximum(path - STRONG_PATH, 0),
        }
        if odds is not None and chances is not None:
            features |= self._of_clusters(likeness, chances) | {"odds_path": self._path(odds, -4, 6)}
            likeness = features["clusters"]

        # A likeness is judged against each end's best, and against those who are surely not the other end.
        best = np.sort(np.where(self._known.comparable, likeness, -1), axis=1)[:, -NEAREST:]
        features["nearest"] = _of_both((best - LEAST_NEAREST).clip(min=0).sum(axis=1) / NEAREST)
        features["nearest_if_few"] = features["nearest"] * self._few
        rivals = np.log1p(np.exp(RIVAL_SHARPNESS * likeness) @ self._different) / RIVAL_SHARPNESS
        features["rival"] = np.maximum(np.maximum(rivals, rivals.T) - likeness + 0.1, 0)
        return features

    def _of_clusters(self, likeness: Floats, chances: Floats) -> dict[str, Any]:
        metric, overlap = learn_metric(likeness, chances), normalised(chances @ chances.T)
        totals = chances.sum(axis=1)
        sizes = np.minimum(totals, MAX_CLUSTER)
        sparseness = np.log((1 / sizes).mean())
        return {
            "metric": metric,
            "classifier": occasion_scores(metric, self._known.tags, self._known.rejected),
            "clusters": normalised(chances @ metric @ chances.T),
            "overlap": overlap,
            "overlap_if_few": overlap * self._few,
            "clashes": np.log1p(chances @ self._different @ chances.T),
            "sizes": _of_both(np.log(sizes)),
            "sureness": _of_both((chances * chances).sum(axis=1) / totals),
            "people": np.log(min((1 / totals).sum(), MAX_CROWD)),
            "sparseness": sparseness,
            "likeness_if_sparse": likeness * sparseness,
            "overlap_if_sparse": overlap * sparseness,
        }

    def _path(self, scores: Floats, low: float, high: float) -> Floats:
        """The weakest step on the best way from each row to each other, within these bounds."""
        distances = (high - np.where(self._known.comparable, scores, low).clip(low, high)) * ~self._known.same
        tree = linkage(squareform(distances, checks=False), "single")
        return np.asarray(high - squareform(cophenet(tree)), dtype=np.float32)


def _of_both(values: Floats) -> Floats:
    return values[:, None] + values
