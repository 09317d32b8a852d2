"""How names travel from tags along links."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import exp, inf, log
from typing import NamedTuple

from personrec.recognition.clusters import Clusters
from personrec.recognition.gallery import Gallery
from personrec.recognition.links import CERTAIN, Link, surest_first
from personrec.recognition.sheet import Sheet

REJECTION_MARGIN = 2.5
"""In log-odds, so that one slip of the finger does not cost a person half of their photos."""
SURE_LOG_ODDS = 2.0
"""A link to a tag that is this strong yields only to a second rejection."""


class Claim(NamedTuple):
    """A name that an instance bears, with the log-odds of the weakest link between it and a tag."""

    person_id: str
    strength: float
    by_face: bool
    """Whether it rests on tags and faces alone."""
    root: int
    """The tagged or already named row that it comes from."""
    link: Link | None = None

    def along(self, link: Link) -> "Claim":
        by_face = self.by_face and link.kind != "occasion"
        return Claim(self.person_id, min(self.strength, link.log_odds), by_face, self.root, link)


def known_claims(gallery: Gallery, sheet: Sheet, rows: Iterable[int]) -> dict[int, Claim]:
    """The tags and the standing suggestions among these rows."""
    claims = {}
    for row in rows:
        entry = gallery.entries[row]
        answer = sheet[entry.instance_id]
        if entry.feedback.tag is not None:
            claims[row] = Claim(entry.feedback.tag, inf, True, row)
        elif answer.person_id in gallery.tags and answer.person_id is not None and answer.confidence:
            odds = answer.confidence / max(1 - answer.confidence, exp(-CERTAIN))
            claims[row] = Claim(answer.person_id, log(odds), "face" in answer.evidence, row)
    return claims


def barred_names(gallery: Gallery, rows: Sequence[int], links: Iterable[Link]) -> dict[int, set[str]]:
    """For each row: names rejected there, or on copies and others of its occasion whom it resembles
    clearly more than any of that name's tags."""
    entries = gallery.entries
    barred = {row: set(entries[row].feedback.rejected) for row in rows}
    against: defaultdict[tuple[int, str], list[float]] = defaultdict(list)
    towards: dict[tuple[int, str], float] = {}
    for link in links:
        said = entries[link.other].feedback
        for person_id in said.rejected if link.kind != "face" and link.log_odds > 0 else ():
            against[link.row, person_id].append(link.log_odds)
        if said.tag is not None:
            towards[link.row, said.tag] = max(link.log_odds, towards.get((link.row, said.tag), -inf))
    for (row, person_id), odds in against.items():
        tagged_odds = towards.get((row, person_id), -inf)
        may_be_slip = len(odds) == 1 and odds[0] < CERTAIN and tagged_odds > SURE_LOG_ODDS
        if max(odds) > tagged_odds + REJECTION_MARGIN and not may_be_slip:
            barred[row].add(person_id)
    return barred


def chain_claims(
    gallery: Gallery, links: Iterable[Link], known: Mapping[int, Claim], barred: Mapping[int, set[str]]
) -> dict[int, Claim]:
    """Join rows surest link first, and hand each known name down the links that joined its cluster.

    Strangers form clusters too, and one that shares photos with a person can never take their name.
    """
    clusters = Clusters(gallery)
    bearers = defaultdict(list)
    for row, claim in known.items():
        bearers[claim.person_id].append(row)
    for person_id, rows in bearers.items():
        clusters.found(rows, person_id)
    for row, names in barred.items():
        if names:
            clusters[row].barred |= names

    tree = defaultdict(list)
    for link in surest_first(links):
        if link.other in known or link.other in barred:
            first, second = clusters[link.row], clusters[link.other]
            if first is not second and first.fits(second):
                clusters.join(first, second)
                tree[link.other].append(link)
                tree[link.row].append(link._replace(row=link.other, other=link.row))

    claims = dict(known)
    queue = list(known)
    for parent in queue:
        for link in tree[parent]:
            if link.row not in claims:
                claims[link.row] = claims[parent].along(link)
                queue.append(link.row)
    return claims
