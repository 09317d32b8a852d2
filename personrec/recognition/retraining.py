"""Settling every prediction, as a pure function of a library's content."""

from contextlib import nullcontext
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from personrec.recognition.gallery import Gallery
from personrec.recognition.groups import settle_groups
from personrec.recognition.links import Linker
from personrec.recognition.predictions import Predictions
from personrec.recognition.propagation import Propagation

TINY_LIBRARY = 32
"""Up to this many instances, BLAS starts no threads of its own accord."""


def retrain(linker: Linker, threshold: float) -> Predictions:
    """Rows are in the order of their photos' ids, so ties never break by order of arrival."""
    gallery = linker.gallery
    rows, predictions = np.flatnonzero(gallery.is_open), Predictions.empty(len(gallery))
    with one_thread(gallery):
        links = linker.links(rows)
        if len(gallery.people) > 1:
            predictions[rows] = Propagation(linker, rows, links, predictions, threshold).predictions()
        predictions.group[:] = settle_groups(linker, gallery.is_open & (predictions.person == 0), links)
    return predictions


def one_thread(gallery: Gallery | None = None) -> Any:
    """Sums come out the same on any machine's number of cores, and no thread pools fight."""
    return (
        nullcontext()
        if gallery is not None and len(gallery) <= TINY_LIBRARY
        else _thread_pools().limit(limits=1)
    )


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()
