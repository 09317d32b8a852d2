"""Past events from a file: JSONL events, dead letters, or a manifest of uploads in JSONL, CSV or Parquet."""

import codecs
import csv
import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from personrec.contract.events import Event
from personrec.contract.parsing import MAX_MESSAGE_BYTES, check_event, read_json
from personrec.contract.records import Position
from personrec.errors import InputError, SetupError
from personrec.library.state import digest
from personrec_services.shard.messages import Message, parsed

_NEEDED_COLUMNS = ("user_id", "photo_id", "uri")
_COLUMNS = (*_NEEDED_COLUMNS, "taken_at", "album_id", "version", "time")


def upload_event(row: Mapping[str, Any]) -> Event:
    """A manifest's row. Its id comes from its content, so a second run is a redelivery."""
    cells = {name: row[name] for name in _COLUMNS if row.get(name) not in (None, "")}
    envelope = {"id": digest(*map(str, cells.items())), "source": "replay", "type": "photo.uploaded"}
    return check_event({**envelope, "time": cells.pop("time", None), "data": cells})


def past_event(raw: bytes, listed_at: datetime | None = None) -> Event:
    """An event, the event in a dead letter, or a manifest's row. `listed_at` replaces a row's time."""
    document = read_json(raw)
    if isinstance(document, dict) and "type" not in document:
        if isinstance(document.get("message"), str) and "reason" in document:
            if not document["message"]:
                raise InputError("invalid_event", "The dead letter holds no event; replay the store again.")
            return check_event(read_json(document["message"].encode(errors="replace")))
        if "uri" in document:
            return upload_event(document | {"time": listed_at} if listed_at else document)
    return check_event(document)


def read_file(path: Path, listed_at: datetime | None = None) -> Iterator[Message]:
    reader = {".csv": _csv_rows, ".tsv": _csv_rows, ".parquet": _parquet_rows}.get(
        path.suffix.lower(), _lines
    )
    try:
        for number, raw in reader(path):
            yield parsed(
                Position(origin=path.name, offset=number), raw, partial(past_event, listed_at=listed_at)
            )
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (pa.ArrowException, csv.Error) as error:
        raise SetupError(f"Cannot read {path}: {error}.") from None


def _text(path: Path) -> Any:
    """Bytes that are not UTF-8 get through, to fail their own line and no other."""
    with path.open("rb") as file:
        if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            raise SetupError(f"{path} is UTF-16 text; save it as UTF-8.")
    return path.open(encoding="utf-8-sig", errors="surrogateescape")


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    with _text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_MESSAGE_BYTES + 2), ""), start=1):
            rest = line
            while rest and not rest.endswith("\n"):
                rest = file.readline(MAX_MESSAGE_BYTES)
            if number == 1 and (line.strip() == "{" or line.lstrip().startswith("[")):
                raise SetupError(
                    f"{path} looks like one JSON document; write one event on each line (jq -c)."
                )
            if line.strip():
                yield number, line.strip().encode(errors="surrogateescape")


def _check_columns(path: Path, names: Iterable[str]) -> None:
    if missing := [name for name in _NEEDED_COLUMNS if name not in set(names)]:
        raise SetupError(
            f"{path} has no column {', '.join(missing)}; its header needs {', '.join(_NEEDED_COLUMNS)}."
        )


def _csv_rows(path: Path) -> Iterator[tuple[int, bytes]]:
    with _text(path) as file:
        header = file.readline()
        dialect = {"delimiter": max(",;\t", key=header.count), "skipinitialspace": True}
        names = [name.strip().lower() for name in next(csv.reader([header], **dialect), [])]  # type: ignore[arg-type]
        _check_columns(path, names)
        rows = csv.reader(file, strict=True, **dialect)  # type: ignore[arg-type]
        for row in rows:
            cells = [cell.strip() for cell in row]
            if any(cells[len(names) :]):
                raise SetupError(
                    f"Line {rows.line_num + 1} of {path} has more cells than the header; quote its commas."
                )
            if any(cells) and [cell.lower() for cell in cells] != names:
                yield rows.line_num + 1, _as_json(dict(zip(names, cells, strict=False)))


def _parquet_rows(path: Path) -> Iterator[tuple[int, bytes]]:
    file = pq.ParquetFile(path)
    _check_columns(path, file.schema_arrow.names)
    batches = file.iter_batches(columns=[name for name in _COLUMNS if name in file.schema_arrow.names])
    rows = (row for batch in batches for row in batch.to_pylist())
    return ((number, _as_json(row)) for number, row in enumerate(rows, start=1))


def _as_json(row: Mapping[str, Any]) -> bytes:
    def as_text(cell: object) -> str:
        return (
            cell.replace(tzinfo=cell.tzinfo or UTC).isoformat() if isinstance(cell, datetime) else str(cell)
        )

    known = {"uri": None, **{name: row[name] for name in _COLUMNS if name in row}}
    return json.dumps(known, default=as_text, ensure_ascii=False).encode(errors="surrogateescape")
