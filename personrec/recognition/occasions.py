"""Which photos were taken close together."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

OCCASION_S = 2 * 3600.0
ALBUM_OCCASION_S = 6 * 3600.0
MAX_PHOTOS_AT_ONCE = 12
"""More photos than this with the very same time were stamped by a scanner or an upload, not by a camera."""


def share_occasion(gap_s: NDArray[np.float64], same_album: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """An album stretches an occasion but never makes one. An unknown gap is NaN."""
    return gap_s <= np.where(same_album, ALBUM_OCCASION_S, OCCASION_S)


class Stamps:
    """The photos that bear each capture time."""

    def __init__(self) -> None:
        self._photos: defaultdict[float, set[str]] = defaultdict(set)

    def believable(self, time_s: float | None) -> bool:
        return time_s is not None and len(self._photos.get(time_s, ())) <= MAX_PHOTOS_AT_ONCE

    def move(self, photo_id: str, old_s: float | None, new_s: float | None) -> set[str]:
        """Restamp a photo. Returns the photos whose time thereby becomes believable, or stops being so."""
        flipped: set[str] = set()
        if old_s == new_s:
            return flipped
        if old_s is not None:
            self._photos[old_s].remove(photo_id)
            if len(self._photos[old_s]) == MAX_PHOTOS_AT_ONCE:
                flipped |= self._photos[old_s]
            elif not self._photos[old_s]:
                del self._photos[old_s]
        if new_s is not None:
            if len(self._photos[new_s]) == MAX_PHOTOS_AT_ONCE:
                flipped |= self._photos[new_s]
            self._photos[new_s].add(photo_id)
        return flipped


class Timeline:
    """Gallery rows in order of capture."""

    def __init__(self) -> None:
        self._entries: list[tuple[float, int]] = []

    def add(self, entries: Iterable[tuple[float, int]]) -> None:
        for entry in sorted(entries):
            insort(self._entries, entry)

    def remove(self, entries: Iterable[tuple[float, int]]) -> None:
        for entry in entries:
            del self._entries[bisect_left(self._entries, entry)]

    def count(self, first_s: float, last_s: float) -> int:
        start, stop = self._span(first_s, last_s)
        return stop - start

    def around(self, first_s: float, last_s: float, reach: int) -> list[int]:
        """The rows of a span, and up to `reach` more on each side that may share an occasion with it."""
        start, stop = self._span(first_s, last_s)
        earliest, latest = self._span(first_s - ALBUM_OCCASION_S, last_s + ALBUM_OCCASION_S)
        return [row for _, row in self._entries[max(start - reach, earliest) : min(stop + reach, latest)]]

    def _span(self, first_s: float, last_s: float) -> tuple[int, int]:
        return bisect_left(self._entries, (first_s,)), bisect_right(self._entries, (last_s, np.inf))
