"""From a snapshot and a state's changes to the next snapshot, and the segments to write for it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from math import ceil, inf

import pyarrow as pa

from personrec.columns import KEY, with_keys, without
from personrec.library.state import State
from personrec.store.layout import EMPTY, FAMILIES, FAMILY_OF, MAX_RECENT_BYTES, PLACEMENTS, Segment
from personrec.store.snapshot import Snapshot, SortedRows, by_table

Tables = dict[str, pa.Table]
Write = Callable[[str, Tables], tuple[str, int]]
"""Stores a segment of a family, and returns its path and size."""
Times = Callable[[Collection[str]], Mapping[str, float]]
"""The time under which each key is filed."""
_START = (-inf, "")
_BY_TIME = tuple(name for name, family in FAMILIES.items() if family.by_time)


def with_changes(snapshot: Snapshot, state: State) -> Snapshot:
    """The same revision, with the changes among its recent rows."""
    recent, removed, segments = dict(snapshot.recent), dict(snapshot.removed), dict(snapshot.segments)
    for name, family in FAMILIES.items():
        tables = [state.tables[table] for table in family.tables if table in state.tables]
        if all(table.is_cleared for table in tables):
            segments = {path: each for path, each in segments.items() if each.family != name}
    filed = {segment.family for segment in segments.values()}
    for name, table in state.tables.items():
        if table.changes or table.is_cleared:
            part, rows = recent.pop(name, None), table.written()
            if part and not table.is_cleared:
                rows = pa.concat_tables([without(part.table, list(table.changes)), rows]).combine_chunks()
            recent |= by_table({name: rows})
            gone = removed.pop(name, frozenset()) | {key for key, row in table.changes.items() if row is None}
            if FAMILY_OF.get(name) in filed:
                earlier_rows = snapshot.scan(name) if table.is_cleared else ()
                removed[name] = gone.union(*(rows[KEY].to_pylist() for rows in earlier_rows))
    loaded = {path: parts for path, parts in snapshot.loaded.copy().items() if path in segments}
    return replace(snapshot, recent=recent, removed=removed, segments=segments, loaded=loaded)


def compacted(snapshot: Snapshot, state: State, write: Write, purge: bool) -> Snapshot:
    """Move recent rows into segments where they have grown large. With `purge`, also wherever a segment may
    hold a row that no longer counts. Only the segments that those rows lie in are written again."""
    for names in (_BY_TIME, *([name] for name in FAMILIES if name not in _BY_TIME)):
        tables = [table for name in names for table in FAMILIES[name].tables]
        size = sum(
            snapshot.recent[table].table.get_total_buffer_size()
            for table in tables
            if table in snapshot.recent
        )
        size += 32 * sum(len(snapshot.removed.get(table, ())) for table in tables)
        if size > MAX_RECENT_BYTES or (purge and size and any(snapshot.paths[name] for name in names)):
            snapshot = _flushed(snapshot, names, state, write)
    return snapshot


def _flushed(snapshot: Snapshot, families: Collection[str], state: State, write: Write) -> Snapshot:
    tables = {table for name in families for table in FAMILIES[name].tables}
    new: dict[str, float] = {}
    if "index" in families:
        present = set(snapshot.recent_rows("index")[KEY].to_pylist())
        new = dict.fromkeys(present - snapshot.placements(present).keys(), inf)
        new |= {
            key: row.taken_at_s for key, row in state.labels.load(new).items() if row.taken_at_s is not None
        }
        snapshot = replace(
            snapshot,
            recent={**snapshot.recent, "placements": SortedRows(PLACEMENTS.encode(new))},
            removed={**snapshot.removed, "placements": snapshot.removed.get("index", frozenset()) - present},
        )
    segments, loaded = dict(snapshot.segments), {}
    for name in families:

        def times_s(keys: Collection[str], by_time: bool = FAMILIES[name].by_time) -> dict[str, float]:
            if not by_time:
                return dict.fromkeys(keys, 0)
            return snapshot.placements(keys) | {key: new[key] for key in keys if key in new}

        for old_path, rows in _merged(snapshot, name, times_s):
            old = segments.pop(old_path, None)
            start = (
                (old.first_time_s, old.first_key) if old and old_path != snapshot.paths[name][0] else _START
            )
            is_last = old_path in ("", *snapshot.paths[name][-1:])
            for number, (first, piece) in enumerate(
                _cut(rows, FAMILIES[name].segment_bytes, times_s, is_last)
            ):
                path, size_bytes = write(name, piece)
                first = first if number else start
                segments[path], loaded[path] = Segment(name, *first, size_bytes), by_table(piece)
    flushed = replace(
        snapshot,
        recent={table: part for table, part in snapshot.recent.items() if table not in tables},
        removed={table: keys for table, keys in snapshot.removed.items() if table not in tables},
        segments=segments,
        loaded={path: parts for path, parts in (snapshot.loaded | loaded).items() if path in segments},
    )
    flushed.drop_old_cues()
    return flushed


def _merged(snapshot: Snapshot, family: str, times_s: Times) -> Iterator[tuple[str, Tables]]:
    """Each segment that a recent row or removal lies in, with its rows as they now stand. A family's first
    has no path yet."""
    replaced = {table: snapshot.replaced(table) for table in FAMILIES[family].tables}
    filed = times_s({key for keys in replaced.values() for key in keys})
    for path, keys in (
        snapshot.locate(family, filed) if snapshot.paths[family] else {"": list(filed)}
    ).items():
        old, rows = snapshot.read([path])[0] if path else {}, {}
        for table, gone in replaced.items():
            kept = without(old[table].table, gone) if table in old else EMPTY[table]
            rows[table] = pa.concat_tables([kept, with_keys(snapshot.recent_rows(table), keys)])
        yield path, rows


def _cut(
    rows: Tables, most_bytes: float, times_s: Times, is_last: bool
) -> Iterator[tuple[tuple[float, str], Tables]]:
    """Pieces of bounded size, each with its first time and key. Most photos come in order of capture, so
    the last segment is cut into full pieces; any other is cut evenly, which leaves room in each."""
    share = most_bytes / max(sum(table.nbytes for table in rows.values()), 1)
    if share >= 1:
        if any(map(len, rows.values())):
            yield _START, {name: table.combine_chunks() for name, table in rows.items()}
        return
    keys = {key for table in rows.values() for key in table[KEY].to_pylist()}
    places = sorted((time_s, key) for key, time_s in times_s(keys).items())
    count = ceil(len(places) * share if is_last else len(places) / ceil(1 / share))
    for start in range(0, len(places), count):
        piece = [key for _, key in places[start : start + count]]
        yield places[start], {name: with_keys(table, piece).combine_chunks() for name, table in rows.items()}
