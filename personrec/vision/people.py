"""Joining faces and bodies into people, and estimating the parts that were not seen."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from personrec.arrays import Floats
from personrec.vision.faces import MAX_PEOPLE, Face
from personrec.vision.geometry import area, box_around, inside, intersection, iou

# The least score of a body without a face: in the clear, too small to name, and on a surer body's spot.
_LONE_BODY_SCORE = 0.55
_SMALL_BODY_SCORE = 0.8
_SURE_BODY_SCORE = 0.9
_HUMAN_FACE_SCORE = 0.9
_MIN_BODY_PX = 32
_MIN_BODY_SHARE = 1 / 8
_FACES_PER_BODY = 9.0
_STANDING_ASPECT = 2.6
_SAME_BODY_IOU = 0.5
_SAME_HEAD_BODY_IOU = 0.35
_LAST_RESORT = 10.0
_NO_MATCH = 100.0


@dataclass(frozen=True, slots=True)
class Detection:
    """Boxes are in pixels, and may reach beyond the photo."""

    body: Floats
    head: Floats
    face: Face | None = None
    body_score: float = 0.0

    @property
    def quarter_turns(self) -> int:
        return self.face.quarter_turns if self.face else 0


def join(faces: list[Face], bodies: Floats, scores: Floats, min_body_px: float) -> list[Detection]:
    """The most prominent people, the largest head first. The bodies come surest first."""
    owners = _owners(faces, bodies, scores)
    people = []
    for index, face in enumerate(faces):
        head = head_of_face(face)
        if index in owners:
            people.append(Detection(bodies[owners[index]], head, face, float(scores[owners[index]])))
        else:
            people.append(Detection(body_of_head(head, face.quarter_turns), head, face))
    for row, (body, score) in enumerate(zip(bodies, scores.tolist(), strict=True)):
        least = _LONE_BODY_SCORE if body[3] - body[1] >= min_body_px else _SMALL_BODY_SCORE
        if score >= least and row not in owners.values():
            person = Detection(body, head_of_body(body), None, score)
            if not _repeats(person, people):
                people.append(person)
    return sorted(people, key=lambda person: -area(person.head))[:MAX_PEOPLE]


def without_animals(people: list[Detection], animals_xyxy: Floats) -> list[Detection]:
    """Drops each doubtful face that lies on an animal and on no human body."""
    return [
        person
        for person in people
        if person.face is None
        or person.face.score >= _HUMAN_FACE_SCORE
        or person.body_score >= _LONE_BODY_SCORE
        or inside(person.face.xyxy[None], animals_xyxy).max(initial=0) < 0.6
    ]


def least_body_px(width: int, height: int) -> float:
    """The height under which a body's looks tell nobody apart."""
    return max(_MIN_BODY_PX, _MIN_BODY_SHARE * min(width, height))


def are_doubtful(people: list[Detection]) -> NDArray[np.bool_]:
    """Who may be a mere part of others: the more of a faceless box surer ones cover, the surer it must be."""
    bodies = np.array([person.body for person in people], dtype=np.float32).reshape(-1, 4)
    scores = np.array([1 if person.face else person.body_score for person in people])
    free = (1 - inside(bodies, bodies) * (scores[:, None] < scores)).prod(axis=1)
    doubtful: NDArray[np.bool_] = scores < free * _LONE_BODY_SCORE + (1 - free) * _SURE_BODY_SCORE
    return doubtful


def head_of_face(face: Face) -> Floats:
    centre = face.centre - 0.12 * face.height * _down(face.quarter_turns)
    return box_around(centre, max(1.25 * face.width, face.height), 1.3 * face.height, face.quarter_turns)


def head_of_body(body: Floats) -> Floats:
    """A standing body is over seven heads tall; one that is cut off or seated is about three heads wide."""
    left, top, right, bottom = body.tolist()
    width, height = right - left, bottom - top
    tall = max(height / 7.5, min(width / 3, height / 2.5))
    return box_around(np.array([(left + right) / 2, top + tall / 2]), min(0.85 * tall, width), tall)


def body_of_head(head: Floats, quarter_turns: int = 0) -> Floats:
    """Three heads by six, as Oh et al. have it."""
    width, height = upright_extent(head, quarter_turns)
    centre = (head[:2] + head[2:]) / 2 + 2.5 * height * _down(quarter_turns)
    return box_around(centre, 3 * width, 6 * height, quarter_turns)


def upright_extent(xyxy: Floats, quarter_turns: int) -> tuple[float, float]:
    across, down = (xyxy[2:] - xyxy[:2]).tolist()
    return (down, across) if quarter_turns % 2 else (across, down)


def share_shown(person: Detection, body: Floats, width: int, height: int) -> float:
    """How much of a standing body lies in the photo, given its box clipped to the photo."""
    left, top, right, bottom = (body / (width, height, width, height)).tolist()
    if (1 - bottom, left, top, 1 - right)[person.quarter_turns] > 0.025:
        return 1.0
    across, down = upright_extent(body, person.quarter_turns)
    whole = _FACES_PER_BODY * person.face.height if person.face else _STANDING_ASPECT * across
    return min(1.0, down / max(whole, 1.0))


def _repeats(faceless: Detection, others: list[Detection]) -> bool:
    """Whether the detector has reported one person twice, with boxes of different extent."""
    bodies = np.array([other.body for other in others]).reshape(-1, 4)
    for other, overlap in zip(others, iou(faceless.body[None], bodies)[0].tolist(), strict=True):
        if overlap > _SAME_BODY_IOU and faceless.body_score < _SURE_BODY_SCORE:
            return True
        # Nobody else's head can be where a face shows.
        if other.face and overlap > _SAME_HEAD_BODY_IOU:
            shared = intersection(faceless.head[None], other.face.xyxy[None]).item()
            if shared > 0.5 * min(area(faceless.head), area(other.face.xyxy)):
                return True
    return False


def _down(quarter_turns: int) -> Floats:
    roll = quarter_turns * math.pi / 2
    return np.array([-math.sin(roll), math.cos(roll)], dtype=np.float32)


def _owners(faces: list[Face], bodies: Floats, scores: Floats) -> dict[int, int]:
    """Each face's body: one that holds it near the top and the middle, and is of a fitting size."""
    if not faces or not len(bodies):
        return {}
    boxes = np.stack([face.xyxy for face in faces])
    downs = np.stack([_down(face.quarter_turns) for face in faces])[:, None]
    face_heights = np.array([[face.height] for face in faces])
    offsets = (boxes[:, None, :2] + boxes[:, None, 2:] - bodies[:, :2] - bodies[:, 2:]) / 2
    sides = np.maximum(bodies[:, 2:] - bodies[:, :2], 1)
    heights, widths = (np.abs(downs) * sides).sum(2), (np.abs(downs[..., ::-1]) * sides).sum(2)
    depth = (heights / 2 + (offsets * downs).sum(2)) / face_heights
    aside = np.abs((offsets * downs[..., ::-1]).sum(2)) / widths
    held = inside(boxes, bodies)
    costs = 0.5 * np.abs(depth - 0.75) + 2 * aside + 2 * (1 - held) + 3 * (1 - scores)
    tallness = heights / face_heights
    # A box may start below the brow, or hold a raised arm. It then goes to a face that has no other.
    unusual = (held < 0.6) | (depth > 4) | (tallness > 16)
    costs += _LAST_RESORT * unusual
    costs[unusual & ((scores < _SURE_BODY_SCORE) | (aside > 0.3))] = _NO_MATCH
    costs[(held < 0.3) | (depth > 6) | (tallness > 20) | (tallness < 0.8)] = _NO_MATCH
    rows, columns = linear_sum_assignment(costs)
    return {
        row: column
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True)
        if costs[row, column] < _NO_MATCH
    }


def boxes_of(people: list[Detection], width: int, height: int) -> Floats:
    """Shape (n, 3, 4), as `Instances` holds them."""
    missing = np.full(4, np.nan)
    parts = [(person.body, person.head, person.face.xyxy if person.face else missing) for person in people]
    fractions: Floats = (np.reshape(parts, (-1, 3, 4)) / (width, height, width, height)).astype(np.float32)
    return fractions.clip(0, 1)
