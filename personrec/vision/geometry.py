"""Box arithmetic on NumPy arrays."""

import numpy as np
from numpy.typing import NDArray

from personrec.arrays import Floats
from personrec.vision.instances import PARTS, Instances, UserBox

MIN_TARGET_IOU = 0.3
_SAME_BODY_IOU = 0.5
_ASIDE_WIDTHS = 0.2


def area(xyxy: Floats) -> Floats:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def intersection(first_xyxy: Floats, second_xyxy: Floats) -> Floats:
    """The area that each of (n, 4) boxes shares with each of (m, 4), shape (n, m)."""
    low = np.maximum(first_xyxy[:, None, :2], second_xyxy[None, :, :2])
    high = np.minimum(first_xyxy[:, None, 2:], second_xyxy[None, :, 2:])
    sides = np.maximum(high - low, 0)
    shared: Floats = sides[..., 0] * sides[..., 1]
    return shared


def iou(first_xyxy: Floats, second_xyxy: Floats) -> Floats:
    """Intersection over union, shape (n, m); 0 for a missing box."""
    shared = intersection(first_xyxy, second_xyxy)
    union = area(first_xyxy)[:, None] + area(second_xyxy)[None, :] - shared
    ratios: Floats = np.fmax(shared / np.maximum(union, 1e-12), 0)
    return ratios


def inside(inner_xyxy: Floats, outer_xyxy: Floats) -> Floats:
    """The share of each of (n, 4) boxes that lies within each of (m, 4), shape (n, m)."""
    shares = intersection(inner_xyxy, outer_xyxy) / np.maximum(area(inner_xyxy), 1e-12)[:, None]
    return shares.astype(np.float32, copy=False)


def box_around(centre: Floats, width: float, height: float, quarter_turns: int = 0) -> Floats:
    """The box of something that size, which may lie on its side."""
    x, y = centre.tolist()
    across, down = (height / 2, width / 2) if quarter_turns % 2 else (width / 2, height / 2)
    return np.array([x - across, y - down, x + across, y + down], dtype=np.float32)


def suppress(
    xyxy: Floats, scores: Floats, max_iou: float, max_inside: float, limit: int
) -> list[NDArray[np.intp]]:
    """Greedy groups of overlapping boxes as row numbers, each led by its best, the best group first."""
    groups: list[NDArray[np.intp]] = []
    areas = area(xyxy)
    waiting = np.argsort(-scores, kind="stable")
    while len(waiting) and len(groups) < limit:
        shared = intersection(xyxy[waiting[:1]], xyxy[waiting])[0]
        best, others = areas[waiting[0]], areas[waiting]
        same = (shared > max_iou * (best + others - shared)) | (
            shared > max_inside * np.minimum(best, others)
        )
        same[0] = True
        groups.append(waiting[same])
        waiting = waiting[~same]
    return groups


def pick(instances: Instances, user_box: UserBox) -> int | None:
    """The row that a box means. The head stands in for a face that was not found, or is drawn loosely."""
    return best_row(instances.xyxy, user_box)


def best_row(xyxy: Floats, user_box: UserBox) -> int | None:
    """`pick`, on the boxes alone."""
    if not len(xyxy):
        return None
    boxes, heads = xyxy[:, PARTS.index(user_box.part)], xyxy[:, PARTS.index("head")]
    choices = [np.where(np.isnan(boxes), heads, boxes), heads] if user_box.part == "face" else [boxes]
    for choice in choices:
        overlap = iou(np.array([user_box.xyxy], dtype=np.float32), choice)[0]
        if overlap.max() >= MIN_TARGET_IOU:
            return int(overlap.argmax())
    return None


def lies_aside(instances: Instances, row: int, user_box: UserBox) -> bool:
    """Whether a body box that picked this row may mean a neighbour whom the detectors missed.

    A box that is merely loose, or shows only the upper body, has the same middle, holds the face, or holds
    the whole body at its own height.
    """
    drawn, (body, _, face) = np.array([user_box.xyxy], dtype=np.float32), instances.xyxy[row, :, None]
    if (
        user_box.part != "body"
        or iou(drawn, body).item() >= _SAME_BODY_IOU
        or inside(face, drawn).item() > 0.9
    ):
        return False
    if inside(body, drawn).item() > 0.9 and np.ptp(body[0, 1::2]) > 0.8 * np.ptp(drawn[0, 1::2]):
        return False
    (left, right), (own_left, own_right) = drawn[0, ::2].tolist(), body[0, ::2].tolist()
    shift = abs(left + right - own_left - own_right) / 2
    return bool(shift > _ASIDE_WIDTHS * max(right - left, own_right - own_left))
