"""From answers to output records, and whether a photo has changed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from personrec.contract.records import Alternative, Box, Person, Status
from personrec.library.state import Header, Verdict, digest
from personrec.recognition.answers import Answer, Feedback, Subject

CONFIDENCE_STEP = 0.05
_MAX_OFFERED_BYTES = 100_000
"""Of the names among a record's alternatives. With more, a crowd's record might not fit in 1 MiB."""


def _status(said: Feedback, answer: Answer) -> Status:
    if said.ignored:
        return "ignored"
    return "tagged" if said.tag else "suggested" if answer.person_id else "unknown"


def _box(xyxy: Sequence[float]) -> Box:
    x1, y1, x2, y2 = (round(edge, 4) for edge in xyxy)
    return x1, y1, x2, y2


def people(subject: Subject, answers: Sequence[Answer]) -> tuple[Person, ...]:
    has_room = (
        sum(len(name.encode()) for each in answers for name, _ in each.alternatives) <= _MAX_OFFERED_BYTES
    )
    rows = zip(subject.instance_ids, subject.instances.xyxy.tolist(), subject.feedback, answers, strict=True)
    return tuple(
        Person(
            instance_id=instance_id,
            box=_box(body),
            head_box=_box(head),
            face_box=None if math.isnan(face[0]) else _box(face),
            status=_status(said, answer),
            person_id=said.tag or answer.person_id,
            confidence=1.0 if said.tag else answer.confidence and round(answer.confidence, 4),
            group_id=answer.group_id,
            alternatives=tuple(
                Alternative(person_id=name, confidence=round(chance, 4))
                for name, chance in (answer.alternatives if has_room else ())
            ),
            evidence=answer.evidence,
        )
        for instance_id, (body, head, face), said, answer in rows
    )


def shape(version: str | None, header: Header, subject: Subject, answers: Sequence[Answer]) -> str:
    states = [
        (_status(said, answer), said.tag or answer.person_id, answer.group_id)
        for said, answer in zip(subject.feedback, answers, strict=True)
    ]
    failure = header.failure and header.failure.reason
    boxes = subject.instances.xyxy.tobytes().hex()
    return digest(version, header.width, header.height, failure, subject.instance_ids, boxes, states)


def _moved(before: float | None, after: float | None) -> bool:
    return abs((before or 0) - (after or 0)) >= CONFIDENCE_STEP


def _refreshed(stored: Answer, fresh: Answer) -> Answer:
    """The stored answer with any news that is worth a write, but no new record."""
    before, after = dict(stored.alternatives), dict(fresh.alternatives)
    same = before.keys() == after.keys() and not any(_moved(before[name], after[name]) for name in after)
    if same and (stored.witness_id, stored.evidence) == (fresh.witness_id, fresh.evidence):
        return stored
    return replace(fresh, confidence=stored.confidence)


def next_verdict(
    stored: Verdict | None, fresh: Verdict, subject: Subject, is_known: Callable[[str], bool]
) -> Verdict:
    """`fresh` if the record has changed; otherwise one that keeps the stored revision."""
    if stored is None or stored.shape != fresh.shape:
        return fresh
    pairs = list(zip(stored.answers, fresh.answers, strict=True))
    offers_rejected = any(
        name in said.rejected
        for said, answer in zip(subject.feedback, stored.answers, strict=True)
        for name, _ in answer.alternatives
    )
    offers_forgotten = not all(map(is_known, stored.offered))
    if (
        offers_rejected
        or offers_forgotten
        or any(_moved(old.confidence, new.confidence) for old, new in pairs)
    ):
        return fresh
    return replace(stored, answers=tuple(_refreshed(old, new) for old, new in pairs))


def offered(answers: Sequence[Answer]) -> tuple[str, ...]:
    return tuple(sorted({name for answer in answers for name, _ in answer.alternatives}))
