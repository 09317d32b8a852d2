"""One commit as one Parquet file. docs/store.md describes the format."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from personrec.errors import InputError
from personrec.library.state import Fact, Header, Merge, Sighting, Stamp, State, Upload, User, Verdict
from personrec.vision.instances import PARTS, QUALITIES, Instances

FORMAT = 1
_SCHEMA = pa.schema(
    [
        ("table", pa.string()),
        ("key", pa.string()),
        ("row", pa.binary()),
        ("xyxy", pa.binary()),
        ("traits", pa.binary()),
        ("cues", pa.map_(pa.string(), pa.binary())),
    ]
)
_BATCH_ROWS = 2_048
_ROWS: dict[str, TypeAdapter[Any]] = {
    "user": TypeAdapter(User),
    "events": TypeAdapter(int),
    "deletions": TypeAdapter(Stamp),
    "uploads": TypeAdapter(Upload),
    "facts": TypeAdapter(tuple[Fact, ...]),
    "merges": TypeAdapter(Merge),
    "cues": TypeAdapter(Header),
    "staged": TypeAdapter(Header),
    "answers": TypeAdapter(Verdict),
    "groups": TypeAdapter(str),
}


class UnreadableStoreError(InputError):
    """One user's files cannot be used. Their events become dead letters to retry."""


def damaged(path: str, how: str) -> UnreadableStoreError:
    return UnreadableStoreError("store_damaged", f"The store file {path} is damaged: {how}.", True)


@dataclass(frozen=True, slots=True)
class Commit:
    path: str
    first: int
    """It holds every row written from this revision up to its own."""
    file: pq.ParquetFile

    def rows(self) -> Iterator[tuple[str, str, Any]]:
        """Each table name, key and row; the row of a removed key is None."""
        try:
            for batch in self.file.iter_batches(_BATCH_ROWS, use_threads=False):
                for table, key, *cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    yield table, key, _row(table, *cells)
        except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
            # The error's own text may quote the row, which must not reach a log.
            raise damaged(self.path, f"its rows cannot be read ({type(error).__name__})") from None


def _row(table: str, text: bytes | None, xyxy: bytes, quality: bytes, cues: list[tuple[str, bytes]]) -> Any:
    row = None if text is None else _ROWS[table].validate_json(text)
    if not isinstance(row, Header):
        return row
    count = len(row.instance_ids) + len(row.dormant_ids)
    boxes = np.ndarray((count, len(PARTS), 4), "<f4", xyxy)
    vectors = {name: np.ndarray((count, _width(raw)), np.int8, raw, offset=4) for name, raw in cues}
    return Sighting(row, Instances(boxes, np.ndarray((count, len(QUALITIES)), "<f4", quality), vectors))


def _width(raw: bytes) -> int:
    return int.from_bytes(raw[:4], "little")


def _cells(table: str, key: str, row: Any) -> tuple[object, ...]:
    if not isinstance(row, Sighting):
        return table, key, None if row is None else _ROWS[table].dump_json(row), None, None, None
    instances = row.instances
    cues = [
        (name, array.shape[1].to_bytes(4, "little") + array.tobytes())
        for name, array in instances.cues.items()
    ]
    xyxy, quality = (array.astype("<f4").tobytes() for array in (instances.xyxy, instances.quality))
    return table, key, _ROWS[table].dump_json(row.header), xyxy, quality, cues


def encode(state: State, path: str, first: int) -> bytes:
    """The rows written from revision `first` on. From 1 that is everything, and removed keys are left out."""
    keys = [
        (name, key)
        for name, table in state.tables.items()
        for key in table.written_from(first)
        if first > 1 or key in table
    ]
    schema = _SCHEMA.with_metadata({"format": str(FORMAT), "path": path, "first": str(first)})
    sink = pa.BufferOutputStream()
    options = {"write_page_checksum": True, "write_statistics": False, "use_dictionary": False}
    with pq.ParquetWriter(sink, schema, compression="zstd", **options) as writer:
        for start in range(0, len(keys), _BATCH_ROWS):
            rows = [
                _cells(name, key, state.tables[name].get(key))
                for name, key in keys[start : start + _BATCH_ROWS]
            ]
            writer.write_batch(
                pa.record_batch([list(column) for column in zip(*rows, strict=True)], schema=schema)
            )
    return bytes(sink.getvalue())


def decode(content: bytes, path: str) -> Commit:
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        metadata = file.metadata.metadata or {}
        version, first, own_path = int(metadata[b"format"]), int(metadata[b"first"]), metadata[b"path"]
    except (pa.ArrowException, OSError, ValueError, KeyError):
        raise damaged(path, "it is not a Parquet commit") from None
    if version > FORMAT:
        sentence = (
            f"The store file {path} has format {version}, and this release reads up to {FORMAT}; upgrade."
        )
        raise UnreadableStoreError("store_too_new", sentence, True)
    if own_path != path.encode():
        raise damaged(path, "it was written under another name")
    return Commit(path, first, file)
