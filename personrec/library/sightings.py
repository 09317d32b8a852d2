"""Turning an extraction into a photo's instances, so that ids, and with them feedback, carry over."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from personrec.errors import Failure
from personrec.library.extraction import Extraction, Request
from personrec.library.state import Header, Sighting, digest
from personrec.recognition.follow import follow
from personrec.vision.geometry import MIN_TARGET_IOU, iou
from personrec.vision.instances import PARTS, QUALITIES, Instances, UserBox

NOBODY = Instances(np.empty((0, len(PARTS), 4), np.float32), np.empty((0, len(QUALITIES)), np.float32), {})


def comparable(instances: Instances, versions: Mapping[str, str], wanted: Mapping[str, str]) -> Instances:
    """Only the cues of the wanted versions: vectors of different versions must never meet."""
    if versions == wanted:
        return instances
    cues = {name: vectors for name, vectors in instances.cues.items() if versions[name] == wanted.get(name)}
    return replace(instances, cues=cues)


def _stacked(first: Instances, versions: Mapping[str, str], rest: Sighting, rows: Sequence[int]) -> Instances:
    """`first`, then some rows of `rest`, with zeros for each cue that they lack in that version."""
    if not rows:
        return first
    taken = comparable(rest.instances, rest.header.cue_versions, versions).take(rows)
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


def unreadable(old: Sighting | None, request: Request, failure: Failure) -> Sighting:
    """A photo with no people for now. Those of its last version sleep until it can be read."""
    if old is None:
        return Sighting(Header(request.upload_id, failure=failure), NOBODY)
    sleeping = old.header.instance_ids + old.header.dormant_ids
    return Sighting(
        Header(request.upload_id, (), sleeping, old.header.cue_versions, failure=failure), old.instances
    )


def renewed(
    old: Sighting | None, request: Request, extraction: Extraction, judged: Collection[str], revision: int
) -> Sighting:
    """A photo's instances after a full extraction. Those in `judged` have feedback, and are never dropped."""
    found, versions = extraction.instances, extraction.cue_versions
    header = Header(request.upload_id, (), (), versions, extraction.width, extraction.height)
    header = replace(header, exif_taken_at_s=extraction.taken_at_s, exif_utc_offset_s=extraction.utc_offset_s)
    if old is None or not len(old.instances):
        first = old is None or old.header.failure is not None
        ids = [_new_id(request, extraction, row, None if first else revision) for row in range(len(found))]
        return Sighting(replace(header, instance_ids=tuple(ids)), found)

    ids = [_new_id(request, extraction, row, revision) for row in range(len(found))]
    old_ids = old.header.instance_ids + old.header.dormant_ids
    same_pixels = old.header.upload_id == request.upload_id and old.header.failure is None
    # Appearance comes first even then: the file may have been overwritten before its event arrives.
    pairs = follow(comparable(old.instances, old.header.cue_versions, versions), found)
    if same_pixels:
        pairs += _same_place(old.present, found, pairs)
    for old_row, row in pairs:
        ids[row] = old_ids[old_row]
    return with_judged(Sighting(replace(header, instance_ids=tuple(ids)), found), old, judged)


def with_judged(new: Sighting, old: Sighting, judged: Collection[str]) -> Sighting:
    """`new`, and those instances of `old` that it lacks although they have feedback."""
    header, old_ids = new.header, old.header.instance_ids + old.header.dormant_ids
    missing = set(judged).difference(header.instance_ids, header.dormant_ids)
    left = [row for row, old_id in enumerate(old_ids) if old_id in missing]
    # On the same pixels, somebody whom the new models miss is still there.
    same_pixels = old.header.upload_id == header.upload_id and old.header.failure is None
    still_there = len(old.header.instance_ids) if same_pixels else 0
    header = replace(
        header,
        instance_ids=(*header.instance_ids, *(old_ids[row] for row in left if row < still_there)),
        dormant_ids=(*header.dormant_ids, *(old_ids[row] for row in left if row >= still_there)),
    )
    return Sighting(header, _stacked(new.instances, header.cue_versions, old, left))


def featureless(sighting: Sighting) -> set[str]:
    """The instances that have no cue at all, such as people too small to be described unasked."""
    has_cue = np.zeros(len(sighting.instances), dtype=bool)
    for vectors in sighting.instances.cues.values():
        has_cue |= vectors.any(axis=1)
    ids = sighting.header.instance_ids + sighting.header.dormant_ids
    return {key for key, described in zip(ids, has_cue.tolist(), strict=True) if not described}


def places(sighting: Sighting, instance_ids: Collection[str]) -> tuple[UserBox, ...]:
    """Hints that make other models look where these instances are."""
    user_boxes = []
    for instance_id, (body, _, face) in zip(sighting.header.instance_ids, sighting.present.xyxy, strict=True):
        if instance_id in instance_ids:
            x1, y1, x2, y2 = (body if np.isnan(face[0]) else face).tolist()
            user_boxes.append(UserBox((x1, y1, x2, y2), "body" if np.isnan(face[0]) else "face"))
    return tuple(user_boxes)
