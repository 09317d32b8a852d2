"""Joining instances into people, surest link first, never against a fact."""

import numpy as np

from personrec.arrays import Mask, Rows
from personrec.recognition.gallery import Gallery
from personrec.recognition.links import Links

PHOTOS_PER_CLASH = 8
"""Nobody is in a photo twice, but for mirrors and collages: one clash in this many photos is forgiven."""
_BATCH = 8192


def join_clusters(
    gallery: Gallery, links: Links, start: Rows, *, named: bool, barred: Rows | None = None
) -> tuple[Rows, Mask]:
    """Kruskal's algorithm under constraints. Returns a row that stands for each row's cluster, and which of
    the links, which must come surest first, joined two.

    Rows with the same positive number in `start` begin as one cluster. If those are `named`, the numbers are
    people: then no two join, and none takes a row that `barred` pairs with the person.
    """
    parent, used = np.arange(len(gallery)), np.zeros(len(links), dtype=bool)
    members = np.flatnonzero(start > 0)
    numbers, firsts, places = np.unique(start[members], return_index=True, return_inverse=True)
    parent[members] = members[firsts][places]
    photos: dict[int, set[int]] = {}
    for root, photo in zip(parent[members].tolist(), gallery.photo[members].tolist(), strict=True):
        photos.setdefault(root, set()).add(photo)
    person = dict(zip(members[firsts].tolist(), numbers.tolist(), strict=True)) if named else {}
    bars: dict[int, set[int]] = {}
    for pair in () if barred is None else barred.tolist():
        bars.setdefault(pair >> 32, set()).add(pair & 0xFFFFFFFF)
    is_named = (start > 0) & named
    clashing: set[tuple[int, int, int, int]] = set()

    for begin in range(0, len(links), _BATCH):
        # Most links lie within a cluster by now. NumPy drops those, so that the loop sees few.
        first, second = (parent[end[begin : begin + _BATCH]] for end in (links.row, links.other))
        left = np.flatnonzero((first != second) & ~(is_named[first] & is_named[second]))
        columns = (
            left + begin,
            first[left],
            second[left],
            gallery.photo[first[left]],
            gallery.photo[second[left]],
        )
        joined: dict[int, int] = {}
        taken = []
        for number, a, b, photo_a, photo_b in zip(*(each.tolist() for each in columns), strict=True):
            while a in joined:
                a = joined[a]
            while b in joined:
                b = joined[b]
            if a == b or (a in person and b in person):
                continue
            if bars and (person.get(a) in bars.get(b, ()) or person.get(b) in bars.get(a, ())):
                continue
            large, small = photos.get(a), photos.get(b)
            if small and (not large or len(large) < len(small)):
                a, b, large, small, photo_b = b, a, small, large, photo_a
            large = large or {photo_a}
            if not small:  # A row alone, as in most joins.
                if photo_b in large:
                    continue
                large.add(photo_b)
            elif (state := (a, b, len(large), len(small))) in clashing or _clash(large, small):
                clashing.add(state)
                continue
            else:
                large |= photos.pop(b)
            photos[a], joined[b] = large, a
            if b in person:
                person[a], is_named[a] = person[b], True
            if b in bars:
                bars.setdefault(a, set()).update(bars[b])
            taken.append(number)
        used[taken] = True
        parent[list(joined)] = list(joined.values())
        while (parent != (above := parent[parent])).any():
            parent = above
    return parent, used


def _clash(large: set[int], small: set[int]) -> bool:
    return len(large & small) * PHOTOS_PER_CLASH > len(small)
