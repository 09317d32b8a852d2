"""The appearance cues: texture and colour, region by region from the top down, and what lies around them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from personrec.arrays import Floats
from personrec.models.crops import CropRequest, Task, affine
from personrec.vision.instances import STRIPES, TEXTURE_DIMENSIONS
from personrec.vision.people import upright_extent

STATISTICS_PATH = Path(__file__).with_name("appearance_statistics.npz")
COLOUR_DIMENSIONS = 32
HEAD_SHARE = 0.14
"""Of a standing body's height."""

_TOKEN_DIMENSIONS = 384
_COLOURS = 125
_BODY_CROP = (112, 140)
_SCENE_CROP = (112, 56)
# The edges of each cue's regions, down a standing body or down the photo.
_EDGES = {
    "head": np.array([0, HEAD_SHARE / 2, HEAD_SHARE]),
    "upper": np.array([HEAD_SHARE, 0.32, 0.52]),
    "body": np.linspace(0, 1, STRIPES + 1),
    "scene": np.array([0, 1]),
}
_SURROUNDINGS_EDGES = np.array([0, 0.5, 1])


@dataclass(frozen=True, slots=True)
class Regions:
    """One cue's regions before they are standardised. The shapes start (people, regions)."""

    texture: Floats
    colour: Floats
    seen: Floats


def body_affines(bodies: Floats, quarter_turns: list[int]) -> Floats:
    pairs = zip(bodies, quarter_turns, strict=True)
    return np.stack([_affine(body, _BODY_CROP, turns) for body, turns in pairs])


def describe_regions(
    affines: Floats, shown: Floats, width: int, height: int
) -> Task[tuple[dict[str, Regions], Floats]]:
    """The regions of some bodies, and the colours beside each. A frame holds the top `shown` of one."""
    bands, scene_bands = yield [
        CropRequest("appearance cues", _BODY_CROP, affines),
        CropRequest(
            "appearance cues", _SCENE_CROP, _affine(np.array([0, 0, width, height]), _SCENE_CROP, 0)[None]
        ),
    ]
    whole = np.ones_like(shown)
    regions = {name: _regions(bands, edges, shown) for name, edges in _EDGES.items() if name != "scene"}
    regions["scene"] = _regions(scene_bands, _EDGES["scene"], whole[:1])
    beside, _ = _pool(bands[..., -_COLOURS:], _SURROUNDINGS_EDGES, whole)
    return regions, _unit(np.sqrt(beside))


def to_cues(regions: Mapping[str, Regions], surroundings: Floats) -> dict[str, Floats]:
    """Each region's texture, then its colour; a region outside the photo is zeros. The scene has one row."""
    statistics = _statistics()
    cues = {"surroundings": surroundings @ statistics["surroundings_axes"]}
    for name, described in regions.items():
        texture = (described.texture - statistics[f"{name}_texture"]) @ statistics["texture_axes"]
        colour = (described.colour - statistics[f"{name}_colour"]) @ statistics["colour_axes"]
        cues[name] = np.concatenate([_unit(texture), _unit(colour)], axis=2) * described.seen[..., None]
    return {name: vectors.reshape(len(vectors), -1) for name, vectors in cues.items()}


def dimensions() -> dict[str, int]:
    sizes = {
        name: (len(edges) - 1) * (TEXTURE_DIMENSIONS + COLOUR_DIMENSIONS) for name, edges in _EDGES.items()
    }
    return sizes | {"surroundings": (len(_SURROUNDINGS_EDGES) - 1) * COLOUR_DIMENSIONS}


def _affine(xyxy: Floats, size: tuple[int, int], quarter_turns: int) -> Floats:
    """The subject in the middle half of a crop."""
    across, down = upright_extent(xyxy, quarter_turns)
    return affine((xyxy[:2] + xyxy[2:]) / 2, (2 * across, down), size, quarter_turns * np.pi / 2)


def _pool(bands: Floats, edges: Floats, shown: Floats) -> tuple[Floats, Floats]:
    """Average the bands, which span the top `shown` of the subject, into regions; and which are seen."""
    band_edges = np.linspace(0, 1, bands.shape[1] + 1) * shown[:, None, None]
    overlap = np.minimum(edges[1:, None], band_edges[..., 1:]) - np.maximum(
        edges[:-1, None], band_edges[..., :-1]
    )
    overlap = overlap.clip(min=0).astype(np.float32)
    covered = overlap.sum(axis=2)
    seen = (covered >= 0.4 * np.diff(edges)).astype(np.float32)
    return overlap @ bands / np.maximum(covered, 1e-6)[..., None], seen


def _regions(bands: Floats, edges: Floats, shown: Floats) -> Regions:
    pooled, seen = _pool(bands, edges, shown)
    texture, subject, beside = np.split(pooled, [_TOKEN_DIMENSIONS, _TOKEN_DIMENSIONS + _COLOURS], axis=2)
    # A colour that is also common beside the box is mostly background.
    own_share = subject / (subject + 0.5 * beside + 1e-6)
    return Regions(texture, _unit(np.sqrt(subject * own_share**2, dtype=np.float32)), seen)


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-9), np.float32)


@cache
def _statistics() -> Mapping[str, Floats]:
    with np.load(STATISTICS_PATH) as file:
        return {name: values.astype(np.float32) for name, values in file.items()}
