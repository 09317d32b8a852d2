"""The paper's fixed regions around a given head, described by the product's appearance network."""

from dataclasses import replace

import cv2
import numpy as np

from personrec.photos.photo import Photo
from personrec.vision.appearance_cues import describe_regions, to_vectors
from personrec.vision.extractor import Extractor
from personrec.vision.instances import Floats, Instances, to_int8
from personrec.vision.people import Person, body_of_head
from personrec.vision.views import Look, Pyramid, frame, run_together

VERSION = "fixed regions 1"
_RGB_VIEW = (40, 40)
# A face's corners within its head box, for where none was detected.
_FACE_IN_HEAD = np.array([0.1, 0.21, 0.9, 0.98], dtype=np.float32)


def fixed_regions(extractor: Extractor, photo: Photo, people: Instances) -> Instances:
    """The appearance cues of the paper's boxes, with `f` and `h_rgb`. Only heads and faces are read."""
    height, width = photo.pixels.shape[:2]
    scale = np.array([width, height] * 2, dtype=np.float32)
    heads, faces = people.boxes("head") * scale, people.boxes("face") * scale
    pyramid = Pyramid(photo.pixels)
    cues = {"h_rgb": _blurred(pyramid, heads)}
    if extractor.cue_set != "face":
        regressed = np.tile(heads[:, :2], 2) + np.tile(heads[:, 2:] - heads[:, :2], 2) * _FACE_IN_HEAD
        bodies = np.stack([body_of_head(head) for head in heads])
        whole = np.ones(len(heads), dtype=np.float32)
        tasks = [
            describe_regions(list(map(Person, bodies, boxes)), bodies, whole, width, height)
            for boxes in (heads, np.where(np.isnan(faces), regressed, faces))
        ]
        of_heads, of_faces = run_together(tasks, extractor.engine.bind([pyramid, pyramid]))
        vectors = {name: to_vectors(name, regions) for name, regions in of_heads.items()}
        vectors["f"] = to_vectors("head", of_faces["head"])
        for name, rows in vectors.items():
            cues[name] = to_int8(np.broadcast_to(rows, (len(heads), rows.shape[1])))
    return replace(people, cues=cues)


def _blurred(pyramid: Pyramid, heads: Floats) -> np.ndarray:
    frames = [frame((head[:2] + head[2:]) / 2, tuple(head[2:] - head[:2]), _RGB_VIEW) for head in heads]
    views = pyramid.draw(Look("appearance cues", _RGB_VIEW, np.stack(frames)))
    pixels = np.stack([cv2.GaussianBlur(view, (0, 0), 1) for view in views]).reshape(len(heads), -1)
    return (pixels.astype(np.int16) - 128).astype(np.int8)
