"""The names that links lead to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from personrec.arrays import Rows
from personrec.models.calibration import Features
from personrec.recognition.claims import Claim, chain_claims
from personrec.recognition.gallery import Gallery, as_rows
from personrec.recognition.links import CERTAIN, MIN_LOG_ODDS, Link


@dataclass(frozen=True, slots=True)
class Proposals:
    """Pairs of a row and a name, aligned with the arrays."""

    rows: Rows
    claims: list[Claim]
    features: Features


def propose(
    gallery: Gallery, links: Sequence[Link], known: Mapping[int, Claim], barred: Mapping[int, set[str]]
) -> Proposals:
    """Each row's best claim to each name that a neighbour bears. The links are from the rows of `barred`."""
    claims = chain_claims(gallery, links, known, barred)
    options: dict[tuple[int, str], Claim] = {}
    direct: dict[tuple[int, str], float] = {}
    for link in links:
        source = claims.get(link.other)
        if source is None or source.person_id in barred[link.row]:
            continue
        key, claim = (link.row, source.person_id), source.along(link)
        if key not in options or claim.strength > options[key].strength:
            options[key] = claim
        # A name that came by clothes is no fresh evidence for more of them.
        if link.other in known and (source.link.kind != "occasion" if source.link else source.by_face):
            direct[key] = max(claim.strength, direct.get(key, -inf))
    options |= {(row, claim.person_id): claim for row, claim in claims.items() if row not in known}
    features = {
        "chain": _bounded(claim.strength for claim in options.values()),
        "direct": _bounded(direct.get(key, -inf) for key in options),
    }
    return Proposals(as_rows(row for row, _ in options), list(options.values()), features)


def _bounded(odds: Iterable[float]) -> np.ndarray:
    return np.fromiter(odds, dtype=np.float32).clip(MIN_LOG_ODDS, CERTAIN)
