"""Several tables as one Parquet file: it has one row, and each table is a column that lists its rows."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from personrec.errors import InputError

FORMAT = 2
_REPEATED = [
    f"predictions.list.element.predictions.list.element.{name}"
    for name in ("person_id", "group_id", "evidence")
]
_SMALL_BYTES = 128 * 1024


class UnreadableStoreError(InputError):
    """One user's files cannot be used. Their events become dead letters to retry."""


def damaged(path: str, how: str) -> UnreadableStoreError:
    return UnreadableStoreError("store_damaged", f"The store file {path} is damaged: {how}.", True)


def _too_new(path: str, how: str) -> UnreadableStoreError:
    return UnreadableStoreError("store_too_new", f"The store file {path} {how}; upgrade.", True)


@contextmanager
def reading(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        # The error's own text may quote a row, which must not reach a log.
        raise damaged(path, f"it cannot be read ({type(error).__name__})") from None


def encode(tables: Mapping[str, pa.Table], path: str) -> bytes:
    columns = {
        name: pa.ListArray.from_arrays([0, len(table)], table.to_struct_array().combine_chunks())
        for name, table in tables.items()
        if len(table)
    }
    whole, sink = pa.table(columns), pa.BufferOutputStream()
    # Setting zstd up for each column takes longer than writing a small file.
    compression = "zstd" if whole.get_total_buffer_size() > _SMALL_BYTES else "snappy"
    options = {"write_statistics": False, "use_dictionary": _REPEATED, "store_schema": False}
    with pq.ParquetWriter(
        sink, whole.schema, compression=compression, write_page_checksum=True, **options
    ) as writer:
        writer.write_table(whole)
        writer.add_key_value_metadata({"format": str(FORMAT), "path": path})
    return bytes(sink.getvalue())


def open_file(content: bytes | None, path: str) -> tuple[pq.ParquetFile, int]:
    """The file and its format."""
    if content is None:
        raise damaged(path, "it is missing")
    with reading(path):
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True, pre_buffer=False)
        version, own_path = int(file.metadata.metadata[b"format"]), file.metadata.metadata[b"path"]
    if version > FORMAT:
        raise _too_new(path, f"has format {version}, and this release reads up to {FORMAT}")
    if own_path != path.encode():
        raise damaged(path, "it was written under another name")
    return file, version


def decode(file: pq.ParquetFile, path: str, schemas: Mapping[str, pa.Schema]) -> dict[str, pa.Table]:
    """A column that the file lacks is null. One that this release lacks would be lost, so it is refused."""
    tables = {}
    with reading(path):
        whole = file.read(use_threads=False)
        for name, column in zip(whole.column_names, whole.columns, strict=True):
            rows, schema = column.chunk(0).values, schemas.get(name)
            if schema is None or (rows.type != pa.struct(schema) and not _lacks_only(rows.type, schema)):
                raise _too_new(path, f"has a table {name!r} with columns that this release does not know")
            tables[name] = pa.Table.from_arrays(rows.cast(pa.struct(schema)).flatten(), schema=schema)
    return tables


def _lacks_only(rows: pa.StructType, schema: pa.Schema) -> bool:
    return bool(pa.unify_schemas([schema, pa.schema(rows)], promote_options="permissive") == schema)
