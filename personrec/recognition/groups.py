"""Recurring people who have no name yet, and the ids that they keep."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from personrec.arrays import Mask, Rows
from personrec.recognition.clusters import join_clusters
from personrec.recognition.copies import are_copied_faces
from personrec.recognition.gallery import Gallery
from personrec.recognition.index import nearest
from personrec.recognition.keyed import best, dots, greatest, matches, pair_key, sums
from personrec.recognition.links import NEIGHBOURS, Linker, Links, face_links

GROUP_LOG_ODDS = 2.0
PASSING_S = 60.0
"""Somebody seen only within this long, and in fewer than `MANY_PHOTOS`, is a passer-by."""
MANY_PHOTOS = 5
MAX_COPIED = 16
"""A larger cluster is a group without a look at its copies."""


def join_groups(gallery: Gallery, groups: Rows, is_unnamed: Mask, links: Links) -> Rows:
    """A number for each row's cluster after these links, or 0 for a row alone. Earlier groups stay whole."""
    sure = links[(links.log_odds >= GROUP_LOG_ODDS) & is_unnamed[links.row] & is_unnamed[links.other]]
    reached = np.isin(groups, groups[np.append(sure.row, sure.other)]) & (groups != 0)
    clusters, _ = join_clusters(gallery, sure.surest_first(), groups * reached, named=False)
    joined = np.bincount(clusters, minlength=len(gallery))[clusters] > 1
    return np.where(joined, clusters + 1 + groups.max(initial=0), groups)


def settle_groups(linker: Linker, is_unnamed: Mask, links: Links) -> Rows:
    """Each row's group, from nothing.

    A face's nearest neighbours may all come from its own occasion. So the groups' most typical faces are
    then compared with each other, until no more join.
    """
    gallery = linker.gallery
    clusters = join_groups(gallery, np.zeros(len(gallery), dtype=np.int64), is_unnamed, links)
    groups = recurring(linker, clusters, clusters != 0)
    while len(rows := np.flatnonzero((groups != 0) & (gallery.face_trust > 0))):
        numbers, owner = np.unique(groups[rows], return_inverse=True)
        faces, trust = gallery.faces(rows), gallery.face_trust[rows]
        centres = sums(owner, faces, len(numbers), trust)
        typical = rows[best(owner, trust * dots(faces, np.arange(len(rows)), centres, owner))]
        found = nearest(gallery.face_codes, typical, typical, NEIGHBOURS)
        joined = join_groups(gallery, groups, is_unnamed, face_links(gallery, typical, *found, len(typical)))
        if len(np.unique(joined[rows])) == len(numbers):
            break
        groups = joined
    return groups


def recurring(linker: Linker, clusters: Rows, in_doubt: Mask) -> Rows:
    """The clusters, less those in doubt that are not seen often enough. Copies are one sighting."""
    gallery = linker.gallery
    rows = np.flatnonzero(in_doubt & (clusters != 0))
    rows = rows[np.argsort(clusters[rows], kind="stable")]
    _, owner, sizes = np.unique(clusters[rows], return_inverse=True, return_counts=True)
    rows, owner = rows[sizes[owner] <= MAX_COPIED], owner[sizes[owner] <= MAX_COPIED]
    if not len(rows):
        return clusters
    later, earlier = (rows[end] for end in matches(owner, owner))
    later, earlier = later[later > earlier], earlier[later > earlier]
    copies = linker.copies(rows)
    copies = copies[(copies.other < copies.row) & (clusters[copies.other] == clusters[copies.row])]
    is_sighting = ~np.isin(rows, np.append(later[are_copied_faces(gallery, later, earlier)], copies.row))
    seen, time_s = owner[is_sighting], gallery.time_s[rows[is_sighting]]
    last_s, minus_first_s = (
        greatest(seen, np.nan_to_num(each, nan=np.inf), len(sizes), -np.inf) for each in (time_s, -time_s)
    )
    enough = np.where(last_s + minus_first_s <= PASSING_S, MANY_PHOTOS, 2)
    kept = clusters.copy()
    kept[rows[(np.bincount(seen, minlength=len(sizes)) < enough)[owner]]] = 0
    return kept


def name_groups(
    gallery: Gallery, groups: Rows, earlier: Rows, earlier_ids: Sequence[str], seed: str
) -> tuple[Rows, list[str], dict[str, str]]:
    """Each row's group as a place in a list of ids that begins with the earlier ones; that list; and each id
    that ends in a merge, to the id that takes its members.

    An id goes on in the group that has most of its members. Where several go on in one, the one with most
    members there stays.
    """
    numbers, firsts, places = np.unique(np.append(groups, 0), return_index=True, return_inverse=True)
    places = places[:-1]
    shares, counts = np.unique(pair_key(earlier, places)[(earlier != 0) & (groups != 0)], return_counts=True)
    heirs = best(shares >> 32, counts)
    old, new = shares[heirs] >> 32, shares[heirs] & 0xFFFFFFFF
    stays, named = best(new, counts[heirs]), np.zeros(len(numbers), dtype=np.int64)
    named[new[stays]] = old[stays]
    ended = old != named[new]
    merged = {earlier_ids[a]: earlier_ids[b] for a, b in zip(old[ended], named[new[ended]], strict=True)}
    unnamed = np.flatnonzero(named[1:] == 0) + 1
    named[unnamed] = len(earlier_ids) + np.arange(len(unnamed))
    members = gallery.instance_ids.take(firsts[unnamed]).to_pylist()
    ids = ["g" + blake2b(repr((seed, member)).encode(), digest_size=10).hexdigest() for member in members]
    return named[places], [*earlier_ids, *ids], merged
