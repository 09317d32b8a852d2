"""How much an instance's cues can tell, from 0 (nothing) to 1."""

import numpy as np

from personrec.vision.instances import Floats, Instances

MIN_FACE_PX = 24
CLEAR_FACE_PX = 80
MIN_SHARPNESS = 0.05


def face_trust(instances: Instances) -> Floats:
    """0 for a tiny or blurred face: such faces resemble each other more than their owners."""
    face_px = np.maximum(instances.trait("face_px"), 1)
    size = np.clip(np.log(face_px / MIN_FACE_PX) / np.log(CLEAR_FACE_PX / MIN_FACE_PX), 0, 1)
    return np.asarray(size * (instances.trait("face_sharpness") >= MIN_SHARPNESS), dtype=np.float32)


def body_trust(instances: Instances) -> Floats:
    return instances.trait("body_shown") * (1 - instances.trait("body_covered"))
