"""Reads a user of format 1: a chain of commits whose rows are JSON, with arrays beside them."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from personrec.library.detections import Detections, Metadata
from personrec.library.people import merges_of, set_merges
from personrec.library.policy import Policy
from personrec.library.predicting import Predictor
from personrec.library.state import Fact, Merge, PredictionRow, Seen, Stamp, State, Upload, User, digest
from personrec.recognition.predictions import Prediction
from personrec.store.files import damaged, reading
from personrec.vision.instances import Instances

_RENAMED = {
    "origin": "upload_id",
    "hint": "user_box",
    "floor": "erasure_watermark",
    "receipts_owed": "pending_receipts",
}
_ADAPTERS: dict[str, TypeAdapter[Any]] = {
    "user": TypeAdapter(User),
    "deletions": TypeAdapter(Stamp),
    "groups": TypeAdapter(str),
    "uploads": TypeAdapter(Upload),
    "facts": TypeAdapter(tuple[Fact, ...]),
}
_METADATA, _PREDICTIONS = TypeAdapter(Metadata), TypeAdapter(tuple[Prediction, ...])


def rows_of(file: pq.ParquetFile) -> Iterator[tuple[str, str, Any, list[Any]]]:
    """Each table's name, key, row with today's field names, and arrays. A removed key's row is None."""
    for batch in file.iter_batches(2_048, use_threads=False):
        for table, key, text, *arrays in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            yield table, key, text and json.loads(text, object_hook=_renamed), arrays


def read_chain(open_commit: Callable[[int], tuple[pq.ParquetFile, str]], head: int) -> State:
    """The user's rows, as changes to an empty state. It needs neither photos nor models."""
    rows: dict[tuple[str, str], tuple[Any, list[Any]]] = {}
    revision, head_path = head, ""
    while revision:
        file, path = open_commit(revision)
        with reading(path):
            first = int(file.metadata.metadata[b"first"])
            for table, key, row, arrays in rows_of(file):
                rows.setdefault((table, key), (row, arrays))
        if not 1 <= first <= revision:
            raise damaged(path, "its range of revisions is impossible")
        revision, head_path = first - 1, head_path or path
    state = State()
    with reading(head_path):
        _fill(state, {place: found for place, found in rows.items() if found[0] is not None}, head)
    return state


def fill_row(state: State, table: str, key: str, row: Any) -> None:
    """For any table but those of cues and predictions."""
    if table == "events":
        state.events[key] = Seen(row)
    elif table == "merges":
        merge = Merge(key, Stamp(*row["stamp"]), row["into"])
        set_merges(state, row["person_id"], [*merges_of(state, row["person_id"]), merge])
    else:
        if table == "facts":
            row = [fact | {"id": digest(key, fact)} for fact in row]
        state.tables[table][key] = _ADAPTERS[table].validate_python(row)


def _fill(state: State, rows: dict[tuple[str, str], tuple[Any, list[Any]]], head: int) -> None:
    answers = {key: row for (table, key), (row, _) in rows.items() if table == "answers"}
    for (table, key), (row, arrays) in rows.items():
        if table == "user" and row.get("purge_owed"):
            tombstones = (each["revision"] for each in answers.values() if each["shape"] is None)
            row["purge_from"] = min(tombstones, default=head)
        if table in ("cues", "staged"):
            (state.detections if table == "cues" else state.staged)[key] = _detections(row, *arrays)
        elif table != "answers":
            fill_row(state, table, key, row)
    _, checksums = Predictor(state, Policy(), None).describe(list(state.uploads.changes))
    for key, row in answers.items():
        predictions = [_prediction(each) for each in row["answers"]]
        checksum = row["shape"] and checksums[key]
        state.predictions[key] = PredictionRow(
            row["revision"], checksum, _PREDICTIONS.validate_python(predictions)
        )


def _prediction(answer: dict[str, Any]) -> dict[str, Any]:
    """Confidences are rounded as in their record, which single precision then cannot change."""
    return answer | {
        "confidence": answer["confidence"] and round(answer["confidence"], 4),
        "alternatives": [(name, round(chance, 4)) for name, chance in answer["alternatives"]],
        "evidence": " ".join(answer["evidence"]),
    }


def _detections(row: Any, xyxy: bytes, quality: bytes, cues: list[tuple[str, bytes]]) -> Detections:
    """Each cue's bytes begin with its width."""
    metadata = _METADATA.validate_python(row)
    count = len(metadata.all_ids)
    vectors = {
        name: np.ndarray((count, int.from_bytes(raw[:4], "little")), np.int8, raw, offset=4)
        for name, raw in cues
    }
    boxes, measures = np.ndarray((count, 3, 4), "<f4", xyxy), np.ndarray((count, 9), "<f4", quality)
    return Detections(metadata, Instances(boxes, measures, vectors))


def _renamed(fields: dict[str, Any]) -> dict[str, Any]:
    return {_RENAMED.get(name, name): value for name, value in fields.items()}
