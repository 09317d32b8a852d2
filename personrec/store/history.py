"""One user's run of commits: loading, appending, compacting and sweeping."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import TypeVar

from personrec.library.state import State, Verdict
from personrec.store.blobs import Blobs
from personrec.store.commit_file import Commit, UnreadableStoreError, damaged, decode, encode

Value = TypeVar("Value")
_COMMIT_NAME = re.compile(r"(\d{12})\.parquet")
# A file is folded into the next commit once the files after it are this many times its size.
_TIER_RATIO = 3


def user_key(user_id: str) -> str:
    return hashlib.sha256(user_id.encode()).hexdigest()[:32]


class ConflictError(Exception):
    """Another writer was first. Load again, and apply again."""


@dataclass(frozen=True, slots=True)
class Segment:
    first: int
    last: int
    size_bytes: int


class History:
    def __init__(self, blobs: Blobs, key: str) -> None:
        self._blobs = blobs
        self._folder = f"users/{key}"
        self.segments: list[Segment] = []

    def head(self) -> int:
        """The store's latest revision now; 0 for an unknown user."""
        return max(self._revisions(), default=0)

    def load(self) -> State:
        chain = self._read_chain(lambda newest_first: [*newest_first][::-1])
        state = State(chain[-1][0].last if chain else 0)
        self.segments = [segment for segment, _ in chain]
        while chain:
            segment, commit = chain.pop(0)
            for table, key, row in commit.rows():
                state.tables[table].load(key, row, segment.last)
        return state

    def owner(self) -> str | None:
        """The user's id, unless nothing but the marker is left."""

        def newest(chain: Iterator[tuple[Segment, Commit]]) -> str | None:
            # The user's row, if a commit has it, is its first.
            firsts = (row for _, commit in chain for row in islice(commit.rows(), 1))
            return next((row.user_id for table, _, row in firsts if table == "user"), None)

        return self._read_chain(newest)

    def salvage(self) -> State:
        """For erasing a damaged history: a tombstone for each photo that any readable file mentions,
        with the user's row and the digests of events."""
        revisions = sorted(self._revisions())
        state = State(max(revisions, default=0))
        self.segments = []
        for revision in revisions:
            with suppress(UnreadableStoreError):
                for table, key, row in self._read(revision)[1].rows():
                    if table in ("uploads", "answers"):
                        state.answers[key] = Verdict(state.revision + 1, None)
                    elif table in ("user", "events"):
                        state.tables[table].load(key, row, state.revision + 1)
        return state

    def append(self, state: State, *, compact: bool = True, rewrite: bool = False) -> None:
        """Commit the state's changes. With `rewrite`, no byte of a removed row is left afterwards."""
        revision = state.revision + 1
        kept = [] if rewrite else self.segments[: self._fold_from() if compact else None]
        first = kept[-1].last + 1 if kept else 1
        content = encode(state, self._path(revision), first)
        if not self._blobs.create(self._path(revision), content):
            raise ConflictError
        names = [blob.name for blob in self._blobs.list(self._folder)]
        if max(_revisions(names), default=0) > revision and not self._is_built_on(revision):
            # A compaction may have freed our number, and then nobody will ever read our file.
            self._blobs.delete([self._path(revision)])
            raise ConflictError
        self.segments = [*kept, Segment(first, revision, len(content))]
        state.revision = revision
        if first == 1:
            for table in state.tables.values():
                table.forget_removed()
        self._sweep(names, unfinished_too=rewrite)

    def sweep(self) -> None:
        """Delete what killed writers left. A live writer's unfinished file costs it one more try."""
        self._sweep([blob.name for blob in self._blobs.list(self._folder)], unfinished_too=True)

    def _sweep(self, names: list[str], unfinished_too: bool) -> None:
        live = {segment.last for segment in self.segments}
        paths = [
            self._path(old) for old in _revisions(names) if old < max(live, default=0) and old not in live
        ]
        if unfinished_too:
            paths += [f"{self._folder}/{name}" for name in names if not _COMMIT_NAME.fullmatch(name)]
        self._blobs.delete(paths)

    def _fold_from(self) -> int:
        after_bytes = sum(segment.size_bytes for segment in self.segments)
        for index, segment in enumerate(self.segments):
            after_bytes -= segment.size_bytes
            if after_bytes >= _TIER_RATIO * segment.size_bytes:
                return index
        return len(self.segments)

    def _is_built_on(self, revision: int) -> bool:
        """Whether the chain from a later head includes this file. Once it does not, it never will again."""
        following = revision + 1
        return following == self._read_chain(
            lambda chain: next((segment.first for segment, _ in chain if segment.first <= following), 0)
        )

    def _read_chain(self, read: Callable[[Iterator[tuple[Segment, Commit]]], Value]) -> Value:
        """Gives `read` the live commits, the newest first.

        Any file may be compacted away meanwhile, and even replaced by a stale writer's. So a result counts
        only if the head has not moved. A file that the final chain includes was never replaced, and is
        not fetched twice.
        """
        fetch, head = cache(self._read), self.head()

        def chain(revision: int) -> Iterator[tuple[Segment, Commit]]:
            while revision:
                segment, commit = fetch(revision)
                yield segment, commit
                revision = segment.first - 1

        while True:
            before = head
            try:
                value = read(chain(head))
            except UnreadableStoreError:
                if (head := self.head()) == before:
                    raise
            else:
                if not head or (head := self.head()) == before:
                    return value

    def _read(self, revision: int) -> tuple[Segment, Commit]:
        path = self._path(revision)
        if (content := self._blobs.get(path)) is None:
            raise damaged(path, "it is missing")
        commit = decode(content, path)
        if not 1 <= commit.first <= revision:
            raise damaged(path, "its range of revisions is impossible")
        return Segment(commit.first, revision, len(content)), commit

    def _revisions(self) -> list[int]:
        return _revisions([blob.name for blob in self._blobs.list(self._folder)])

    def _path(self, revision: int) -> str:
        return f"{self._folder}/{revision:012d}.parquet"


def _revisions(names: list[str]) -> list[int]:
    return [int(match[1]) for name in names if (match := _COMMIT_NAME.fullmatch(name))]
