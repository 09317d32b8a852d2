"""The two pipelines that we compare with, on ONNX Runtime in single precision.

Both get our reduced-size JPEG decoding and OpenCV's resizing, so neither loses on plumbing.
"""

import io
import math
import warnings
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import torch
from torch import nn

from benchmarks.immich_networks import Scrfd, iresnet50
from personrec.models.networks.catalogue import build
from personrec.models.networks.weights import read_weights
from personrec.models.specs import DECODE_SIDE_PX, SFACE, YUNET, fetch_weights
from personrec.photos.decode import decode
from personrec.vision.face_cue import alignment
from personrec.vision.faces import Face, read_faces

_CANVAS_PX = 640
_PREVIEW_PX = 1440
_MIN_FACE_SCORE = 0.7


class FaceOnly:
    """What PhotoPrism and digiKam run: YuNet at 640 px and SFace, one photo at a time."""

    in_flight = 1

    def __init__(self, models_dir: Path | None, cache_dir: Path, threads: int) -> None:
        yunet, sface = (
            build(spec.role, read_weights(fetch_weights(spec, models_dir, cache_dir)))
            for spec in (YUNET, SFACE)
        )
        self._detector = _session(yunet, (1, 480, 640, 3), (1, 2), threads, spin=True)
        self._embedder = _session(sface, (1, 112, 112, 3), (0,), threads, spin=True)

    def __call__(self, data: bytes) -> list[Face]:
        pixels = decode(data, DECODE_SIDE_PX).pixels
        scale = min(1.0, _CANVAS_PX / max(pixels.shape))
        size = (32 * math.ceil(pixels.shape[1] * scale / 32), 32 * math.ceil(pixels.shape[0] * scale / 32))
        (cells,) = self._detector.run(None, {"pixels": _canvas(pixels, scale, size).astype(np.float32)[None]})
        faces = read_faces(cells[0], size, np.eye(2, 3, dtype=np.float32) / scale, _MIN_FACE_SCORE)
        if faces:
            self._embedder.run(None, {"pixels": np.array(_crops(pixels, faces), dtype=np.float32)})
        return faces


class ImmichShaped:
    """A stand-in for Immich. Its weights are random, so it is told the faces that YuNet finds."""

    in_flight = 2

    def __init__(self, faces: Mapping[bytes, list[Face]], threads: int) -> None:
        self._faces = faces
        self._detector = _session(Scrfd(), (1, 3, _CANVAS_PX, _CANVAS_PX), (), threads, spin=False)
        self._embedder = _session(iresnet50(), (1, 3, 112, 112), (0,), threads, spin=False)

    def __call__(self, data: bytes) -> None:
        pixels = decode(data, _PREVIEW_PX).pixels
        if (scale := _PREVIEW_PX / min(pixels.shape[:2])) < 1:
            pixels = cv2.resize(pixels, None, fx=scale, fy=scale)
        canvas = _canvas(pixels, _CANVAS_PX / max(pixels.shape), (_CANVAS_PX, _CANVAS_PX))
        self._detector.run(None, {"pixels": _blob([canvas])})
        if faces := self._faces[data]:
            self._embedder.run(None, {"pixels": _blob(_crops(pixels, faces))})


def _canvas(pixels: np.ndarray, scale: float, size: tuple[int, int]) -> np.ndarray:
    small = cv2.resize(pixels, None, fx=scale, fy=scale)[: size[1], : size[0]]
    return cv2.copyMakeBorder(
        small, 0, size[1] - small.shape[0], 0, size[0] - small.shape[1], cv2.BORDER_CONSTANT
    )


def _crops(pixels: np.ndarray, faces: list[Face]) -> list[np.ndarray]:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return [cv2.warpAffine(pixels, alignment(face), (112, 112), flags=flags) for face in faces]


def _blob(images: list[np.ndarray]) -> np.ndarray:
    return cv2.dnn.blobFromImages(images, 1 / 128, mean=(127.5, 127.5, 127.5))


def _session(
    module: nn.Module, shape: tuple[int, ...], free_axes: tuple[int, ...], threads: int, spin: bool
) -> onnxruntime.InferenceSession:
    """Spinning threads help a lone caller, and hinder two."""
    exported = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        axes = {"pixels": {axis: f"axis{axis}" for axis in free_axes}}
        torch.onnx.export(
            module.eval(),
            (torch.zeros(shape),),
            exported,
            input_names=["pixels"],
            dynamic_axes=axes,
            dynamo=False,
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", str(int(spin)))
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(exported.getvalue(), options, providers=["CPUExecutionProvider"])
