"""The names that links lead to, each with what speaks for and against it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from math import inf

import numpy as np

from personrec.recognition.calibration import Features
from personrec.recognition.claims import CERTAIN, Claim, barred_names, chain_claims, known_claims
from personrec.recognition.classifier import Classifier, direction_of
from personrec.recognition.faces import Rows
from personrec.recognition.gallery import Gallery, as_rows
from personrec.recognition.links import MIN_LOG_ODDS, Link
from personrec.recognition.pairs import Mask, other_face
from personrec.recognition.sheet import Sheet
from personrec.vision.instances import Floats

NEUTRAL_SCORE = 0.3
"""A classifier score that says nothing either way."""
SURE_COMPANY = 2.0
MAX_COMPANY_LOG_ODDS = 1.0
"""Not fitted: in video the same people always pass together, so a fit would trust company far too much."""


@dataclass(frozen=True, slots=True)
class Proposals:
    """Pairs of a row and a name, aligned with the arrays."""

    rows: list[int]
    claims: list[Claim]
    features: Features
    company: Floats
    """Prior log-odds from being tagged, elsewhere, with the others in this photo."""
    ceiling: Floats
    """The most log-odds allowed: the lead over the best other name, and none where the face contradicts."""
    known: Mapping[int, Claim]


def propose(
    gallery: Gallery, rows: Sequence[int], links: Sequence[Link], sheet: Sheet, classifier: Classifier
) -> Proposals:
    """Rows other than these count with their tags and standing suggestions."""
    entries = gallery.entries
    mates = {row: gallery.rows_of[entries[row].photo_id] for row in rows}
    outside = {link.other for link in links}.union(*mates.values()).difference(rows)
    known = known_claims(gallery, sheet, sorted(outside))
    barred = barred_names(gallery, rows, links, known)
    claims = chain_claims(gallery, links, known, barred)
    options, direct = _options(links, claims, barred)

    tagged_in = cache(lambda person_id: {entries[row].photo_id for row in gallery.tags[person_id]})
    shared_photos = cache(lambda first, second: len(tagged_in(first) & tagged_in(second)))
    proposed_rows, proposed, numbers = [], [], []
    for row, offered in options.items():
        others = {mate: claims[mate] for mate in mates[row] if mate != row and mate in claims}
        company = {other.person_id for other in others.values() if other.strength > SURE_COMPANY}
        for person_id, claim in offered.items():
            proposed_rows.append(row)
            proposed.append(claim)
            rival = _rival(person_id, offered, others, options) if len(offered) > 1 else -inf
            together = sum(shared_photos(person_id, other) for other in company if other != person_id)
            numbers.append((claim.strength, direct.get((row, person_id), MIN_LOG_ODDS), rival, together))
    chain, straight, rivals, companies = np.array(numbers, dtype=np.float32).reshape(-1, 4).T
    scores, contradicted = _face_scores(gallery, as_rows(proposed_rows), proposed, classifier)
    features = {
        "chain": np.minimum(chain, CERTAIN),
        "direct": np.minimum(straight, CERTAIN),
        "rival": np.logaddexp(0, np.minimum(rivals, CERTAIN)),
        "classifier": scores,
    }
    prior = MAX_COMPANY_LOG_ODDS * companies / (companies + 4)
    ceiling = np.where(contradicted, -inf, chain - rivals)
    return Proposals(proposed_rows, proposed, features, prior, ceiling, known)


def _face_scores(
    gallery: Gallery, rows: Rows, claims: Sequence[Claim], classifier: Classifier
) -> tuple[Floats, Mask]:
    """The classifier's score of each claim, by trust; and where a clear face contradicts clothes."""
    trust, yaw = gallery.columns["face_trust"], gallery.columns["face_yaw"]
    scores, contradicted = np.zeros(len(rows), dtype=np.float32), np.zeros(len(rows), dtype=bool)
    by_person = defaultdict(list)
    for number in np.flatnonzero(trust[rows]).tolist():
        by_person[claims[number].person_id].append(number)
    for person_id, numbers in by_person.items():
        own, tags = rows[numbers], as_rows(sorted(gallery.tags[person_id]))
        similarity = gallery.faces[own] @ direction_of(person_id, classifier, gallery)
        lower_trust = np.minimum(trust[own], trust[tags].max())
        scores[numbers] = (similarity - NEUTRAL_SCORE) * lower_trust
        contradicted[numbers] = other_face(similarity, lower_trust, np.maximum(yaw[own], yaw[tags].mean()))
    by_clothes = np.array([not (claim.link and claim.link.by_face) for claim in claims], dtype=bool)
    return scores, contradicted & by_clothes


def _options(
    links: Sequence[Link], claims: Mapping[int, Claim], barred: Mapping[int, set[str]]
) -> tuple[dict[int, dict[str, Claim]], dict[tuple[int, str], float]]:
    """Each row's best claim to each name that a neighbour bears, and its best link with no chain of clothes
    between: to a tag, or to a face of the occasion that was recognised from one."""
    options: dict[int, dict[str, Claim]] = defaultdict(dict)
    direct: dict[tuple[int, str], float] = {}
    for link in links:
        source = claims.get(link.other)
        if source is None or source.person_id in barred[link.row]:
            continue
        strength, best = min(link.log_odds, source.strength), options[link.row].get(source.person_id)
        if best is None or strength > best.strength:
            options[link.row][source.person_id] = source.along(link)
        if source.strength == inf or (source.by_face and link.in_occasion):
            key = link.row, source.person_id
            direct[key] = max(strength, direct.get(key, -inf))
    for row, claim in claims.items():
        if claim.link:
            options[row][claim.person_id] = claim
    return dict(options), direct


def _rival(
    person_id: str,
    offered: Mapping[str, Claim],
    mates: Mapping[int, Claim],
    options: Mapping[int, Mapping[str, Claim]],
) -> float:
    """The strength of the best other name, less what somebody else in the photo would lose by swapping it."""
    strengths = {name: claim.strength for name, claim in offered.items() if name != person_id}
    for mate, held in mates.items():
        if held.person_id in strengths:
            instead = options.get(mate, {}).get(person_id)
            strengths[held.person_id] -= max(0, held.strength - max(0, instead.strength if instead else 0))
    return max(strengths.values(), default=-inf)
