"""The face cue, and the quality measures that say how far to trust it."""

import math

import numpy as np

from personrec.arrays import Floats
from personrec.models.crops import CropRequest, Task, mirror
from personrec.vision.faces import LARGE_FACE_PX, Face
from personrec.vision.instances import MIN_FACE_PX

_PROFILE_YAW = 0.5
_CROP = (112, 112)
_DIMENSIONS = 128
# ArcFace's five points, as complex numbers.
_TEMPLATE = (
    np.array([38.29 + 51.70j, 73.53 + 51.50j, 56.03 + 71.74j, 41.55 + 92.37j, 70.73 + 92.20j]) + 0.5 + 0.5j
)


def describe_faces(faces: list[Face | None]) -> Task[tuple[Floats, dict[str, Floats]]]:
    """A vector and quality measures for each entry. A face too small to tell anybody by gets no vector."""
    seen = [(face.score, face.height, _yaw(face)) if face else (0, 0, 0) for face in faces]
    score, height, yaw = np.array(seen, dtype=np.float32).reshape(-1, 3).T
    outputs = np.zeros((len(faces), _DIMENSIONS + 1), dtype=np.float32)
    aligned = {row: alignment(face) for row, face in enumerate(faces) if face and face.height > MIN_FACE_PX}
    if aligned:
        rows, affines = np.array(list(aligned)), np.stack(list(aligned.values()))
        # A profile is hard enough to repay averaging with its mirror image.
        twice = (yaw[rows] >= _PROFILE_YAW) & (height[rows] >= LARGE_FACE_PX)
        (described,) = yield [
            CropRequest("face cue", _CROP, np.concatenate([affines, mirror(affines[twice], _CROP)]))
        ]
        outputs[rows] = described[: len(rows)]
        outputs[rows[twice]] = (outputs[rows[twice]] + described[len(rows) :]) / 2
    vectors = outputs[:, :_DIMENSIONS]
    return vectors, {
        "face_score": score,
        "face_px": height,
        "face_yaw": yaw,
        "face_sharpness": outputs[:, _DIMENSIONS],
        "face_norm": np.linalg.norm(vectors, axis=1),
    }


def alignment(face: Face) -> Floats:
    """The inverse of the similarity that takes the landmarks closest to the template."""
    points = face.points[:, 0] + 1j * face.points[:, 1]
    centred = points - points.mean()
    turn = np.vdot(centred, centred) / np.vdot(centred, _TEMPLATE)
    # In profile the eyes fall together, and the fit enlarges the face too much.
    turn *= 1 + 0.07 * _yaw(face)
    shift = points.mean() - turn * _TEMPLATE.mean()
    return np.array(
        [[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]], dtype=np.float32
    )


def _yaw(face: Face) -> float:
    """From how far the nose stands to one side, against the gap between the eyes."""
    across = face.points @ (math.cos(face.roll), math.sin(face.roll))
    nose = abs(across[2] - across[[0, 1, 3, 4]].mean())
    return math.atan2(2 * nose, abs(across[1] - across[0])) / (math.pi / 2)
