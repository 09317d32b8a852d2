"""Photos that stand in two folds, as the same bytes or as nearly the same picture."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
from sklearn.neighbors import radius_neighbors_graph

from personrec.evaluation.extracted import Glance
from personrec.evaluation.figures import Results

NEAR_CORRELATION = 0.97
MAX_EXAMPLES = 20


def duplicates_across(uses: Iterable[tuple[str, int]], glances: Mapping[str, Glance]) -> Results:
    """`uses` has each file with a fold that it is in. Each count is of files."""
    folds = defaultdict(set)
    for file, fold in uses:
        folds[file].add(fold)
    files = sorted(folds)
    thumbnails = np.stack([glances[file].thumbnail for file in files])
    close = radius_neighbors_graph(thumbnails, (2 - 2 * NEAR_CORRELATION) ** 0.5).nonzero()
    found: dict[str, list[list[str]]] = {"exact": [], "near": []}
    for first, second in ((files[i], files[k]) for i, k in sorted(zip(*close, strict=True)) if i < k):
        if len(folds[first] | folds[second]) > 1:
            found["exact" if glances[first].digest == glances[second].digest else "near"].append(
                [first, second]
            )
    return {
        "shared": sum(len(each) > 1 for each in folds.values()),
        **{kind: len({file for pair in pairs for file in pair}) for kind, pairs in found.items()},
        "examples": {kind: pairs[:MAX_EXAMPLES] for kind, pairs in found.items()},
    }
