"""One user's data as plain Parquet and JSON."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from personrec.library.library import Library
from personrec.library.state import NO_TIME_US, Stamp, State
from personrec.photos.redact import redact
from personrec.vision.instances import PARTS, QUALITIES


def export_user(library: Library, folder: Path, *, with_cues: bool) -> int:
    """Writes user.json, records.jsonl, photos.parquet, facts.parquet and instances.parquet, and
    returns the number of photos."""
    state = library.state
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    merges = [
        {"time": _time(merge.stamp), "person_id": person_id, "into": merge.into}
        for person_id, person in state.people.load().items()
        for merge in person.merges
    ]
    user = {
        "user_id": library.user_id,
        "revision": state.revision,
        "consent": state.user.consent,
        "merges": merges,
    }
    (folder / "user.json").write_text(
        json.dumps(user, indent=2, default=datetime.isoformat), encoding="utf-8"
    )
    lines = (f"{record.model_dump_json()}\n" for record in library.records())
    (folder / "records.jsonl").write_text("".join(lines), encoding="utf-8")
    tables = {"photos": _photos(state), "facts": _facts(state), "instances": _instances(state, with_cues)}
    for name, rows in tables.items():
        columns = dict.fromkeys(["photo_id", *(column for row in rows for column in row)])
        pq.write_table(
            pa.table({column: [row.get(column) for row in rows] for column in columns}),
            folder / f"{name}.parquet",
        )
    return state.user.photos


def _time(stamp: Stamp) -> datetime | None:
    return None if stamp.time_us == NO_TIME_US else _moment(stamp.time_us / 1e6)


def _moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)


def _photos(state: State) -> list[dict[str, Any]]:
    metadata = state.detections.metadata()
    return [
        {
            "photo_id": photo_id,
            "uri": redact(upload.uri),
            "version": upload.version,
            "album_id": upload.album_id,
            "uploaded_at": _time(upload.stamp),
            "taken_at": _moment(upload.taken_at_s),
            "exif_taken_at": _moment(metadata[photo_id].exif_taken_at_s),
        }
        for photo_id, upload in state.uploads.load().items()
    ]


def _facts(state: State) -> list[dict[str, Any]]:
    return [
        {
            "photo_id": photo_id,
            "time": _time(fact.stamp),
            "type": fact.kind,
            "instance_id": fact.instance_id,
            "person_id": fact.person_id,
            "box": fact.user_box and fact.user_box.xyxy,
            "part": fact.user_box and fact.user_box.part,
        }
        for photo_id, facts in state.facts.load().items()
        for fact in facts
    ]


def _instances(state: State, with_cues: bool) -> list[dict[str, Any]]:
    rows = []
    if with_cues:
        state.detections.cues.load()
    for photo_id in state.detections.metadata():
        detections = state.detections.with_cues(photo_id) if with_cues else state.detections[photo_id]
        metadata, instances = detections.metadata, detections.instances
        for row, instance_id in enumerate(metadata.all_ids):
            cues = {f"{name}_cue": vectors[row] for name, vectors in instances.cues.items()}
            versions = {f"{name}_cue_version": version for name, version in metadata.cue_versions.items()}
            rows.append(
                {
                    "photo_id": photo_id,
                    "instance_id": instance_id,
                    "dormant": instance_id in metadata.dormant_ids,
                }
                | {f"{part}_box": box for part, box in zip(PARTS, instances.xyxy[row].tolist(), strict=True)}
                | dict(zip(QUALITIES, instances.quality[row].tolist(), strict=True))
                | (cues | versions if with_cues else {})
            )
    return rows
