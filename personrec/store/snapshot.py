"""One user's rows at one revision. It never changes, and reads a segment only when a row of it is needed."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from personrec.columns import KEY, without
from personrec.store.blobs import Blobs
from personrec.store.files import UnreadableStoreError, decode, open_file
from personrec.store.layout import EMPTY, FAMILIES, FAMILY_OF, SCHEMAS, Segment

_KEPT_CUE_SEGMENTS = 12
_PYTHON_BYTES_PER_KEY = 64
_PYTHON_BYTES_PER_TABLE = 8_000
_PARALLEL_READS = 16


class SegmentError(Exception):
    """A segment is damaged, or a later commit has replaced it. Any look at a row may raise this, so it is no
    InputError, which would be taken for the fault of one event."""

    def __init__(self, cause: UnreadableStoreError) -> None:
        self.cause = cause


class SortedRows:
    """Some rows of one table, which are found by bisection."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table

    @property
    def nbytes(self) -> int:
        size = self.table.get_total_buffer_size() + _PYTHON_BYTES_PER_TABLE
        if "_sorted" in vars(self):
            size += self.table[KEY].nbytes + _PYTHON_BYTES_PER_KEY * len(self.table)
        return int(size)

    @cached_property
    def _sorted(self) -> tuple[list[str], Sequence[int]]:
        order = pc.sort_indices(self.table[KEY])
        return self.table[KEY].take(order).to_numpy().tolist(), order.to_numpy()

    def find(self, keys: Iterable[str]) -> dict[str, int]:
        own, order = self._sorted
        places = ((key, bisect_left(own, key)) for key in keys)
        return {key: int(order[place]) for key, place in places if place < len(own) and own[place] == key}

    def take(self, rows: Collection[int]) -> pa.Table:
        return self.table.slice(min(rows), 1) if len(rows) == 1 else self.table.take(list(rows))


FileTables = Mapping[str, SortedRows]
"""By table. A table without rows may be missing."""


@dataclass(eq=False)
class Snapshot:
    """A commit's own rows are the recent ones. They replace those of the segments that it lists."""

    blobs: Blobs
    revision: int = 0
    recent: FileTables = field(default_factory=dict)
    removed: Mapping[str, frozenset[str]] = field(default_factory=dict)
    segments: Mapping[str, Segment] = field(default_factory=dict)
    loaded: dict[str, FileTables] = field(default_factory=dict)
    """The segments that have been read, by path."""
    is_migrated: bool = False
    """It was read from an older format, and all its rows are recent."""

    @property
    def nbytes(self) -> int:
        return sum(
            part.nbytes for parts in (self.recent, *self.loaded.copy().values()) for part in parts.values()
        )

    def lookup(self, table: str, keys: Sequence[str]) -> list[pa.Table]:
        found = self.recent[table].find(keys) if table in self.recent else {}
        rows = [self.recent[table].take(found.values())] if found else []
        if (family := FAMILY_OF.get(table)) and self.paths[family]:
            removed = self.removed.get(table, ())
            left = [key for key in keys if key not in found and key not in removed]
            located = self.locate(
                family, self.placements(left) if FAMILIES[family].by_time else dict.fromkeys(left, 0)
            )
            for parts, wanted in zip(self.read(list(located)), located.values(), strict=True):
                if table in parts and (found := parts[table].find(wanted)):
                    rows.append(parts[table].take(found.values()))
        return rows

    def scan(self, table: str) -> list[pa.Table]:
        recent = [self.recent[table].table] if table in self.recent else []
        if not (family := FAMILY_OF.get(table)) or not self.paths[family]:
            return recent
        stored = (parts[table].table for parts in self.read(self.paths[family]) if table in parts)
        replaced = self.replaced(table)
        return [*(without(each, replaced) for each in stored), *recent]

    def replaced(self, table: str) -> list[str]:
        """The keys whose rows in the segments no longer count."""
        return [*self.removed.get(table, ()), *self.recent_rows(table)[KEY].to_pylist()]

    def recent_rows(self, table: str) -> pa.Table:
        return self.recent[table].table if table in self.recent else EMPTY[table]

    @cached_property
    def paths(self) -> dict[str, list[str]]:
        """Each family's segments, in order."""
        paths = defaultdict(list)
        for path in sorted(self.segments, key=self._first):
            paths[self.segments[path].family].append(path)
        return paths

    def placements(self, photo_ids: Collection[str]) -> dict[str, float]:
        """The time under which each is filed, for those that are in a segment."""
        times_s: dict[str, float] = {}
        for parts in self.read(self.paths["index"] if photo_ids else []):
            if found := parts["placements"].find(photo_ids):
                times_s |= zip(
                    found, parts["placements"].take(found.values())["time_s"].to_pylist(), strict=True
                )
        return times_s

    def locate(self, family: str, times_s: Mapping[str, float]) -> dict[str, list[str]]:
        """The keys by the path of the segment in whose range they lie."""
        located, paths = defaultdict(list), self.paths[family]
        for key, time_s in times_s.items():
            located[paths[bisect_right(paths, (time_s, key), lo=1, key=self._first) - 1]].append(key)
        return located

    def read(self, paths: Sequence[str]) -> list[FileTables]:
        found = {path: parts for path in paths if (parts := self.loaded.get(path))}
        if missing := [path for path in paths if path not in found]:
            with ThreadPoolExecutor(_PARALLEL_READS) as threads:
                contents = (threads.map if len(missing) > 1 else map)(self.blobs.get, missing)
                for path, content in zip(missing, contents, strict=True):
                    found[path] = self.loaded[path] = _decoded(content, path)
            self.drop_old_cues()
        return [found[path] for path in paths]

    def drop_old_cues(self) -> None:
        for path in [path for path in self.loaded.copy() if self.segments[path].family == "cues"][
            :-_KEPT_CUE_SEGMENTS
        ]:
            self.loaded.pop(path, None)

    def _first(self, path: str) -> tuple[float, str]:
        return self.segments[path].first_time_s, self.segments[path].first_key


def by_table(tables: Mapping[str, pa.Table]) -> dict[str, SortedRows]:
    return {name: SortedRows(table) for name, table in tables.items() if len(table)}


def _decoded(content: bytes | None, path: str) -> FileTables:
    try:
        return by_table(decode(open_file(content, path)[0], path, SCHEMAS))
    except UnreadableStoreError as error:
        raise SegmentError(error) from None
