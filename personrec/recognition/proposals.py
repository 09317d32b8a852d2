"""How names travel from tags along links, and which names that proposes for each row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from personrec.arrays import Floats, Mask, Rows
from personrec.models.calibration import Features
from personrec.recognition.clusters import join_clusters
from personrec.recognition.gallery import Gallery
from personrec.recognition.keyed import Aligned, best, greatest, lookup, matches, pair_key
from personrec.recognition.links import CERTAIN, FACE, MIN_LOG_ODDS, NO_LINKS, OCCASION, Links
from personrec.recognition.predictions import EVIDENCE, Predictions

REJECTION_MARGIN = 2.5
"""In log-odds, so that one slip of the finger does not cost a person half of their photos."""
SURE_LOG_ODDS = 2.0
"""A link to a tag that is this strong yields only to a second rejection."""


@dataclass(frozen=True, eq=False)
class PropagatedLabels(Aligned):
    """Names that are borne or proposed, with the log-odds of the weakest link between each and a tag."""

    person: Rows
    strength: Floats
    by_face: Mask
    """Whether it rests on tags and faces alone."""
    root: Rows
    """The tagged or already named row that it comes from."""

    @classmethod
    def standing(cls, gallery: Gallery, predictions: Predictions) -> Self:
        """Each row's tag or suggestion."""
        tagged, chance = gallery.tag != 0, predictions.confidence.clip(min=1e-6)
        odds = np.log(chance / np.maximum(1 - chance, np.exp(np.float32(-CERTAIN))))
        return cls(
            np.where(tagged, gallery.tag, predictions.person.clip(min=0)),
            np.where(tagged, np.inf, odds),
            tagged | (predictions.evidence & EVIDENCE["face"] != 0),
            np.arange(len(gallery)),
        )

    def along(self, links: Links) -> Self:
        """What each link's row would get from its other end."""
        source = self[links.other]
        by_face = source.by_face & (links.kind != OCCASION)
        return replace(source, strength=np.minimum(source.strength, links.log_odds), by_face=by_face)


@dataclass(frozen=True, slots=True)
class Proposals:
    """Pairs of a row and a name in rising order, each with the link that it came by."""

    labels: PropagatedLabels
    links: Links
    features: Features

    @property
    def rows(self) -> Rows:
        return self.links.row


def barred_names(gallery: Gallery, links: Links) -> Rows:
    """Pairs of a row and a person: rejected there, or on copies and others of its occasion whom the row
    resembles clearly more than any of that person's tags."""
    if not len(gallery.rejections):
        return gallery.rejections
    near = links[(links.kind != FACE) & (links.log_odds > 0) & gallery.is_example[links.other]]
    link, rejection = matches(near.other, gallery.rejections >> 32)
    keys = pair_key(near.row[link], gallery.rejections[rejection] & 0xFFFFFFFF)
    pairs, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    against = greatest(places, near.log_odds[link], len(pairs), -np.inf)
    tagged = links[gallery.tag[links.other] != 0]
    keys = pair_key(tagged.row, gallery.tag[tagged.other])
    surest = best(keys, tagged.log_odds)
    towards = lookup(pairs, keys[surest], tagged.log_odds[surest], -np.inf)
    may_be_slip = (counts == 1) & (against < CERTAIN) & (towards > SURE_LOG_ODDS)
    return np.union1d(gallery.rejections, pairs[(against > towards + REJECTION_MARGIN) & ~may_be_slip])


def propose(
    gallery: Gallery, links: Links, known: PropagatedLabels, is_direct: Mask, barred: Rows
) -> Proposals:
    """Each row's best claim to each name that a neighbour bears. The links come surest first.

    `is_direct` marks the known rows whose name counts as evidence of its own.
    """
    labels, steps = _chains(gallery, links, known, barred)
    links = links[labels.person[links.other] != 0]
    if len(barred):
        links = links[~np.isin(pair_key(links.row, labels.person[links.other]), barred)]
    links = Links.join([steps, links])
    offered = labels.along(links)
    keys = pair_key(links.row, offered.person)
    # A row's own chain stands for its name.
    kept = best(keys, np.where(np.arange(len(links)) < len(steps), np.inf, offered.strength))
    direct = (known.person[links.other] != 0) & is_direct[links.other]
    places = keys[kept].searchsorted(keys[direct])
    features = {
        "chain": offered.strength[kept].clip(MIN_LOG_ODDS, CERTAIN),
        "direct": greatest(places, offered.strength[direct], len(kept), MIN_LOG_ODDS).clip(max=CERTAIN),
    }
    return Proposals(offered[kept], links[kept], features)


def shortest_paths(links: Links, is_source: Mask) -> Links:
    """For each row that links lead to from a source, the last link of the surest way there."""
    links = links[best(pair_key(links.other, links.row), links.log_odds)]
    rows, ends = np.unique([links.other, links.row], return_inverse=True)
    if not (sources := is_source[rows]).any():
        return NO_LINKS
    tails, heads = ends.reshape(2, -1)
    # The weakest link of a way outweighs the rest.
    costs = np.exp(-links.log_odds.astype(np.float64).clip(max=CERTAIN))
    graph = csr_array((costs, heads, tails.searchsorted(np.arange(len(rows) + 1))), (len(rows),) * 2)
    _, previous, _ = dijkstra(graph, indices=np.flatnonzero(sources), min_only=True, return_predecessors=True)
    return links[previous[heads] == tails]


def _chains(
    gallery: Gallery, links: Links, known: PropagatedLabels, barred: Rows
) -> tuple[PropagatedLabels, Links]:
    """Join rows surest link first, and hand each known name down the links that joined its cluster.

    Strangers form clusters too, and one that shares photos with a person can never take their name.
    """
    is_known = known.person != 0
    takes_part = is_known.copy()
    takes_part[links.row] = True
    links = links[takes_part[links.other]]
    tree = links[join_clusters(gallery, links, known.person, named=True, barred=barred)[1]]
    backwards = replace(tree, row=tree.other, other=tree.row)
    steps = shortest_paths(Links.join([tree, backwards]), is_known)

    root, weakest = np.arange(len(gallery)), np.full(len(gallery), np.inf, dtype=np.float32)
    root[steps.row], weakest[steps.row] = steps.other, steps.log_odds
    while (root != (above := root[root])).any():
        root, weakest = above, np.minimum(weakest, weakest[root])
    labels = known[root]
    labels.by_face[steps.row] &= steps.kind != OCCASION
    return replace(labels, strength=np.minimum(labels.strength, weakest)), steps
