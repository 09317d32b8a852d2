"""Names for some instances, from the links that lead them to tags."""

import heapq
from collections import defaultdict
from collections.abc import Mapping

from scipy.special import expit

from personrec.recognition.answers import Answer
from personrec.recognition.gallery import Gallery
from personrec.recognition.links import Link


def name_rows(
    gallery: Gallery,
    rows: list[int],
    links: list[Link],
    known: Mapping[int, tuple[str, float]],
    threshold: float,
) -> dict[int, Answer]:
    answers = dict.fromkeys(rows, Answer())
    onward = defaultdict(list)
    for link in links:
        onward[link.other].append(link)
    heap = [
        (-min(sure, float(expit(link.log_odds))), link, name)
        for row, (name, sure) in known.items()
        for link in onward[row]
    ]
    heapq.heapify(heap)
    taken = {(gallery.entries[row].photo_id, name) for row, (name, _) in known.items()}
    while heap and -heap[0][0] >= threshold:
        sure, link, name = heapq.heappop(heap)
        entry = gallery.entries[link.row]
        if (
            link.row in known
            or answers[link.row].person_id
            or name in entry.feedback.rejected
            or (entry.photo_id, name) in taken
        ):
            continue
        taken.add((entry.photo_id, name))
        answers[link.row] = Answer(
            name, -sure, evidence=link.evidence, witness_id=gallery.entries[link.other].instance_id
        )
        for step in onward[link.row]:
            heapq.heappush(heap, (max(sure, -float(expit(step.log_odds))), step, name))
    return answers
