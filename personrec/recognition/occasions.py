"""Which photos were taken close together."""

import numpy as np
from numpy.typing import NDArray

from personrec.arrays import Mask
from personrec.recognition.keyed import best, lookup, pair_key

OCCASION_S = 2 * 3600.0
ALBUM_OCCASION_S = 6 * 3600.0
DAY_S = 86_400.0

Seconds = NDArray[np.float64]


def share_occasion(gap_s: Seconds, same_album: Mask) -> Mask:
    """An album stretches an occasion but never makes one. An unknown gap is NaN."""
    return gap_s <= np.where(same_album, ALBUM_OCCASION_S, OCCASION_S)


def taken_in_turn(first_s: Seconds, second_s: Seconds) -> Mask:
    """Within one occasion, but not at the very same time, which may be a scanner's or a copy's."""
    gap_s = np.abs(first_s - second_s)
    return (gap_s > 0) & (gap_s <= OCCASION_S)


def utc_times_s(taken_at_s: Seconds, utc_offset_s: Seconds) -> Seconds:
    """A photo whose offset is NaN gets the commonest one of its day, or else of the day beside it."""
    dated = np.isfinite(taken_at_s)
    local = dated & np.isnan(utc_offset_s)
    zoned = dated & ~local & (utc_offset_s != 0)  # Zero is mostly a time that was converted to UTC.
    if not (local.any() and zoned.any()):
        return taken_at_s
    days = np.nan_to_num((taken_at_s + np.nan_to_num(utc_offset_s)) // DAY_S).astype(np.int64)
    offsets_s = utc_offset_s[zoned].astype(np.int64)
    _, firsts, counts = np.unique(pair_key(days[zoned], offsets_s), return_index=True, return_counts=True)
    usual = firsts[best(days[zoned][firsts] - days.min(), pair_key(counts, offsets_s[firsts]))]
    offset_s = np.zeros(len(days))
    for near in (1, -1, 0):
        offset_s = lookup(days + near, days[zoned][usual], offsets_s[usual], offset_s)
    return taken_at_s - local * offset_s
