"""From links to predictions: faces name people first, then their occasions, and copies share both."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from personrec.arrays import Floats, Mask, Rows
from personrec.models.calibration import log_odds
from personrec.recognition.assignment import against_rivals, assign
from personrec.recognition.copies import are_collages
from personrec.recognition.face_evidence import contradictions, face_evidence, nearer_to_others
from personrec.recognition.keyed import Aligned, best, lookup, matches, pair_key, ranked
from personrec.recognition.links import (
    CERTAIN,
    COPY,
    FACE,
    NO_LINKS,
    OCCASION,
    Linker,
    Links,
    chance_log_odds,
)
from personrec.recognition.pairs import CLEAR_FACE
from personrec.recognition.predictions import EVIDENCE, MAX_ALTERNATIVES, Predictions
from personrec.recognition.proposals import PropagatedLabels, Proposals, barred_names, propose, shortest_paths

MIN_OFFERED = 0.02
WITNESS_SLACK = 2.0
"""How much weaker than a name's chain, in log-odds, the link to its witness in an occasion may be."""
REPEAT_LOG_ODDS = 3.0
"""How sure a name must be to repeat in a collage."""
NEGATIVE_WEIGHT = 22.0
"""Not fitted: the labelled sets have no corrections. More would let one slip cost a person many photos."""
DOUBT_PENALTY = 3.0
"""Not fitted: the sets' poor faces are video frames, which match each other too easily."""
MAX_COMPANY_LOG_ODDS = 1.0
"""Not fitted: in video the same people always pass together, so a fit would trust company far too much."""
_EVIDENCE_OF = {FACE: 0, OCCASION: EVIDENCE["body"] | EVIDENCE["occasion"], COPY: EVIDENCE["copy"]}


@dataclass(frozen=True, eq=False)
class _Offers(Aligned):
    """Pairs of a row and a person, in rising order."""

    key: Rows
    score: Floats
    """Log-odds against being nobody known."""
    odds: Floats
    """Log-odds against the other names too."""
    in_company: Mask


class Propagation:
    """Names some open rows. Other rows count with their tags and standing suggestions, none of which
    may depend on these."""

    def __init__(
        self, linker: Linker, rows: Rows, links: Links, standing: Predictions, threshold: float
    ) -> None:
        gallery = self._gallery = linker.gallery
        self._linker, self._rows, self._least_odds = linker, rows, logit(threshold)
        self._links = {kind: links[links.kind == kind].surest_first() for kind in _EVIDENCE_OF}
        self._barred = barred_names(gallery, links)
        counts = np.zeros(len(gallery), dtype=bool)
        counts[links.other] = counts[gallery.rows_of(np.unique(gallery.photo[rows]))[1]] = True
        counts[rows] = False
        self._known = PropagatedLabels.standing(gallery, standing)
        self._known.person[~counts] = 0
        self._is_direct = self._known.by_face.copy()
        """A name that came by clothes is no fresh evidence for more of them."""
        self._offers = _Offers(np.empty(0, np.int64), np.empty(0, "f"), np.empty(0, "f"), np.empty(0, bool))
        self._witnesses = [NO_LINKS]

    def predictions(self) -> Predictions:
        """One for each of the rows, without groups."""
        self.spread(COPY)
        self.spread(FACE, by_face=True)
        self.spread(OCCASION)
        # A face that clothes have named reaches other days, and the backs on those.
        if len(named := self.spread(FACE, by_face=False)):
            self.spread(OCCASION, roots=named)
        self.spread(COPY)
        return self._predictions()

    def spread(self, kind: int, by_face: bool | None = None, roots: Rows | None = None) -> Rows:
        """Hand names along one kind of link, from all labels or only some. Returns the rows that got one."""
        if (proposals := self.propose(kind, by_face)) is None:
            return NO_LINKS.row
        labels, keys = proposals.labels, pair_key(proposals.rows, proposals.labels.person)
        company = self._company(proposals) if kind != COPY else np.zeros(len(keys))
        scores = self._score(kind, proposals) + MAX_COMPANY_LOG_ODDS * company / (company + 4)
        is_better = scores >= lookup(keys, self._offers.key, self._offers.score, logit(MIN_OFFERED))
        better = np.flatnonzero(is_better if roots is None else is_better & np.isin(labels.root, roots))
        ceilings = np.minimum(self._known.strength[labels.root[better]], CERTAIN)
        offers = _Offers(keys[better], scores[better].astype(np.float32), ceilings, company[better] > 0)
        given, odds = self._choose(offers, labels.by_face[better])
        chosen, steps = labels[better[given]], proposals.links[better[given]]

        # A row needs a way to a tag through rows of its name, so a withdrawal finds all that followed.
        person, least = self._known.person.copy(), np.full(len(self._gallery), np.inf)
        person[steps.row] = chosen.person
        least[steps.row] = chosen.strength - (WITNESS_SLACK if kind == OCCASION else np.inf)
        links = Links.join([steps, self._links[kind]])
        links = links[(links.log_odds >= least[links.row]) & (person[links.row] == person[links.other])]
        self._witnesses.append(witnesses := shortest_paths(links, self._known.person != 0))
        reached = np.isin(steps.row, witnesses.row)
        rows = steps.row[reached]
        self._known[rows] = replace(chosen[reached], strength=odds[reached], root=rows)
        self._is_direct[rows] = kind != OCCASION
        return rows

    def propose(self, kind: int, by_face: bool | None = None) -> Proposals | None:
        """What one kind of link proposes for the rows that have no name yet."""
        known, links = self._known, self._links[kind]
        is_source = (known.person != 0) & (True if by_face is None else known.by_face == by_face)
        if kind == FACE:  # Among the many poor faces that clothes may name, some resemble anybody.
            is_source &= (self._gallery.tag != 0) | (self._gallery.face_trust >= CLEAR_FACE)
        links = links[known.person[links.row] == 0]
        if not is_source[links.other].any():
            return None
        sources = replace(known, person=known.person * is_source)
        proposals = propose(self._gallery, links, sources, self._is_direct, self._barred)
        if kind == FACE and len(proposals.rows):
            features = {"chain": proposals.features["chain"], **face_evidence(self._linker, proposals)}
            return replace(proposals, features=features)
        return proposals if len(proposals.rows) else None

    def _score(self, kind: int, proposals: Proposals) -> Floats:
        """Each proposal's log-odds against being nobody known."""
        gallery, rows, labels = self._gallery, proposals.rows, proposals.labels
        if kind == COPY:
            return self._known.strength[labels.root].clip(max=CERTAIN)
        if kind == OCCASION:
            scores = log_odds(gallery.calibration.occasion_name, proposals.features)
            return np.where(contradictions(gallery, rows, labels.person), -np.inf, scores)
        scores = log_odds(gallery.calibration.face_name, proposals.features) - chance_log_odds(
            len(self._linker.faces.among)
        )
        scores -= DOUBT_PENALTY * proposals.features["doubt"] ** 2
        scores -= NEGATIVE_WEIGHT * nearer_to_others(gallery, rows, labels.person)
        return scores

    def _held(self, rows: Rows, person: Rows) -> Floats:
        """How surely each person is already named in each row's photo, or minus infinity."""
        named = np.flatnonzero(self._known.person)
        keys = pair_key(self._gallery.photo[named], self._known.person[named])
        surest = best(keys, self._known.strength[named])
        wanted = pair_key(self._gallery.photo[rows], person)
        return lookup(wanted, keys[surest], self._known.strength[named[surest]], -np.inf)

    @cached_property
    def _tagged_together(self) -> tuple[Rows, Rows]:
        """Pairs of two people, and in how many photos both are tagged."""
        tags = np.unique(pair_key(self._gallery.photo, self._gallery.tag)[self._gallery.tag != 0])
        first, second = (tags[end] & 0xFFFFFFFF for end in matches(tags >> 32, tags >> 32))
        return np.unique(pair_key(first, second)[first != second], return_counts=True)

    def _company(self, proposals: Proposals) -> Floats:
        """How often each person is tagged, elsewhere, with those who are named in this photo."""
        proposal, mates = self._gallery.rows_of(self._gallery.photo[proposals.rows])
        named = self._known.person[mates] != 0
        pairs = pair_key(proposals.labels.person[proposal[named]], self._known.person[mates[named]])
        counts = np.bincount(proposal[named], lookup(pairs, *self._tagged_together, 0), len(proposals.rows))
        return counts.astype(np.float32)

    def _choose(self, new: _Offers, by_face: Mask) -> tuple[Rows, Floats]:
        """Weigh new offers, whose odds are ceilings, with the earlier ones of their photos.

        Returns those that are sure enough, with their odds. Only in a collage may a name repeat.
        """
        photos = self._gallery.photo
        joined = _Offers.join([new, self._offers])
        _, source = np.unique(joined.key, return_index=True)
        self._offers = joined[source]
        rows = self._offers.key >> 32
        part = np.flatnonzero(np.isin(photos[rows], photos[new.key >> 32]) & (self._known.person[rows] == 0))
        offers, source = self._offers[part], source[part]
        row, person = offers.key >> 32, offers.key & 0xFFFFFFFF
        held = self._held(row, person)
        odds = np.minimum(against_rivals(photos[row], row, person, offers.score, held), offers.odds)
        self._offers.odds[part] = odds

        sure = np.flatnonzero((source < len(new)) & (odds >= self._least_odds))
        free, given = sure[np.isneginf(held[sure])], np.zeros(len(row), dtype=bool)
        given[free] = assign(photos[row[free]], row[free], person[free], expit(odds[free]))
        repeats = sure[~given[sure] & (odds[sure] >= REPEAT_LOG_ODDS) & by_face[source[sure]]]
        if len(repeats):
            given[repeats] = are_collages(self._gallery, photos[row[repeats]])
        chosen = np.flatnonzero(given)[best(row[given], odds[given])]
        return source[chosen], odds[chosen]

    def _predictions(self) -> Predictions:
        found, offers, links = Predictions.empty(len(self._rows)), self._offers, Links.join(self._witnesses)
        named, labels = self._rows.searchsorted(links.row), self._known[links.row]
        found.person[named], found.witness[named] = labels.person, links.other
        found.confidence[named] = expit(labels.strength)
        in_company = lookup(pair_key(links.row, labels.person), offers.key, offers.in_company, False)
        found.evidence[named] = np.array(list(_EVIDENCE_OF.values()))[links.kind]
        found.evidence[named] |= links.by_face * EVIDENCE["face"] | in_company * EVIDENCE["company"]

        row, person = offers.key >> 32, offers.key & 0xFFFFFFFF
        place = self._rows.searchsorted(row)
        chance = expit(offers.odds) * expit(-self._held(row, person)) * (person != found.person[place])
        # They are scaled down where they would add up to more than the probability that is left.
        room = 1 - found.confidence
        chance *= (room / np.maximum(room, np.bincount(place, chance, len(room))))[place]
        order, rank = ranked(place, chance)
        shown = (rank < MAX_ALTERNATIVES) & (chance[order] >= MIN_OFFERED)
        places = place[order[shown]], rank[shown]
        found.alternatives[places], found.chances[places] = person[order[shown]], chance[order[shown]]
        return found
