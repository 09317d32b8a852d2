"""A built-in picture that every network must make sense of before an extractor takes photos."""

from collections.abc import Callable
from importlib.resources import files

import numpy as np

from personrec.errors import SetupError
from personrec.models.bundle import Bundle
from personrec.vision.geometry import iou
from personrec.vision.instances import Instances

# Wide margins: half precision moves these in the third place, and a faulty device much further.
_MIN_IOU = 0.8
_MIN_COSINE = 0.9


def picture() -> bytes:
    """NASA's public-domain portrait of Eileen Collins, as scikit-image ships it."""
    return files("skimage").joinpath("data", "astronaut.png").read_bytes()


def check(extract: Callable[[], Instances], bundle: Bundle, reference: Instances | None) -> None:
    """Raises SetupError unless the portrait's sitter is found and described, and as in the reference."""
    try:
        found = extract()
        problem = _problem(found, bundle) or (reference is not None and _difference(found, reference))
    except FloatingPointError:
        problem = "their numbers are constant, or not finite"
    if problem:
        raise SetupError(
            f"The models fail on their built-in picture: {problem}. On a GPU, check the driver or choose "
            "--device cpu; on the CPU, delete the folder openvino in --cache-dir."
        )


def _problem(found: Instances, bundle: Bundle) -> str | None:
    if not len(found):
        return "nobody was found"
    detectors = {"face": bundle.has_faces, "body": bundle.has_bodies}
    lacking = [part for part, runs in detectors.items() if runs and not found.quality_of(f"{part}_score")[0]]
    lacking += [f"{name} cue" for name, vectors in found.cues.items() if not vectors[0].any()]
    return f"there is no {lacking[0]}" if lacking else None


def _difference(found: Instances, reference: Instances) -> str | None:
    if iou(found.boxes("body")[:1], reference.boxes("body")[:1]).max(initial=0) < _MIN_IOU:
        return "the box is not the CPU's"
    for name, vectors in found.cues.items():
        ours, theirs = vectors[0].astype(np.float32), reference.cues[name][0].astype(np.float32)
        if ours @ theirs < _MIN_COSINE * np.linalg.norm(ours) * np.linalg.norm(theirs):
            return f"the {name} cue is not the CPU's"
    return None
