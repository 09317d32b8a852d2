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
from personrec.recognition.gallery import Gallery
from personrec.recognition.links import MIN_LOG_ODDS, Link
from personrec.recognition.pairs import other_face
from personrec.recognition.sheet import Sheet
from personrec.vision.instances import Floats

NEUTRAL_SCORE = 0.3
"""A classifier score that says nothing either way; it stands in where there is no face."""
SURE_COMPANY = 2.0


@dataclass(frozen=True, slots=True)
class Proposals:
    """Pairs of a row and a name, aligned with the arrays."""

    rows: list[int]
    claims: list[Claim]
    features: Features
    lead: Floats
    """Log-odds over the best other name."""
    known: Mapping[int, Claim]


def propose(
    gallery: Gallery, rows: Sequence[int], links: Sequence[Link], sheet: Sheet, classifier: Classifier
) -> Proposals:
    """Rows other than these count with their tags and standing suggestions."""
    entries, trust, yaw = gallery.entries, gallery.columns["face_trust"], gallery.columns["face_yaw"]
    mates = {row: gallery.rows_of[entries[row].photo_id] for row in rows}
    outside = {link.other for link in links}.union(*mates.values()).difference(rows)
    known = known_claims(gallery, sheet, sorted(outside))
    barred = barred_names(gallery, rows, links, known)
    claims = chain_claims(gallery, links, known, barred)
    options, direct = _options(links, claims, barred)

    direction = cache(lambda person_id: direction_of(person_id, classifier, gallery))
    tagged_in = cache(lambda person_id: {entries[row].photo_id for row in gallery.tags[person_id]})
    shared_photos = cache(lambda first, second: len(tagged_in(first) & tagged_in(second)))
    tag_trust = cache(lambda person_id: trust[list(gallery.tags[person_id])].max())
    tag_yaw = cache(lambda person_id: yaw[list(gallery.tags[person_id])].mean())
    proposed_rows, proposed, numbers = [], [], []
    for row, offered in options.items():
        others = {mate: claims[mate] for mate in mates[row] if mate != row and mate in claims}
        for person_id, claim in offered.items():
            face_trust = min(trust[row], tag_trust(person_id))
            score = gallery.faces[row] @ direction(person_id) if face_trust else NEUTRAL_SCORE
            by_face = claim.link is not None and claim.link.by_face
            if not by_face and other_face(score, face_trust, max(yaw[row], tag_yaw(person_id))):
                continue
            company = sum(
                shared_photos(person_id, other.person_id)
                for other in others.values()
                if other.strength > SURE_COMPANY and other.person_id != person_id
            )
            proposed_rows.append(row)
            proposed.append(claim)
            numbers.append(
                (
                    claim.strength,
                    direct.get((row, person_id), MIN_LOG_ODDS),
                    _rival(person_id, offered, others, options),
                    (score - NEUTRAL_SCORE) * face_trust,
                    company,
                )
            )
    chain, straight, rival, scores, companies = np.array(numbers, dtype=np.float32).reshape(-1, 5).T
    features = {
        "chain": np.minimum(chain, CERTAIN),
        "direct": np.minimum(straight, CERTAIN),
        "rival": np.logaddexp(0, np.minimum(rival, CERTAIN)),
        "classifier": scores,
        "company": companies / (companies + 4),
    }
    return Proposals(proposed_rows, proposed, features, chain - rival, known)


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
