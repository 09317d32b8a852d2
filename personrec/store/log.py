"""One user's commits: reading the latest, appending the next, and sweeping away what it replaces."""

import hashlib
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow.parquet as pq

from personrec.columns import KEY
from personrec.library.state import CODECS, PredictionRow, State
from personrec.store import format1
from personrec.store.blobs import Blob, Blobs
from personrec.store.compaction import Tables, compacted, with_changes
from personrec.store.files import FORMAT, UnreadableStoreError, decode, encode, open_file, reading
from personrec.store.layout import CARRIED, EMPTY, FAMILIES, REMOVED, SCHEMAS, SEGMENTS, Segment
from personrec.store.snapshot import Snapshot, by_table

_COMMIT_NAME = re.compile(r"(\d{12})\.parquet")
_SEGMENT_NAME = re.compile(r"\w+-(\d{12})-\w+\.parquet")
_WAITING = "waiting"
# Replaced commits are deleted a few at a time where they are small beside the library.
_MOST_REPLACED = 8
_MOST_REPLACED_SHARE = 0.02
_CUE_TABLES = FAMILIES["cues"].tables


def user_key(user_id: str) -> str:
    return hashlib.sha256(user_id.encode()).hexdigest()[:32]


class ConflictError(Exception):
    """Another writer has committed since. Read again, and apply again."""


@dataclass(frozen=True, slots=True)
class Listing:
    files: Sequence[Blob]

    @property
    def revisions(self) -> list[int]:
        return sorted(int(match[1]) for each in self.files if (match := _COMMIT_NAME.fullmatch(each.name)))

    @property
    def head(self) -> int:
        """0 for an unknown user."""
        return max(self.revisions, default=0)

    @property
    def has_waiting_writer(self) -> bool:
        return any(each.name == _WAITING for each in self.files)


class CommitLog:
    """Deleting a commit frees its number for a stale writer. So a file is known to be a commit only if it is
    still the head after it was read or written."""

    def __init__(self, blobs: Blobs, key: str) -> None:
        self._blobs, self._commits, self._segments = blobs, f"users/{key}", f"segments/{key}"

    def listing(self) -> Listing:
        return Listing(self._blobs.list(self._commits))

    def head(self) -> int:
        return self.listing().head

    def latest(self, known: Snapshot | None = None) -> Snapshot:
        """Of `known`, whatever still stands is not read again."""
        head = self.head()
        while not (known and known.revision == head):
            try:
                snapshot = self.read(head, known)
            except UnreadableStoreError:
                if head == (head := self.head()):
                    raise
            else:
                if not head or head == (head := self.head()):
                    return snapshot
        return known

    def read(self, revision: int, known: Snapshot | None = None) -> Snapshot:
        if not revision:
            return Snapshot(self._blobs)
        path = self._path(revision)
        file, version = self._open(path)
        if version < FORMAT:
            state = format1.read_chain(
                lambda at: (file if at == revision else self._open(self._path(at))[0], self._path(at)),
                revision,
            )
            return with_changes(Snapshot(self._blobs, revision, is_migrated=True), state)
        tables = decode(file, path, SCHEMAS)
        with reading(path):
            segments = SEGMENTS.decode(tables.pop("segments", EMPTY["segments"]))
            removed = REMOVED.decode(tables.pop("removed", EMPTY["removed"]))
        for carrier in (path for path, segment in segments.items() if segment.family == CARRIED):
            carried = decode(self._open(carrier)[0], carrier, SCHEMAS)
            tables |= {name: table for name, table in carried.items() if name in _CUE_TABLES}
        loaded = {
            path: parts for path, parts in (known.loaded.copy() if known else {}).items() if path in segments
        }
        gone = {name: frozenset(keys) for name, keys in removed.items()}
        return Snapshot(self._blobs, revision, by_table(tables), gone, segments, loaded)

    def append(self, snapshot: Snapshot, state: State, *, purge: bool = False) -> Snapshot:
        """Commit the state's changes. With `purge`, no byte of a removed row is left afterwards."""
        revision = snapshot.revision + 1

        def write(family: str, tables: Tables) -> tuple[str, int]:
            path = f"{self._segments}/{family}-{revision:012d}-{uuid.uuid4().hex[:12]}.parquet"
            self._blobs.put(path, content := encode(tables, path))
            return path, len(content)

        new = compacted(with_changes(snapshot, state), state, write, purge)
        segments = {path: each for path, each in new.segments.items() if each.family != CARRIED}
        tables = {name: part.table for name, part in new.recent.items()}
        is_same = all(new.recent.get(name) is snapshot.recent.get(name) for name in _CUE_TABLES)
        has_cues = any(name in tables for name in _CUE_TABLES)
        if has_cues and is_same and not (purge or snapshot.is_migrated):
            tables = {name: table for name, table in tables.items() if name not in _CUE_TABLES}
            [carrier] = snapshot.paths[CARRIED] or [self._path(snapshot.revision)]
            segments[carrier] = Segment(CARRIED, 0, "", 0)
        if segments:
            tables["segments"] = SEGMENTS.encode(segments)
        if removed := {name: tuple(keys) for name, keys in new.removed.items() if keys}:
            tables["removed"] = REMOVED.encode(removed)
        is_created = self._blobs.create(self._path(revision), encode(tables, self._path(revision)))
        moved = {
            path for path, each in (*segments.items(), *snapshot.segments.items()) if each.family != CARRIED
        }
        moved -= segments.keys() & snapshot.segments.keys()
        if not is_created or (listing := self.listing()).head != revision:
            if is_created or moved:
                self.sweep(self.latest())
            raise ConflictError
        new = replace(new, revision=revision, segments=segments, is_migrated=False)
        if purge or moved or snapshot.is_migrated:
            self.sweep(new, unfinished_too=purge)
        else:
            replaced = self._replaced(new, listing)
            share = sum(replaced.values()) / (1 + sum(each.size_bytes for each in segments.values()))
            if len(replaced) >= _MOST_REPLACED or share > _MOST_REPLACED_SHARE:
                self._blobs.delete(list(replaced))
        return new

    def sweep(self, snapshot: Snapshot, *, unfinished_too: bool = False) -> None:
        """Delete every file that neither this commit nor a later one can need.

        Deleting a live writer's unfinished file costs it one more try.
        """
        if snapshot.is_migrated:
            return
        listing = self.listing()
        paths = list(self._replaced(snapshot, listing))
        if unfinished_too:
            paths += [f"{self._commits}/{each.name}" for each in listing.files if each.name.startswith(".")]
        for each in self._blobs.list(self._segments):
            path, match = f"{self._segments}/{each.name}", _SEGMENT_NAME.fullmatch(each.name)
            if path not in snapshot.segments and (
                int(match[1]) <= snapshot.revision if match else unfinished_too
            ):
                paths.append(path)
        self._blobs.delete(paths)

    def owner(self) -> str | None:
        """The user's id, unless nothing but the marker of an erasure is left."""
        return State(self.latest()).user.user_id

    def set_waiting(self, is_waiting: bool) -> None:
        """A writer that keeps losing asks the others to let it go first."""
        path = f"{self._commits}/{_WAITING}"
        self._blobs.put(path, b"") if is_waiting else self._blobs.delete([path])

    def files(self) -> list[Blob]:
        return [*self._blobs.list(self._commits), *self._blobs.list(self._segments)]

    def salvage(self) -> tuple[Snapshot, State]:
        """For erasing a damaged user: an empty snapshot, and a state with the user's row, the digests of
        events and a tombstone for each photo that any readable file mentions."""
        revisions = self.listing().revisions
        snapshot = Snapshot(self._blobs, max(revisions, default=0))
        state = State(snapshot)
        segments = (
            each.name for each in self._blobs.list(self._segments) if not each.name.startswith("cues")
        )
        for path in (*(f"{self._segments}/{name}" for name in segments), *map(self._path, revisions)):
            with suppress(UnreadableStoreError), reading(path):
                for photo_id in self._salvage_file(path, state):
                    state.predictions[photo_id] = PredictionRow(snapshot.revision + 1)
        return snapshot, state

    def _salvage_file(self, path: str, state: State) -> Iterator[str]:
        file, version = self._open(path)
        if version < FORMAT:
            for name, key, row, _ in format1.rows_of(file):
                if name in ("uploads", "answers"):
                    yield key
                elif name in ("user", "events") and row is not None:
                    format1.fill_row(state, name, key, row)
            return
        for name, table in decode(file, path, SCHEMAS).items():
            if name in ("uploads", "predictions", "index"):
                yield from table[KEY].to_pylist()
            elif name in ("user", "events"):
                state.tables[name].update(CODECS[name].decode(table))

    def _replaced(self, snapshot: Snapshot, listing: Listing) -> dict[str, int]:
        """The size of each commit that this one does not need."""
        sizes = {f"{self._commits}/{each.name}": each.size_bytes for each in listing.files}
        paths = (self._path(revision) for revision in listing.revisions if revision < snapshot.revision)
        return {path: sizes[path] for path in paths if path not in snapshot.segments}

    def _open(self, path: str) -> tuple[pq.ParquetFile, int]:
        return open_file(self._blobs.get(path), path)

    def _path(self, revision: int) -> str:
        return f"{self._commits}/{revision:012d}.parquet"
