"""The paper's fixed regions around a given head, described by the product's appearance network."""

from dataclasses import replace

import cv2
import numpy as np

from personrec.arrays import Floats, to_int8
from personrec.models.crops import CropRequest, Pyramid, affine, run_together
from personrec.photos.photo import Photo
from personrec.vision.appearance_cues import HEAD_SHARE, body_affines, describe_regions, to_cues
from personrec.vision.extractor import Extractor
from personrec.vision.instances import Instances
from personrec.vision.people import body_of_head

VERSION = "fixed regions 2"
_RGB_CROP = (40, 40)
# A face's corners within its head box, for where none was detected.
_FACE_IN_HEAD = np.array([0.1, 0.21, 0.9, 0.98], dtype=np.float32)


def fixed_regions(extractor: Extractor, photo: Photo, people: Instances) -> Instances:
    """The appearance cues of the paper's boxes, with `f` and `h_rgb`. Only heads and faces are read."""
    height, width = photo.pixels.shape[:2]
    scale = np.array([width, height] * 2, dtype=np.float32)
    heads, faces = people.boxes("head") * scale, people.boxes("face") * scale
    pyramid = Pyramid(photo.pixels)
    cues = {"h_rgb": _blurred(pyramid, heads)}
    if extractor.bundle.has_bodies:
        regressed = np.tile(heads[:, :2], 2) + np.tile(heads[:, 2:] - heads[:, :2], 2) * _FACE_IN_HEAD
        bodies = np.stack([body_of_head(head) for head in heads])
        boxes = np.concatenate([bodies, heads, np.where(np.isnan(faces), regressed, faces)])
        shown = np.repeat(np.array([1, HEAD_SHARE, HEAD_SHARE], dtype=np.float32), len(heads))
        task = describe_regions(body_affines(boxes, [0] * len(boxes)), shown, width, height)
        described = to_cues(*run_together([task], extractor.engine.bind([pyramid]))[0])
        vectors = {name: described[name][: len(heads)] for name in ("upper", "body", "scene")}
        _, vectors["head"], vectors["f"] = np.split(described["head"], 3)
        for name, rows in vectors.items():
            cues[name] = to_int8(np.broadcast_to(rows, (len(heads), rows.shape[1])))
    return replace(people, cues=cues)


def _blurred(pyramid: Pyramid, heads: Floats) -> np.ndarray:
    affines = [affine((head[:2] + head[2:]) / 2, tuple(head[2:] - head[:2]), _RGB_CROP) for head in heads]
    crops = pyramid.draw(CropRequest("appearance cues", _RGB_CROP, np.stack(affines)))
    pixels = np.stack([cv2.GaussianBlur(view, (0, 0), 1) for view in crops]).reshape(len(heads), -1)
    return (pixels.astype(np.int16) - 128).astype(np.int8)
