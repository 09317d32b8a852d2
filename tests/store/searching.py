"""Searching a store for bytes that should be gone."""

import io
from contextlib import suppress

import pyarrow.parquet as pq


def _flat(value):
    value = list(value.values()) if isinstance(value, dict) else value
    if isinstance(value, list | tuple):
        return b"\n".join(map(_flat, value))
    return value if isinstance(value, bytes) else str(value).encode()


def everything_in(folder):
    """Every file's name and bytes, and each Parquet file's cells too, since compression would hide them."""
    found = []
    for path in folder.rglob("*"):
        found.append(str(path.relative_to(folder)).encode())
        with suppress(FileNotFoundError, IsADirectoryError):
            found.append(content := path.read_bytes())
            if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
                found += [_flat(column.to_pylist()) for column in pq.read_table(io.BytesIO(content)).columns]
    return b"\n".join(found)
