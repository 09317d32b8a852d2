"""Recurring people who have no name yet, and the ids that they keep."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from hashlib import blake2b

import numpy as np

from personrec.models.calibration import Weights
from personrec.recognition.clusters import Clusters
from personrec.recognition.copies import are_copies
from personrec.recognition.faces import FaceIndex
from personrec.recognition.gallery import Gallery, as_rows
from personrec.recognition.links import NEIGHBOURS, Link, face_links, surest_first
from personrec.recognition.sheet import Sheet

GROUP_LOG_ODDS = 2.0
PASSING_S = 60.0
"""Somebody seen only within this long, and in fewer than `MANY_PHOTOS`, is a passer-by."""
MANY_PHOTOS = 5
MAX_COPIED = 16
"""A larger cluster is a group without a look at its copies."""


def find_groups(gallery: Gallery, sheet: Sheet, links: Iterable[Link]) -> list[list[str]]:
    """The groups that these links make or enlarge, as instance ids. The sheet's groups stay whole."""
    entries = gallery.entries
    clusters = Clusters(gallery)
    sure = _among_unnamed(gallery, sheet, links)
    for group_id in {
        sheet[entries[row].instance_id].group_id for link in sure for row in (link.row, link.other)
    }:
        if group_id is not None:
            clusters.found(gallery.row_of[member] for member in sheet.members[group_id])
    for link in surest_first(sure):
        first, second = clusters[link.row], clusters[link.other]
        if first is not second and first.fits(second):
            clusters.join(first, second)
    return [
        [entries[row].instance_id for row in each.rows]
        for each in clusters.all()
        if recurs(gallery, each.rows)
    ]


def settle_groups(gallery: Gallery, sheet: Sheet, links: Iterable[Link], weights: Weights) -> list[list[str]]:
    """All groups, for a sheet that has none yet.

    A face's nearest neighbours may all come from its own occasion. So the groups' most typical faces are
    then compared with each other, until no more join.
    """
    sure = _among_unnamed(gallery, sheet, links)
    groups = find_groups(gallery, sheet, sure)
    while "face" in gallery.cue_names:
        typical = as_rows(row for members in groups if (row := _typical_face(gallery, members)) is not None)
        index = FaceIndex(approximate=True)
        index.add(typical, gallery.faces[typical])
        sure += face_links(gallery, typical, index, NEIGHBOURS, weights)
        joined = find_groups(gallery, sheet, sure)
        if len(joined) >= len(groups):
            break
        groups = joined
    return groups


def recurs(gallery: Gallery, rows: Sequence[int]) -> bool:
    """Copies of a photo are one sighting."""
    if len(rows) < 2 or len(rows) > MAX_COPIED:
        return len(rows) > MAX_COPIED
    members = as_rows(sorted(rows))
    sightings = members[~np.tril(are_copies(gallery, members), -1).any(axis=1)]
    passing = np.ptp(gallery.columns["time_s"][sightings]) <= PASSING_S
    return len(sightings) >= (MANY_PHOTOS if passing else 2)


def name_groups(
    groups: Sequence[Collection[str]], sheet: Sheet, seed: str
) -> tuple[list[str], dict[str, str]]:
    """An id for each group, and the sheet's ids that end in a merge.

    An id goes on in the group that has most of its members. Where several go on in one, the one with most
    members there stays.
    """
    shares = Counter(
        (group_id, number)
        for number, members in enumerate(groups)
        for member in members
        if (group_id := sheet[member].group_id) is not None
    )
    kept: dict[int, str] = {}
    heirs: dict[str, str] = {}
    for group_id, number in sorted(shares, key=lambda share: (-shares[share], share)):
        if group_id not in heirs:
            heirs[group_id] = kept.setdefault(number, group_id)
    ids = [kept.get(number) or _new_id(seed, min(members)) for number, members in enumerate(groups)]
    return ids, {ended: heir for ended, heir in heirs.items() if ended != heir}


def set_group(sheet: Sheet, instance_ids: Iterable[str], group_id: str | None) -> list[str]:
    """Returns the instances that moved."""
    moved = [member for member in instance_ids if sheet[member].group_id != group_id]
    for member in moved:
        sheet[member] = replace(sheet[member], group_id=group_id)
    return moved


def _among_unnamed(gallery: Gallery, sheet: Sheet, links: Iterable[Link]) -> list[Link]:
    sure = [link for link in links if link.log_odds >= GROUP_LOG_ODDS]
    ends = ((row, gallery.entries[row]) for row in {end for link in sure for end in (link.row, link.other)})
    unnamed = {
        row
        for row, entry in ends
        if entry.feedback.tag is None and sheet[entry.instance_id].person_id is None
    }
    return [link for link in sure if link.row in unnamed and link.other in unnamed]


def _typical_face(gallery: Gallery, members: Iterable[str]) -> int | None:
    rows = as_rows(gallery.row_of[member] for member in members)
    trust, faces = gallery.columns["face_trust"][rows], gallery.faces[rows]
    typical = trust * (faces @ (trust @ faces))
    return int(rows[typical.argmax()]) if typical.max() > 0 else None


def _new_id(seed: str, instance_id: str) -> str:
    return "g" + blake2b(repr((seed, instance_id)).encode(), digest_size=10).hexdigest()
