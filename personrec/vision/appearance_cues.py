"""The head, upper-body, body and scene cues: texture and colour, region by region from the top down."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from personrec.vision.instances import Floats
from personrec.vision.people import Person, upright_extent
from personrec.vision.views import Look, Task, frame

STATISTICS_PATH = Path(__file__).with_name("appearance_statistics.npz")
TEXTURE_DIMENSIONS = 80

_TOKEN_DIMENSIONS = 384
_COLOURS = 125
_TALL_VIEW = (84, 112)
_SHORT_VIEW = (84, 56)
# The edges of each cue's regions, down a standing body or down the view.
_EDGES = {
    "head": np.array([0, 0.5, 1]),
    "upper": np.array([0.14, 0.32, 0.52]),
    "body": np.linspace(0, 1, 7),
    "scene": np.array([0, 1]),
}

# Heads and legs leave more of their regions to the background than the torso does, and they move.
_BODY_WEIGHTS = np.array([0.8, 1.2, 1.2, 1, 0.85, 0.75], dtype=np.float32)
_TEXTURE_WEIGHT = 0.85


@dataclass(frozen=True, slots=True)
class Regions:
    """One cue's regions before they are standardised. The shapes start (people, regions)."""

    texture: Floats
    colour: Floats
    seen: Floats


def describe_regions(
    people: list[Person], bodies: Floats, shown: Floats, width: int, height: int
) -> Task[dict[str, Regions]]:
    """For one or more people, with their bodies clipped to the photo."""
    tall, short = [], []
    for person, body in zip(people, bodies, strict=True):
        turns = person.quarter_turns
        tall.append(_frame(body, upright_extent(body, turns), _TALL_VIEW, turns))
        tall_px = 1.1 * upright_extent(person.head, turns)[1]
        short.append(_frame(person.head, (0.8 * tall_px, tall_px), _SHORT_VIEW, turns))
    short.append(_frame(np.array([0, 0, width, height]), (width, height), _SHORT_VIEW, 0))
    body_bands, short_bands = yield [
        Look("appearance cues", _TALL_VIEW, np.stack(tall)),
        Look("appearance cues", _SHORT_VIEW, np.stack(short)),
    ]
    whole = np.ones_like(shown)
    return {
        "head": _pool(short_bands[:-1], _EDGES["head"], whole),
        "upper": _pool(body_bands, _EDGES["upper"], shown),
        "body": _pool(body_bands, _EDGES["body"], shown),
        "scene": _pool(short_bands[-1:], _EDGES["scene"], whole[:1]),
    }


def to_vectors(name: str, regions: Regions) -> Floats:
    """Each region's texture, then its colour; a region outside the photo is zeros."""
    statistics = _statistics()
    texture = (regions.texture - statistics[f"{name}_texture"]) @ statistics["texture_axes"]
    colour = regions.colour - statistics[f"{name}_colour"]
    vectors = np.concatenate([_TEXTURE_WEIGHT * _unit(texture), _unit(colour)], axis=2)
    vectors *= (regions.seen * (_BODY_WEIGHTS if name == "body" else 1))[..., None]
    return vectors.reshape(len(vectors), -1)


def dimensions() -> dict[str, int]:
    return {name: (len(edges) - 1) * (TEXTURE_DIMENSIONS + _COLOURS) for name, edges in _EDGES.items()}


def _frame(xyxy: Floats, extent: tuple[float, float], size: tuple[int, int], quarter_turns: int) -> Floats:
    """The subject in the middle half of a view."""
    return frame((xyxy[:2] + xyxy[2:]) / 2, (2 * extent[0], extent[1]), size, quarter_turns * np.pi / 2)


def _pool(bands: Floats, edges: Floats, shown: Floats) -> Regions:
    """Average the bands, which span the top `shown` of the subject, into its regions."""
    band_edges = np.linspace(0, 1, bands.shape[1] + 1) * shown[:, None, None]
    overlap = np.minimum(edges[1:, None], band_edges[..., 1:]) - np.maximum(
        edges[:-1, None], band_edges[..., :-1]
    )
    overlap = overlap.clip(min=0).astype(np.float32)
    covered = overlap.sum(axis=2)
    pooled = overlap @ bands / np.maximum(covered, 1e-6)[..., None]
    texture, subject, beside = np.split(pooled, [_TOKEN_DIMENSIONS, _TOKEN_DIMENSIONS + _COLOURS], axis=2)
    # A colour that is also common beside the box is mostly background.
    subject = subject * (subject / (subject + 0.5 * beside + 1e-6)) ** 2
    return Regions(
        _unit(texture), _unit(np.sqrt(subject)), (covered >= 0.4 * np.diff(edges)).astype(np.float32)
    )


def _unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)), 1e-9)
    return scaled


@cache
def _statistics() -> Mapping[str, Floats]:
    with np.load(STATISTICS_PATH) as file:
        return {name: values.astype(np.float32) for name, values in file.items()}
