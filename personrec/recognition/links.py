"""For each instance, the few others that may be the same person, with the log-odds that they are."""

import json
from collections.abc import Callable, Iterable, MutableMapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from personrec.arrays import Floats, Mask, Rows
from personrec.models.calibration import log_odds
from personrec.recognition.copies import MAX_COPIES, copy_blocks, find_copies
from personrec.recognition.features import checksum
from personrec.recognition.gallery import Gallery, ReadCues
from personrec.recognition.index import Neighbours, nearest
from personrec.recognition.keyed import Aligned
from personrec.recognition.pairs import face_features
from personrec.recognition.windows import Block, Window, occasion_blocks

NEIGHBOURS = 8
EXAMPLES = 6
SEARCHED = 32
"""How many of each face's nearest are found: for its links, and to judge it among its neighbours."""
CERTAIN = 12.0
MIN_LOG_ODDS = -7.0
WEAK_LOG_ODDS = -3.0
SMALL_LIBRARY = 1000
FACE, OCCASION, COPY = range(3)

_METHOD = 1
"""Raise it with any change to how a block's links are computed, so that stored ones are not used."""
_STORED = np.dtype([("row", "<u2"), ("other", "<u2"), ("log_odds", "<f2"), ("by_face", "?")])


@dataclass(frozen=True, eq=False)
class Links(Aligned):
    row: Rows
    other: Rows
    log_odds: Floats
    kind: Rows
    by_face: Mask
    """Whether the faces match, as they may within an occasion too."""

    @classmethod
    def of(cls, kind: int, row: Rows, other: Rows, odds: Floats, by_face: Mask) -> Self:
        return cls(row, other, odds.astype(np.float32), np.full(len(row), kind, dtype=np.int8), by_face)

    def surest_first(self) -> Self:
        return self[np.argsort(-self.log_odds, kind="stable")]


NO_LINKS = Links.of(FACE, np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, "f"), np.empty(0, bool))


@dataclass(frozen=True, slots=True)
class LinkRow:
    """The links of one block, under the id of its first photo."""

    checksum: int
    """Of all that they were computed from. They count only while it holds."""
    photos: tuple[int, ...]
    """The checksums of those photos, so that the links leave the store with any of them."""
    links: bytes


class LinkCache(NamedTuple):
    occasions: MutableMapping[str, LinkRow]
    copies: MutableMapping[str, LinkRow]


@dataclass
class Linker:
    """Finds a gallery's links. Comparing appearance is slow and needs cues, so its links are kept."""

    gallery: Gallery
    read_cues: ReadCues
    cache: LinkCache = field(default_factory=lambda: LinkCache({}, {}))
    changed: Mask | None = None
    """Rows that no stored links can have seen."""
    used: LinkCache = field(default_factory=lambda: LinkCache({}, {}))

    @cached_property
    def faces(self) -> Neighbours:
        return Neighbours(self.gallery.face_codes, np.flatnonzero(self.gallery.face_trust > 0), SEARCHED)

    @cached_property
    def _scenes(self) -> Neighbours:
        return Neighbours(*self.gallery.scenes, MAX_COPIES + 1, cells_searched=3)

    def links(self, rows: Rows, neighbours: int = NEIGHBOURS) -> Links:
        """The links from these rows. A pair may have one of each kind."""
        gallery, among = self.gallery, self.faces.among
        faced, examples = rows[gallery.face_trust[rows] > 0], among[gallery.is_example[among]]
        if neighbours < SEARCHED:
            near, cosines = self.faces.of(faced)
            near, cosines = near[:, : neighbours + 1], cosines[:, : neighbours + 1]
        else:
            near, cosines = nearest(gallery.face_codes, faced, among, min(neighbours, len(gallery)))
        parts = [face_links(gallery, faced, near, cosines, len(among)), self.copies(rows)]
        if len(examples):
            found = nearest(gallery.face_codes, faced, examples, EXAMPLES)
            parts.append(face_links(gallery, faced, *found, len(examples)))
        if gallery.calibration.occasion:
            parts.append(self._of_blocks(OCCASION, rows, occasion_blocks(gallery, rows), self._compare))
        return Links.join(parts)

    def copies(self, rows: Rows) -> Links:
        def compare(block: Block) -> tuple[Floats, Mask]:
            copies = find_copies(self.gallery, block, self.read_cues)
            return np.where(copies, CERTAIN, -np.inf), np.zeros_like(copies)

        return self._of_blocks(COPY, rows, copy_blocks(self.gallery, rows, self._scenes), compare)

    def _compare(self, block: Block) -> tuple[Floats, Mask]:
        window = Window(self.gallery, block, self.read_cues)
        odds = np.full((len(block.rows), len(block.around)), -np.inf, dtype=np.float32)
        if window.comparable.any():
            odds = window.log_odds(self.gallery.calibration.occasion)[window.own]
            odds[~_worth_keeping(odds)] = -np.inf
            to_examples = np.where(self.gallery.is_example[block.around], odds, -np.inf)
            odds[~(_best(odds, NEIGHBOURS) | _best(to_examples, EXAMPLES))] = -np.inf
        return odds, window.face_odds[window.own] > 0

    @cached_property
    def _method(self) -> bytes:
        fitted = self.gallery.calibration
        return json.dumps(
            [_METHOD, fitted.mean_face[:8], fitted.youth[:8], fitted.face, fitted.occasion]
        ).encode()

    def _of_blocks(
        self, kind: int, rows: Rows, blocks: Iterable[Block], compare: Callable[[Block], tuple[Floats, Mask]]
    ) -> Links:
        """`compare` gives the log-odds from a block's rows to those around them, and where faces match."""
        gallery, parts = self.gallery, [NO_LINKS]
        cache, used = (each.copies if kind == COPY else each.occasions for each in (self.cache, self.used))
        for block in blocks:
            key, around = gallery.photo_ids[gallery.photo[block.rows[0]]].as_py(), block.around
            basis = [gallery.content[block.rows], gallery.content[around], gallery.feedback[around]]
            expected = checksum(self._method + np.concatenate(basis[: 2 if kind == COPY else 3]).tobytes())
            is_new = self.changed is not None and self.changed[around].any()
            stored = used.get(key) or (None if is_new else cache.get(key))
            if stored is None or stored.checksum != expected:
                odds, by_face = compare(block)
                found = np.isfinite(odds)
                links = np.rec.fromarrays([*np.nonzero(found), odds[found], by_face[found]], dtype=_STORED)
                photos = tuple(np.unique(gallery.checksums[gallery.photo[around]]).tolist())
                cache[key] = stored = LinkRow(expected, photos, links.tobytes())
            used[key], read = stored, np.frombuffer(stored.links, _STORED)
            parts.append(
                Links.of(
                    kind, block.rows[read["row"]], around[read["other"]], read["log_odds"], read["by_face"]
                )
            )
        joined = Links.join(parts)
        return joined[np.isin(joined.row, rows)] if len(joined) else joined


def chance_log_odds(faces: int) -> float:
    """The more faces are searched, the likelier a resemblance by chance."""
    return float(np.log(max(1, faces / SMALL_LIBRARY)))


def face_links(gallery: Gallery, rows: Rows, near: Rows, cosines: Floats, searched: int) -> Links:
    """From rows with a usable face to their nearest among `searched` faces."""
    first, second = gallery[rows[:, None]], gallery[near]
    odds = log_odds(gallery.calibration.face, face_features(first, second, cosines)) - chance_log_odds(
        searched
    )
    odds[(first["photo"] == second["photo"]) | (near < 0)] = -np.inf
    i, k = np.nonzero(_worth_keeping(odds))
    # A person's tags are one already, so the best link to any of them stands for all.
    tags, values, kept = second["tag"][i, k], odds[i, k], np.ones(len(i), dtype=bool)
    if len(to_tags := np.flatnonzero(tags)):
        rivals = (second["tag"][i[to_tags]] == tags[to_tags, None]) & (
            odds[i[to_tags]] > values[to_tags, None]
        )
        kept[to_tags] = ~rivals.any(axis=1)
    return Links.of(FACE, rows[i], near[i, k].astype(np.int64), values, kept)[kept]


def _worth_keeping(odds: Floats) -> Mask:
    """Not the hopeless links, nor the weak ones of a row that has a strong one."""
    floor = np.maximum(np.minimum(odds.max(axis=1, keepdims=True) - 8, WEAK_LOG_ODDS), MIN_LOG_ODDS)
    worth: Mask = odds > floor
    return worth


def _best(odds: Floats, count: int) -> Mask:
    place = max(0, odds.shape[1] - count)
    return (odds >= np.partition(odds, place, axis=1)[:, place, None]) & np.isfinite(odds)
