"""Frozen dataclasses as typed Arrow columns, and nested columns as flat arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Generic, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import TypeAdapter

from personrec.arrays import Rows

Row = TypeVar("Row")
Float32 = Annotated[float, pa.float32()]
KEY = "key"
_SCALARS = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), bytes: pa.binary()}


def _arrow_type(annotation: Any) -> pa.DataType:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return arguments[1]
    if origin in (Union, UnionType):
        return _arrow_type(next(each for each in arguments if each is not NoneType))
    if origin is Literal:
        return pa.string()
    if origin is tuple:
        return pa.list_(_arrow_type(arguments[0]))
    if origin is dict:
        return pa.map_(*map(_arrow_type, arguments))
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    fields = get_type_hints(annotation, include_extras=True)
    return pa.struct({name: _arrow_type(field) for name, field in fields.items()})


class Codec(Generic[Row]):
    """A table has a `key`, and a column for each field of its rows. Other rows fill one named `column`."""

    def __init__(self, row_type: Any, column: str = "") -> None:
        self._is_flat = is_dataclass(row_type)
        self._type = _arrow_type(row_type)
        self._adapter: TypeAdapter[list[Row]] = TypeAdapter(list[row_type])
        self.schema = pa.schema(
            [(KEY, pa.string()), *(self._type if self._is_flat else [(column, self._type)])]
        )
        self.empty = self.schema.empty_table()

    def encode(self, rows: Mapping[str, Row]) -> pa.Table:
        """Sorted by key."""
        keys = sorted(rows)
        values = pa.array(self._adapter.dump_python([rows[key] for key in keys]), self._type)
        columns = values.flatten() if self._is_flat else [values]
        return pa.Table.from_arrays([pa.array(keys, pa.string()), *columns], schema=self.schema)

    def decode(self, table: pa.Table) -> dict[str, Row]:
        values = table.remove_column(0) if self._is_flat else table.column(1)
        rows = self._adapter.validate_python(values.to_pylist(maps_as_pydicts="strict"))
        return dict(zip(table[KEY].to_pylist(), rows, strict=True))


def with_keys(table: pa.Table, keys: Sequence[str]) -> pa.Table:
    return table.filter(pc.is_in(table[KEY], pa.array(keys, pa.string()))) if len(table) else table


def without(table: pa.Table, keys: Sequence[str] | pa.ChunkedArray) -> pa.Table:
    """The table less the rows with these keys. It is copied only if it has any."""
    if not len(keys) or not len(table):
        return table
    dropped = pc.is_in(table[KEY], pa.array(keys, pa.string()))
    return table.filter(pc.invert(dropped)) if pc.any(dropped).as_py() else table


def positions(values: Any, among: Any) -> Rows:
    """Where each value first stands among the others, or -1."""
    return numbers(pc.index_in(values, among), -1).astype(np.int64)


def numbers(column: Any, missing: float = 0) -> NDArray[Any]:
    return np.asarray(column.fill_null(missing) if column.null_count else column)


def flatten(lists: Any) -> tuple[Rows, Any]:
    """For each item of a column of lists, the row that holds it; and the items."""
    items = pc.list_flatten(lists)
    return np.asarray(pc.list_parent_indices(lists) if len(items) else (), dtype=np.int64), items


def fields(structs: pa.ChunkedArray) -> pa.Table:
    return pa.Table.from_arrays(structs.flatten(), names=structs.type.names)


def changed_keys(new: pa.Table, old: pa.Table) -> list[str]:
    """Of the rows that are in both tables and differ. Runs of equal rows are compared in one step."""
    places = positions(new[KEY], old[KEY])
    new, old = new.filter(places >= 0).combine_chunks(), old.take(places[places >= 0]).combine_chunks()

    def within(start: int, stop: int) -> list[str]:
        if new[start:stop].equals(old[start:stop]):
            return []
        middle = (start + stop) // 2
        return within(start, middle) + within(middle, stop) if middle > start else [new[KEY][start].as_py()]

    return within(0, len(new))
