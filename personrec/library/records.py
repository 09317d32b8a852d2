"""A user's output records, from their rows."""

import math
from collections.abc import Sequence

import pyarrow.compute as pc

from personrec.contract.records import Alternative, Box, Person, PhotoGone, PhotoPeople, Record, Status
from personrec.library.detections import Detections
from personrec.library.state import State
from personrec.recognition.features import LabelRow
from personrec.recognition.predictions import Prediction

_MAX_OFFERED_BYTES = 100_000
"""Of the names among a record's alternatives. With more, a crowd's record might not fit in 1 MiB."""


def changed_since(state: State, revision: int) -> list[str]:
    """The photos whose record is newer, in the order of their ids."""
    if revision < state.revision:
        return sorted(state.predictions.keys_where(pc.field("revision") > revision))
    return sorted(key for key, row in state.predictions.changes.items() if row and row.revision > revision)


def records(state: State, user_id: str, photo_ids: Sequence[str]) -> list[Record]:
    """Of those of the photos that have one."""
    rows = state.predictions.load(photo_ids)
    shown = [key for key, row in rows.items() if row.checksum is not None]
    uploads, labels = state.uploads.load(shown), state.labels.load(shown)
    metadata = state.detections.metadata(shown)
    return [
        PhotoPeople(
            user_id=user_id,
            photo_id=key,
            revision=row.revision,
            version=uploads[key].version,
            width=metadata[key].width,
            height=metadata[key].height,
            failure=failure.reason if (failure := metadata[key].failure) else None,
            people=people(state.detections[key], labels[key], row.predictions),
        )
        if key in metadata
        else PhotoGone(user_id=user_id, photo_id=key, revision=row.revision)
        for key, row in rows.items()
    ]


def people(detections: Detections, labels: LabelRow, predictions: Sequence[Prediction]) -> tuple[Person, ...]:
    offered_bytes = sum(len(name.encode()) for each in predictions for name, _ in each.alternatives)
    tags = dict(labels.tags)

    def status(position: int, prediction: Prediction) -> Status:
        if position in labels.ignored:
            return "ignored"
        return "tagged" if position in tags else "suggested" if prediction.person_id else "unknown"

    rows = zip(detections.metadata.instance_ids, detections.present.xyxy.tolist(), predictions, strict=True)
    return tuple(
        Person(
            instance_id=instance_id,
            box=_box(body),
            head_box=_box(head),
            face_box=None if math.isnan(face[0]) else _box(face),
            status=status(position, found),
            person_id=tags.get(position, found.person_id),
            confidence=1.0 if position in tags else found.confidence and round(found.confidence, 4),
            group_id=found.group_id,
            alternatives=tuple(
                Alternative(person_id=name, confidence=round(chance, 4))
                for name, chance in (found.alternatives if offered_bytes <= _MAX_OFFERED_BYTES else ())
            ),
            evidence=tuple(found.evidence.split()),
        )
        for position, (instance_id, (body, head, face), found) in enumerate(rows)
    )


def _box(xyxy: Sequence[float]) -> Box:
    x1, y1, x2, y2 = xyxy
    return round(x1, 4), round(y1, 4), round(x2, 4), round(y2, 4)
