"""Box arithmetic on NumPy arrays."""

import numpy as np

from personrec.vision.instances import Floats, Hint, Instances

MIN_TARGET_IOU = 0.3


def area(xyxy: Floats) -> Floats:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def intersection(first_xyxy: Floats, second_xyxy: Floats) -> Floats:
    """The area that each of (n, 4) boxes shares with each of (m, 4), shape (n, m)."""
    low = np.maximum(first_xyxy[:, None, :2], second_xyxy[None, :, :2])
    high = np.minimum(first_xyxy[:, None, 2:], second_xyxy[None, :, 2:])
    shared: Floats = np.clip(high - low, 0, None).prod(axis=-1)
    return shared


def iou(first_xyxy: Floats, second_xyxy: Floats) -> Floats:
    """Intersection over union, shape (n, m); 0 for a missing box."""
    shared = intersection(first_xyxy, second_xyxy)
    union = area(first_xyxy)[:, None] + area(second_xyxy)[None, :] - shared
    return np.nan_to_num(shared / np.maximum(union, 1e-12))


def pick(instances: Instances, hint: Hint) -> int | None:
    """The row that a box means. The head stands in for a face that was not found."""
    if not len(instances):
        return None
    boxes = instances.boxes(hint.part)
    boxes = np.where(np.isnan(boxes), instances.boxes("head"), boxes)
    overlap = iou(np.array([hint.xyxy], dtype=np.float32), boxes)[0]
    return int(overlap.argmax()) if overlap.max() >= MIN_TARGET_IOU else None
