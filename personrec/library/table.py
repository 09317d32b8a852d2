"""One table of a user's state: committed rows, which are decoded when asked for, and changes to them."""

from collections.abc import Collection, Iterable, Iterator, MutableMapping, Sequence
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from personrec.columns import KEY, Codec, Row, fields, flatten, without


class Committed(Protocol):
    """The rows of one revision. Each method may read files, and returns the rows in pieces."""

    revision: int

    def lookup(self, table: str, keys: Sequence[str]) -> list[pa.Table]: ...

    def scan(self, table: str) -> list[pa.Table]: ...


class Table(MutableMapping[str, Row]):
    def __init__(self, name: str, codec: Codec[Row], committed: Committed | None) -> None:
        self._name, self._codec, self._committed = name, codec, committed
        self.changes: dict[str, Row | None] = {}
        """None removes a row."""
        self.is_cleared = False
        self._decoded: dict[str, Row | None] = {}
        self._encoded: pa.Table | None = None
        self._whole: pa.Table | None = None

    def get(self, key: str, default: Any = None) -> Any:
        if key in self.changes:
            row = self.changes[key]
        elif key in self._decoded:
            row = self._decoded[key]
        else:
            row = self._decoded[key] = self._read([key]).get(key)
        return default if row is None else row

    def __getitem__(self, key: str) -> Row:
        if (row := self.get(key)) is None:
            raise KeyError(key)
        found: Row = row
        return found

    def __contains__(self, key: Any) -> bool:
        return self.get(key) is not None

    def __iter__(self) -> Iterator[str]:
        keys: list[str] = self.arrow()[KEY].to_numpy().tolist()
        return iter(keys)

    def __len__(self) -> int:
        return len(self.arrow())

    def __bool__(self) -> bool:
        return any(row is not None for row in self.changes.values()) or len(self) > 0

    def __setitem__(self, key: str, row: Row) -> None:
        """It reads nothing, so only a row that was read before is known to be unchanged."""
        if self.changes.get(key, self._decoded.get(key)) != row:
            self.changes[key], self._encoded, self._whole = row, None, None

    def __delitem__(self, key: str) -> None:
        self.changes[key], self._encoded, self._whole = None, None, None

    def assign(self, key: str, row: Row | None) -> bool:
        """Set a row, or with None remove it. Returns whether that changed anything."""
        if is_new := self.get(key) != row:
            self.changes[key], self._encoded, self._whole = row, None, None
        return bool(is_new)

    def clear(self) -> None:
        self.changes, self._decoded, self.is_cleared = {}, {}, True
        self._committed = self._encoded = self._whole = None

    def load(self, keys: Iterable[str] | None = None) -> dict[str, Row]:
        """These rows, or all. It is much quicker than one at a time, and later calls find them decoded."""
        keys = list(self if keys is None else keys)
        if wanted := [key for key in keys if key not in self._decoded and key not in self.changes]:
            self._decoded |= dict.fromkeys(wanted) | self._read(wanted)
        return {key: row for key in keys if (row := self.get(key)) is not None}

    def peek(self, keys: Sequence[str]) -> dict[str, Row]:
        """These rows, which are not kept."""
        return self._read(keys) | {key: row for key in keys if (row := self.changes.get(key)) is not None}

    def written(self) -> pa.Table:
        """The changes that are not removals."""
        if self._encoded is None:
            rows = {key: row for key, row in self.changes.items() if row is not None}
            self._encoded = self._codec.encode(rows) if rows else self._codec.empty
        return self._encoded

    def arrow(self) -> pa.Table:
        """Every row, in no particular order."""
        if self._whole is None:
            parts = self._committed.scan(self._name) if self._committed else []
            self._whole = (
                self.written()
                if not parts
                else pa.concat_tables(
                    [*(without(part, list(self.changes)) for part in parts), self.written()]
                )
            )
        return self._whole

    def keys_where(self, condition: pc.Expression) -> list[str]:
        keys: list[str] = self.arrow().filter(condition)[KEY].to_pylist()
        return keys

    def keys_holding(self, column: str, values: Collection[object], field: str | None = None) -> set[str]:
        """Of the rows whose list in that column has an item, or an item's field, among the values."""
        owners, items = flatten(self.arrow()[column])
        items = fields(items)[field] if field else items
        found = owners[pc.is_in(items, pa.array(list(values), items.type)).to_numpy()]
        return set(self.arrow()[KEY].take(found).to_pylist())

    def _read(self, keys: Sequence[str]) -> dict[str, Row]:
        keys = [key for key in keys if key not in self.changes]
        parts = self._committed.lookup(self._name, keys) if self._committed and keys else []
        return {key: row for part in parts for key, row in self._codec.decode(part).items()}
