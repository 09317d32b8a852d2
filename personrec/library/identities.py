"""Turning an extraction into a photo's instances, so that ids, and with them feedback, carry over."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from personrec.errors import Failure
from personrec.library.detections import Detections, Metadata
from personrec.library.extraction import Extraction, Request
from personrec.library.state import digest
from personrec.recognition.matching import match_versions
from personrec.vision.geometry import MIN_TARGET_IOU, iou
from personrec.vision.instances import PARTS, QUALITIES, Instances, UserBox

NOBODY = Instances(np.empty((0, len(PARTS), 4), np.float32), np.empty((0, len(QUALITIES)), np.float32), {})


def comparable(instances: Instances, versions: Mapping[str, str], wanted: Mapping[str, str]) -> Instances:
    """Only the cues of the wanted versions: vectors of different versions must never meet."""
    if versions == wanted:
        return instances
    cues = {name: vectors for name, vectors in instances.cues.items() if versions[name] == wanted.get(name)}
    return replace(instances, cues=cues)


def _stacked(
    first: Instances, versions: Mapping[str, str], rest: Detections, rows: Sequence[int]
) -> Instances:
    """`first`, then some rows of `rest`, with zeros for each cue that they lack in that version."""
    if not rows:
        return first
    taken = comparable(rest.instances, rest.metadata.cue_versions, versions).take(rows)
    cues = {
        name: taken.cues.get(name, np.zeros((len(rows), vectors.shape[1]), np.int8))
        for name, vectors in first.cues.items()
    }
    return Instances.join([first, replace(taken, cues=cues)])


def _same_place(old: Instances, new: Instances, paired: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    overlap = np.stack([iou(old.boxes(part), new.boxes(part)) for part in PARTS])
    for old_row, row in paired:
        overlap[:, old_row : old_row + 1] = overlap[:, :, row] = 0
    rows, columns = linear_sum_assignment(overlap.sum(axis=0), maximize=True)
    close = overlap.max(axis=0)[rows, columns] >= MIN_TARGET_IOU
    return list(zip(rows[close].tolist(), columns[close].tolist(), strict=True))


def _new_id(request: Request, extraction: Extraction, row: int, revision: int | None) -> str:
    """Repeatable for a first extraction. For a later one the revision keeps old ids from returning."""
    place = row if revision is None else (revision, extraction.instances.xyxy[row, 0].tolist())
    return digest(request.user_id, request.photo_id, request.upload_id, place)


def unreadable(old: Detections | None, request: Request, failure: Failure) -> Detections:
    """A photo with no people for now. Those of its last version are dormant until it can be read."""
    if old is None:
        return Detections(Metadata(request.upload_id, failure=failure), NOBODY)
    sleeping = old.metadata.all_ids
    return Detections(
        Metadata(request.upload_id, (), sleeping, old.metadata.cue_versions, failure=failure), old.instances
    )


def renewed(
    old: Detections | None, request: Request, extraction: Extraction, judged: Collection[str], revision: int
) -> Detections:
    """A photo's instances after a full extraction. Those in `judged` have feedback, and are never dropped."""
    found, versions = extraction.instances, extraction.cue_versions
    exif = extraction.taken_at_s, extraction.utc_offset_s

    def with_ids(ids: Iterable[str]) -> Detections:
        size = extraction.width, extraction.height
        return Detections(
            Metadata(request.upload_id, tuple(ids), (), versions, *size, *exif, None, extraction.detectors),
            found,
        )

    if old is None or not len(old.instances):
        first = old is None or old.metadata.failure is not None
        return with_ids(
            _new_id(request, extraction, row, None if first else revision) for row in range(len(found))
        )

    ids = [_new_id(request, extraction, row, revision) for row in range(len(found))]
    old_ids = old.metadata.all_ids
    same_pixels = old.metadata.upload_id == request.upload_id and old.metadata.failure is None
    # Appearance comes first even then: the file may have been overwritten before its event arrives.
    pairs = match_versions(comparable(old.instances, old.metadata.cue_versions, versions), found)
    if same_pixels:
        pairs += _same_place(old.present, found, pairs)
    for old_row, row in pairs:
        ids[row] = old_ids[old_row]
    return with_judged(with_ids(ids), old, judged)


def with_judged(new: Detections, old: Detections, judged: Collection[str]) -> Detections:
    """`new`, and those instances of `old` that it lacks although they have feedback."""
    metadata, old_ids = new.metadata, old.metadata.all_ids
    missing = set(judged).difference(metadata.instance_ids, metadata.dormant_ids)
    left = [row for row, old_id in enumerate(old_ids) if old_id in missing]
    # On the same pixels, somebody whom the new models miss is still there.
    same_pixels = old.metadata.upload_id == metadata.upload_id and old.metadata.failure is None
    still_there = len(old.metadata.instance_ids) if same_pixels else 0
    metadata = replace(
        metadata,
        instance_ids=(*metadata.instance_ids, *(old_ids[row] for row in left if row < still_there)),
        dormant_ids=(*metadata.dormant_ids, *(old_ids[row] for row in left if row >= still_there)),
    )
    return Detections(metadata, _stacked(new.instances, metadata.cue_versions, old, left))


def featureless(detections: Detections) -> set[str]:
    """The instances that have no cue at all, such as people too small to be described unasked."""
    has_cue = np.zeros(len(detections.instances), dtype=bool)
    for vectors in detections.instances.cues.values():
        has_cue |= vectors.any(axis=1)
    ids = detections.metadata.all_ids
    return {key for key, described in zip(ids, has_cue.tolist(), strict=True) if not described}


def places(detections: Detections, instance_ids: Collection[str]) -> tuple[UserBox, ...]:
    """Boxes that make other models look where these instances are."""
    user_boxes = []
    for instance_id, (body, _, face) in zip(
        detections.metadata.instance_ids, detections.present.xyxy, strict=True
    ):
        if instance_id in instance_ids:
            x1, y1, x2, y2 = (body if np.isnan(face[0]) else face).tolist()
            user_boxes.append(UserBox((x1, y1, x2, y2), "body" if np.isnan(face[0]) else "face"))
    return tuple(user_boxes)
