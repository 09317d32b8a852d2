"""Which photos were taken close together."""

from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from personrec.recognition.answers import Subject

OCCASION_S = 2 * 3600.0
ALBUM_OCCASION_S = 6 * 3600.0
DAY_S = 86_400.0

Moment = tuple[float, str, int]
"""A capture time, a photo id and a row. Photos with one time follow each other by id."""


def share_occasion(gap_s: NDArray[np.float64], same_album: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """An album stretches an occasion but never makes one. An unknown gap is NaN."""
    return gap_s <= np.where(same_album, ALBUM_OCCASION_S, OCCASION_S)


def taken_in_turn(first_s: NDArray[np.float64], second_s: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Within one occasion, but not at the very same time, which may be a scanner's or a copy's."""
    gap_s = np.abs(first_s - second_s)
    return (gap_s > 0) & (gap_s <= OCCASION_S)


class TimeZones:
    """Gives a photo that states no UTC offset the commonest one of its day, or else of the day beside it."""

    def __init__(self) -> None:
        self._offsets: defaultdict[int, Counter[int]] = defaultdict(Counter)
        self._unzoned: defaultdict[int, set[str]] = defaultdict(set)

    def utc_s(self, subject: Subject) -> float | None:
        if subject.taken_at_s is None or subject.utc_offset_s is not None:
            return subject.taken_at_s
        return subject.taken_at_s - self._offset_s(_local_day(subject))

    def move(self, photo_id: str, old: Subject | None, new: Subject | None) -> set[str]:
        """Add, replace or remove a photo. Returns the photos whose times move because of it."""
        changes = [
            (each, step) for each, step in ((old, -1), (new, 1)) if each and each.taken_at_s is not None
        ]
        days = {_local_day(each) + near for each, _ in changes if each.utc_offset_s for near in (-1, 0, 1)}
        before = {day: self._offset_s(day) for day in days}
        for subject, step in changes:
            day = _local_day(subject)
            if subject.utc_offset_s is None:
                self._unzoned[day] ^= {photo_id}
            elif subject.utc_offset_s:  # An offset of zero is mostly a time that was converted to UTC.
                self._offsets[day] += Counter({subject.utc_offset_s: step})
        moved = (day for day in days if self._offset_s(day) != before[day])
        return {other for day in moved for other in self._unzoned.get(day, ())}

    def _offset_s(self, day: int) -> int:
        for near in (day, day - 1, day + 1):
            if counts := self._offsets.get(near):
                return max(counts, key=lambda offset_s: (counts[offset_s], offset_s))
        return 0


def _local_day(subject: Subject) -> int:
    return int(((subject.taken_at_s or 0) + (subject.utc_offset_s or 0)) // DAY_S)


class Timeline:
    """Gallery rows in order of capture."""

    def __init__(self) -> None:
        self._moments: list[Moment] = []

    def add(self, moments: Iterable[Moment]) -> None:
        for moment in sorted(moments):
            insort(self._moments, moment)

    def remove(self, moments: Iterable[Moment]) -> None:
        for moment in moments:
            del self._moments[bisect_left(self._moments, moment)]

    def count(self, first: Moment, last: Moment) -> int:
        return bisect_right(self._moments, last) - bisect_left(self._moments, first)

    def around(self, first: Moment, last: Moment, reach: int) -> list[int]:
        """The rows of a span, and up to `reach` more on each side that may share an occasion with it."""
        moments = self._moments
        start = max(bisect_left(moments, first) - reach, bisect_left(moments, (first[0] - ALBUM_OCCASION_S,)))
        stop = min(
            bisect_right(moments, last) + reach, bisect_left(moments, (last[0] + ALBUM_OCCASION_S + 1,))
        )
        return [row for _, _, row in moments[start:stop]]
