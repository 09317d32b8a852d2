"""A dictionary that knows which revision last wrote each key."""

from collections.abc import Callable, Iterator, MutableMapping
from itertools import takewhile
from typing import TypeVar

Row = TypeVar("Row")


class Table(MutableMapping[str, Row]):
    def __init__(self, next_revision: Callable[[], int]) -> None:
        self._next_revision = next_revision
        self._rows: dict[str, Row] = {}
        self._written: dict[str, int] = {}  # Oldest first, removed keys included.

    def __getitem__(self, key: str) -> Row:
        return self._rows[key]

    def __contains__(self, key: object) -> bool:
        return key in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __setitem__(self, key: str, row: Row) -> None:
        if self._rows.get(key) != row:
            self.load(key, row, self._next_revision())

    def __delitem__(self, key: str) -> None:
        if key not in self._rows:
            raise KeyError(key)
        self.load(key, None, self._next_revision())

    def load(self, key: str, row: Row | None, revision: int) -> None:
        """Set or remove a row as of a revision no earlier than any before."""
        if row is None:
            self._rows.pop(key, None)
        else:
            self._rows[key] = row
        self._written.pop(key, None)
        self._written[key] = revision

    def written_from(self, revision: int) -> list[str]:
        """The keys set or removed at that revision or later, in time proportional to their number."""
        return list(takewhile(lambda key: self._written[key] >= revision, reversed(self._written)))[::-1]

    def forget_removed(self) -> None:
        self._written = {key: revision for key, revision in self._written.items() if key in self._rows}
