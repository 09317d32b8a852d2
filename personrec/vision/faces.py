"""Finding faces: a broad search, then a close look at each candidate, upright and at one size."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from personrec.arrays import Floats
from personrec.models.crops import COARSE_CROP, SMALL_CROP, CropRequest, Task, affine, mirror, to_photo
from personrec.vision.geometry import box_around, iou, suppress

MAX_PEOPLE = 300

LARGE_FACE_PX = 72
"""From this height, a face repays a second look."""

_SEARCH_AREA_PX = 512 * 384
_MAX_CROP_PX = 4096
_CLOSE_FACE_PX = 80
_SMALL_FACE_PX = 14
_CANDIDATE_SCORE = 0.5
_FOUND_SCORE = 0.75
_TURNED_SCORE = 0.87
_SURE_SCORE = 0.91
_CROWD = 5
_PORTRAIT_SHARE = 0.25
_QUARTER = math.pi / 2
_EYES_TO_MOUTH = np.array([-1, -1, 0, 1, 1], dtype=np.float32)


@dataclass(frozen=True, slots=True)
class Face:
    """In the photo's pixels."""

    centre: Floats
    width: float
    height: float
    """From brow to chin, whichever way the face is turned."""
    points: Floats
    """Shape (5, 2): the eyes, the nose and the corners of the mouth."""
    score: float

    @property
    def roll(self) -> float:
        """Clockwise radians, by the line from eyes to mouth, which holds in profile too."""
        across, down = (_EYES_TO_MOUTH @ self.points).tolist()
        return math.atan2(-across, down)

    @property
    def quarter_turns(self) -> int:
        """0 unless the face plainly lies on its side or upside down."""
        return round(self.roll / _QUARTER) % 4 if abs(self.roll) > math.pi / 3 else 0

    @property
    def xyxy(self) -> Floats:
        return box_around(self.centre, self.width, self.height, self.quarter_turns)


def find_faces(width: int, height: int) -> Task[list[Face]]:
    """The faces of a photo of that many pixels, the largest first."""
    # A face that fills the frame is only seen from further back.
    wide = _square(np.array([width / 2, height / 2]), 1.4 * max(width, height))
    faces = yield from _search(
        [_whole(width, height, _SEARCH_AREA_PX), CropRequest("faces", SMALL_CROP, wide[None])]
    )

    roll = 0.0
    best = max((face.score for face in faces), default=0.0)
    upright = sum(face.score >= _TURNED_SCORE and not face.quarter_turns for face in faces)
    if best < _SURE_SCORE and upright < 2:
        glances = [_fitted(width, height, COARSE_CROP, turns * _QUARTER) for turns in (1, 3, 2)]
        turned = [face for face in (yield from _search(glances)) if face.quarter_turns]
        turned = [face for face in turned if face.score >= max(_TURNED_SCORE, best + 0.02)]
        if turned:
            roll = turned[0].quarter_turns * _QUARTER
            more = yield from _search([_whole(width, height, _SEARCH_AREA_PX, roll)], turned)
            faces = _distinct(turned + more + faces)

    # Faces beyond the limit of the search are likely where many lie near it, or a large photo is no portrait.
    shrink = math.sqrt(width * height / _SEARCH_AREA_PX)
    crowded = sum(face.height < _SMALL_FACE_PX * shrink for face in faces) >= _CROWD
    is_portrait = any(face.height > _PORTRAIT_SHARE * min(width, height) for face in faces)
    if (crowded and shrink > 1.4) or (not is_portrait and shrink > 2.5):
        more = yield from _search([_whole(width, height, 4 * _SEARCH_AREA_PX, roll)], faces)
        faces = _distinct(faces + more)
    return sorted(faces, key=lambda face: -face.height)


def face_within(xyxy: Floats, known: list[Face]) -> Task[Face | None]:
    """The surest face whose centre is in the box, other than those known."""
    crop_affine = _square((xyxy[:2] + xyxy[2:]) / 2, 1.6 * max(float((xyxy[2:] - xyxy[:2]).max()), 1.0))
    faces = yield from _search([CropRequest("faces", SMALL_CROP, crop_affine[None])], known)
    return next(
        (face for face in faces if (xyxy[:2] <= face.centre).all() and (face.centre <= xyxy[2:]).all()), None
    )


def _search(requests: list[CropRequest], known: list[Face] | None = None) -> Task[list[Face]]:
    """The faces in these crops, other than those known, that a close look confirms."""
    outputs = yield requests
    candidates = _distinct(
        [
            face
            for request, output in zip(requests, outputs, strict=True)
            for crop_affine, cells in zip(request.affines, output, strict=True)
            for face in read_faces(cells, request.size, crop_affine, _CANDIDATE_SCORE)
        ]
    )
    if known:
        seen = _boxes(known)
        candidates = [face for face in candidates if iou(face.xyxy[None], seen).max() < 0.3]
    faces = [face for face in (yield from _look_closely(candidates, mirrored=False)) if face]
    # Landmarks decide how well a face is aligned, so those worth it get a second opinion, in a mirror.
    large = [face for face in faces if face.height >= LARGE_FACE_PX]
    seconds = yield from _look_closely(large, mirrored=True)
    faces = [face for face in faces if face.height < LARGE_FACE_PX] + [
        replace(first, points=(first.points + second.points) / 2, score=second.score) if second else first
        for first, second in zip(large, seconds, strict=True)
    ]
    return _distinct([face for face in faces if face.score >= _FOUND_SCORE])


def _distinct(faces: list[Face]) -> list[Face]:
    """The surest of each set of faces that overlap, the surest first."""
    if len(faces) < 2:
        return faces
    scores = np.array([face.score for face in faces], dtype=np.float32)
    return [faces[group[0]] for group in suppress(_boxes(faces), scores, 0.3, 0.7, 2 * MAX_PEOPLE)]


def _look_closely(candidates: list[Face], mirrored: bool) -> Task[list[Face | None]]:
    if not candidates:
        return []
    zoom = SMALL_CROP[0] / _CLOSE_FACE_PX
    affines = np.stack([_square(face.centre, face.height * zoom, face.roll) for face in candidates])
    affines = mirror(affines, SMALL_CROP) if mirrored else affines
    (outputs,) = yield [CropRequest("faces", SMALL_CROP, affines)]
    faces = []
    for candidate, crop_affine, cells in zip(candidates, affines, outputs, strict=True):
        seen = read_faces(cells, SMALL_CROP, crop_affine, _CANDIDATE_SCORE)
        face = next(
            (face for face in seen if math.dist(face.centre, candidate.centre) < 0.35 * candidate.height),
            None,
        )
        if face and mirrored:
            face = replace(face, points=face.points[[1, 0, 2, 4, 3]])
        if face and face.height >= LARGE_FACE_PX:
            face = replace(face, score=max(face.score, candidate.score))
        faces.append(face)
    return faces


def _square(centre: Floats, side: float, roll: float = 0.0) -> Floats:
    return affine(centre, (side, side), SMALL_CROP, roll)


def _whole(width: int, height: int, area_px: int, roll: float = 0.0) -> CropRequest:
    """The whole photo in a crop of about that area at most; a panorama is given more.

    Crops come in few shapes, since engines keep compiled code for each and batch only equal ones.
    """
    short, long = sorted((width, height))
    area = area_px * min(max(long / short / 2, 1), 4)
    step = 64 if area_px > _SEARCH_AREA_PX else 32
    rows = step * max(1, round(math.sqrt(area * short / long) / step))
    columns = min(step * round(area / rows / step), _MAX_CROP_PX)
    columns, rows = (
        min(side, 2 * step * math.ceil(px / 2 / step)) for side, px in ((columns, long), (rows, short))
    )
    return _fitted(width, height, (columns, rows), roll)


def _fitted(width: int, height: int, wide_size: tuple[int, int], roll: float) -> CropRequest:
    """The whole photo, never enlarged, in a crop of that size or of that size on end."""
    across, down = (height, width) if round(roll / _QUARTER) % 2 else (width, height)
    size = wide_size if across >= down else wide_size[::-1]
    shrink = max(1, across / size[0], down / size[1])
    extent = size[0] * shrink, size[1] * shrink
    return CropRequest("faces", size, affine((width / 2, height / 2), extent, size, roll)[None])


def read_faces(cells: Floats, size: tuple[int, int], crop_affine: Floats, min_score: float) -> list[Face]:
    """One crop's faces. The cells that see one face are averaged, which steadies its landmarks."""
    rows = np.flatnonzero(cells[0] >= min_score**2)
    if not len(rows):
        return []
    cells, anchors = cells[:, rows].T, _anchors(size)[rows]
    corners, strides = anchors[:, :2], anchors[:, 2:]
    centres, sides = corners + cells[:, 1:3] * strides, np.exp(cells[:, 3:5]) * strides
    points = corners[:, None] + cells[:, 5:].reshape(-1, 5, 2) * strides[:, None]
    shapes = np.concatenate([sides[:, None], centres[:, None], points], axis=1).reshape(len(rows), -1)
    boxes = np.concatenate([centres - sides / 2, centres + sides / 2], axis=1)
    shrink = math.hypot(*crop_affine[:, 0])
    faces = []
    for group in suppress(boxes, cells[:, 0], 0.4, 1.0, 2 * MAX_PEOPLE):
        votes = cells[group, 0] ** 4
        shape = (votes @ shapes[group] / votes.sum()).reshape(-1, 2)
        placed = to_photo(crop_affine, shape[1:])
        width, height = (shape[0] * shrink).tolist()
        faces.append(Face(placed[0], width, height, placed[1:], math.sqrt(cells[group[0], 0])))
    return faces


@lru_cache(maxsize=256)
def _anchors(size: tuple[int, int]) -> Floats:
    """The left, top and stride of each of YuNet's cells."""
    levels = []
    for stride in (8, 16, 32):
        top, left = np.mgrid[: size[1] : stride, : size[0] : stride].reshape(2, -1)
        levels.append(np.stack([left, top, np.full_like(top, stride)], axis=1))
    return np.concatenate(levels).astype(np.float32)


def _boxes(faces: list[Face]) -> Floats:
    return np.stack([face.xyxy for face in faces])
