"""From proposals to answers: calibrated, at most once per photo, and each with a witness."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from personrec.recognition.answers import Answer
from personrec.recognition.calibration import Calibration, log_odds
from personrec.recognition.claims import CERTAIN
from personrec.recognition.classifier import Classifier
from personrec.recognition.gallery import Gallery
from personrec.recognition.links import Link
from personrec.recognition.proposals import Proposals, propose
from personrec.recognition.sheet import NO_ANSWER, Sheet

MIN_OFFERED = 0.02
MAX_ALTERNATIVES = 3
WITNESS_SLACK = 2.0
"""How much weaker than a name's chain, in log-odds, the link to its witness may be."""


def name_rows(
    gallery: Gallery,
    rows: Sequence[int],
    links: Sequence[Link],
    sheet: Sheet,
    classifier: Classifier,
    calibration: Calibration,
    threshold: float,
) -> dict[str, Answer]:
    """Answers for untagged rows, by instance id. Nothing on the sheet may depend on these rows."""
    entries = gallery.entries
    answers = {entries[row].instance_id: NO_ANSWER for row in rows}
    if not gallery.tags or not links:
        return answers
    proposals = propose(gallery, rows, links, sheet, classifier)
    odds = np.minimum(log_odds(calibration.name, proposals.features) + proposals.company, proposals.ceiling)
    chances: list[float] = expit(odds.clip(max=CERTAIN).astype(np.float64)).tolist()
    by_photo = defaultdict(list)
    for number, row in enumerate(proposals.rows):
        if chances[number] >= MIN_OFFERED:
            by_photo[entries[row].photo_id].append(number)
    chosen = {
        proposals.rows[number]: number
        for numbers in by_photo.values()
        for number in _assign([each for each in numbers if chances[each] >= threshold], proposals, chances)
    }
    witnesses = _witnesses(chosen, proposals, links)

    for numbers in by_photo.values():
        named = [
            number
            for number in numbers
            if proposals.rows[number] in witnesses and chosen[proposals.rows[number]] == number
        ]
        name_taken = {proposals.claims[number].person_id: chances[number] for number in named}
        offered: dict[int, list[tuple[str, float]]] = defaultdict(list)
        for number in numbers:
            person_id = proposals.claims[number].person_id
            offers = offered[proposals.rows[number]]
            if number not in named:
                offers.append((person_id, chances[number] * (1 - name_taken.get(person_id, 0))))
        for row, offers in offered.items():
            link = witnesses.get(row)
            if link is None:
                answers[entries[row].instance_id] = Answer(alternatives=_likeliest(offers, 1))
                continue
            number = chosen[row]
            answers[entries[row].instance_id] = Answer(
                proposals.claims[number].person_id,
                chances[number],
                alternatives=_likeliest(offers, 1 - chances[number]),
                evidence=_evidence(link, proposals.company[number] > 0),
                witness_id=entries[link.other].instance_id,
            )
    return answers


def _assign(numbers: list[int], proposals: Proposals, chances: Sequence[float]) -> list[int]:
    """The proposals of one photo that give the most right names, with no row or name twice."""
    if len(numbers) < 2:
        return numbers
    _, places = np.unique([proposals.rows[number] for number in numbers], return_inverse=True)
    names = sorted({proposals.claims[number].person_id for number in numbers})
    cells = {
        (place, names.index(proposals.claims[number].person_id)): number
        for place, number in zip(places.tolist(), numbers, strict=True)
    }
    gains = np.zeros((places.max() + 1, len(names)))
    for cell, number in cells.items():
        gains[cell] = chances[number]
    return [
        cells[cell]
        for cell in zip(*linear_sum_assignment(gains, maximize=True), strict=True)
        if cell in cells
    ]


def _witnesses(chosen: Mapping[int, int], proposals: Proposals, links: Sequence[Link]) -> dict[int, Link]:
    """The best link from each chosen row towards a tag, through rows that keep the same name.

    A row without one is not suggested: so taking back a name finds all that followed from it.
    """
    claims = {**proposals.known, **{row: proposals.claims[number] for row, number in chosen.items()}}
    onward = defaultdict(list)
    for link in (*links, *(claim.link for claim in claims.values() if claim.link)):
        if link.row in chosen and link.other in claims:
            claim = claims[link.row]
            if (
                claim.person_id == claims[link.other].person_id
                and link.log_odds >= claim.strength - WITNESS_SLACK
            ):
                onward[link.other].append((-link.log_odds, link))
    heap = [step for row in proposals.known for step in onward[row]]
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
    kinds = {"face": link.by_face, "body": link.in_occasion, "occasion": link.in_occasion, "company": company}
    return tuple(kind for kind, present in kinds.items() if present)
