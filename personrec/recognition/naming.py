"""From links to answers: faces name people first, then their occasions, and copies share both."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from math import inf

import numpy as np
from scipy.special import expit, logit

from personrec.models.calibration import Calibration, log_odds
from personrec.recognition.answers import Answer
from personrec.recognition.assignment import against_rivals, assign
from personrec.recognition.claims import Claim, barred_names, known_claims
from personrec.recognition.classifier import Classifier
from personrec.recognition.copies import is_collage
from personrec.recognition.face_evidence import contradictions, face_evidence, nearer_to_others
from personrec.recognition.gallery import Gallery
from personrec.recognition.links import CERTAIN, Kind, Link, chance_log_odds
from personrec.recognition.pairs import CLEAR_FACE
from personrec.recognition.proposals import Proposals, propose
from personrec.recognition.sheet import Sheet

MIN_OFFERED = 0.02
_LEAST_OFFERED_ODDS = logit(MIN_OFFERED)
MAX_ALTERNATIVES = 3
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


class Namer:
    """Names some untagged rows. Other rows count with their tags and standing suggestions, none of which
    may depend on these."""

    def __init__(
        self,
        gallery: Gallery,
        rows: Sequence[int],
        links: Sequence[Link],
        sheet: Sheet,
        classifier: Classifier,
        calibration: Calibration,
        threshold: float,
    ) -> None:
        self._gallery, self._rows, self._links = gallery, rows, links
        self._classifier, self._calibration, self._least_odds = classifier, calibration, logit(threshold)
        outside = {link.other for link in links}.union(*map(self._mates, rows)).difference(rows)
        self._known = known_claims(gallery, sheet, sorted(outside))
        self._barred = barred_names(gallery, rows, links)
        self._scores: defaultdict[int, dict[str, float]] = defaultdict(dict)
        """Log-odds against being nobody known; `_offers` has them against the other names too."""
        self._offers: defaultdict[int, dict[str, float]] = defaultdict(dict)
        self._in_company: set[tuple[int, str]] = set()
        tagged_in = cache(lambda name: {gallery.entries[row].photo_id for row in gallery.tags[name]})
        self._shared_photos = cache(lambda first, second: len(tagged_in(first) & tagged_in(second)))

    def answers(self) -> dict[str, Answer]:
        """By instance id."""
        self.spread("copy")
        self.spread("face", by_face=True)
        self.spread("occasion")
        # A face that clothes have named reaches other days, and the backs on those.
        if named := self.spread("face", by_face=False):
            self.spread("occasion", roots=named)
        self.spread("copy")
        return {self._gallery.entries[row].instance_id: self._answer(row) for row in self._rows}

    def spread(self, kind: Kind, by_face: bool | None = None, roots: set[int] | None = None) -> set[int]:
        """Hand names along one kind of link, from all claims or only some. Returns the rows that got one."""
        proposals, links = self.propose(kind, by_face)
        if not proposals.claims:
            return set()
        scores = self._score(kind, proposals)
        by_photo: defaultdict[str, dict[tuple[int, str], Claim]] = defaultdict(dict)
        for row, claim, score in zip(proposals.rows.tolist(), proposals.claims, scores.tolist(), strict=True):
            least = self._scores[row].get(claim.person_id, _LEAST_OFFERED_ODDS)
            if score >= least and (roots is None or claim.root in roots):
                self._scores[row][claim.person_id] = score
                by_photo[self._gallery.entries[row].photo_id][row, claim.person_id] = claim
        chosen = {
            row: claim for key, claims in by_photo.items() for row, claim in self._choose(key, claims).items()
        }
        witnesses = _witnesses(chosen, self._known, links, WITNESS_SLACK if kind == "occasion" else inf)
        for row, link in witnesses.items():
            claim = chosen[row]
            self._known[row] = claim._replace(
                strength=self._offers[row][claim.person_id], root=row, link=link
            )
        return set(witnesses)

    def propose(self, kind: Kind, by_face: bool | None = None) -> tuple[Proposals, list[Link]]:
        """What one kind of link proposes for the rows that have no name yet, and those links."""
        sources = {row: claim for row, claim in self._known.items() if by_face in (None, claim.by_face)}
        if kind == "face":
            # Among the many poor faces that clothes may name, some resemble anybody.
            is_clear = self._gallery.columns["face_trust"] >= CLEAR_FACE
            sources = {row: claim for row, claim in sources.items() if claim.strength == inf or is_clear[row]}
        links = [link for link in self._links if link.kind == kind and link.row not in self._known]
        if not any(link.other in sources for link in links):
            links = []
        barred = {link.row: self._barred[link.row] for link in links}
        proposals = propose(self._gallery, links, sources, barred)
        if kind == "face" and proposals.claims:
            evidence = face_evidence(self._gallery, proposals, self._classifier)
            features = {"chain": proposals.features["chain"], **evidence}
            proposals = Proposals(proposals.rows, proposals.claims, features)
        return proposals, links

    def _score(self, kind: Kind, proposals: Proposals) -> np.ndarray:
        """Each proposal's log-odds against being nobody known."""
        if kind == "copy":
            return np.array([min(self._known[claim.root].strength, CERTAIN) for claim in proposals.claims])
        names, scores = [claim.person_id for claim in proposals.claims], self._company(proposals)
        if kind == "face":
            scores += log_odds(self._calibration.face_name, proposals.features)
            scores -= chance_log_odds(self._gallery.face_index)
            scores -= DOUBT_PENALTY * proposals.features["doubt"] ** 2
            scores -= NEGATIVE_WEIGHT * nearer_to_others(self._gallery, proposals.rows, names)
        else:
            scores += log_odds(self._calibration.occasion_name, proposals.features)
            scores[contradictions(self._gallery, proposals.rows, names)] = -inf
        return scores

    def _mates(self, row: int) -> list[int]:
        return self._gallery.rows_of[self._gallery.entries[row].photo_id]

    def _held(self, rows: Sequence[int]) -> dict[str, float]:
        return {claim.person_id: claim.strength for row in rows if (claim := self._known.get(row))}

    def _company(self, proposals: Proposals) -> np.ndarray:
        """Prior log-odds from being tagged, elsewhere, with those who are named in this photo."""
        counts = []
        for row, claim in zip(proposals.rows.tolist(), proposals.claims, strict=True):
            others = self._held(self._mates(row)).keys() - {claim.person_id}
            counts.append(sum(self._shared_photos(claim.person_id, other) for other in others))
            if counts[-1]:
                self._in_company.add((row, claim.person_id))
        return np.array([MAX_COMPANY_LOG_ODDS * count / (count + 4) for count in counts])

    def _choose(self, photo_id: str, claims: Mapping[tuple[int, str], Claim]) -> dict[int, Claim]:
        """The claims of one photo that are sure enough. Only in a collage may a name repeat."""
        mates = self._gallery.rows_of[photo_id]
        held = self._held(mates)
        offers = {row: self._scores[row] for row in mates if self._scores.get(row) and row not in self._known}
        sure = {}
        for (row, name), odds in against_rivals(offers, held).items():
            claim = claims.get((row, name))
            ceiling = self._known[claim.root].strength if claim else self._offers[row][name]
            self._offers[row][name] = odds = min(odds, ceiling, CERTAIN)
            if claim and odds >= self._least_odds:
                sure[row, name] = odds
        pairs = assign({pair: expit(odds) for pair, odds in sure.items() if pair[1] not in held})
        if len(pairs) < len(sure) and is_collage(self._gallery, mates):
            pairs += (pair for pair, odds in sure.items() if odds >= REPEAT_LOG_ODDS and claims[pair].by_face)
        return {row: claims[row, name] for row, name in pairs}

    def _answer(self, row: int) -> Answer:
        if not self._offers.get(row):
            return Answer()
        held, claim = self._held(self._mates(row)), self._known.get(row)
        offers = [
            (name, float(expit(odds) * expit(-held.get(name, -inf))))
            for name, odds in self._offers[row].items()
            if claim is None or name != claim.person_id
        ]
        if claim is None or claim.link is None:
            return Answer(alternatives=_likeliest(offers, 1))
        chance = float(expit(claim.strength))
        return Answer(
            claim.person_id,
            chance,
            alternatives=_likeliest(offers, 1 - chance),
            evidence=_evidence(claim.link, (row, claim.person_id) in self._in_company),
            witness_id=self._gallery.entries[claim.link.other].instance_id,
        )


def _witnesses(
    chosen: Mapping[int, Claim], known: Mapping[int, Claim], links: Sequence[Link], slack: float
) -> dict[int, Link]:
    """The best link from each chosen row towards a tag, through rows that keep the same name.

    A row without one is not suggested: so taking back a name finds all that followed from it.
    """
    claims = {**known, **chosen}
    onward = defaultdict(list)
    for link in (*links, *(claim.link for claim in chosen.values() if claim.link)):
        if link.row in chosen and link.other in claims:
            claim = claims[link.row]
            if claim.person_id == claims[link.other].person_id and link.log_odds >= claim.strength - slack:
                onward[link.other].append((-link.log_odds, link))
    heap = [step for row in known for step in onward[row]]
    heapq.heapify(heap)
    witnesses: dict[int, Link] = {}
    while heap:
        _, link = heapq.heappop(heap)
        if link.row not in witnesses:
            witnesses[link.row] = link
            for step in onward[link.row]:
                heapq.heappush(heap, step)
    return witnesses


def _likeliest(offers: list[tuple[str, float]], room: float) -> tuple[tuple[str, float], ...]:
    """Scaled down where they would add up to more than the probability that is left."""
    scale = room / max(room, sum(chance for _, chance in offers))
    ranked = sorted(offers, key=lambda offer: (-offer[1], offer[0]))[:MAX_ALTERNATIVES]
    return tuple((name, chance * scale) for name, chance in ranked if chance * scale >= MIN_OFFERED)


def _evidence(link: Link, company: bool) -> tuple[str, ...]:
    near = link.kind == "occasion"
    kinds = {
        "face": link.by_face,
        "body": near,
        "occasion": near,
        "copy": link.kind == "copy",
        "company": company,
    }
    return tuple(kind for kind, present in kinds.items() if present)
