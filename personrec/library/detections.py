"""What extraction found in a photo, and the two tables that hold it."""

from collections.abc import Iterable, Iterator, MutableMapping
from dataclasses import dataclass, field, replace

import numpy as np

from personrec.columns import Float32
from personrec.errors import Failure
from personrec.library.table import Table
from personrec.recognition.features import CueRow
from personrec.vision.instances import PARTS, QUALITIES, Instances


@dataclass(frozen=True, slots=True)
class Metadata:
    upload_id: str
    instance_ids: tuple[str, ...] = ()
    dormant_ids: tuple[str, ...] = ()
    """People of an earlier version who are not in this one. Their rows follow the others."""
    cue_versions: dict[str, str] = field(default_factory=dict)
    width: int | None = None
    height: int | None = None
    exif_taken_at_s: float | None = None
    exif_utc_offset_s: int | None = 0
    failure: Failure | None = None
    detectors: str | None = None

    @property
    def all_ids(self) -> tuple[str, ...]:
        return self.instance_ids + self.dormant_ids


@dataclass(frozen=True, slots=True, eq=False)
class Detections:
    metadata: Metadata
    instances: Instances

    @property
    def present(self) -> Instances:
        """The instances without the dormant ones."""
        if not self.metadata.dormant_ids:
            return self.instances
        return self.instances.take(range(len(self.metadata.instance_ids)))


@dataclass(frozen=True, slots=True)
class DetectionRow:
    """Parts, measures and cues go by name, so that other kinds of instance can have others."""

    metadata: Metadata
    boxes: dict[str, tuple[Float32, ...]]
    """Four numbers for each instance, or four NaN."""
    quality: dict[str, tuple[Float32, ...]]
    cue_widths: dict[str, int]


class DetectionTable(MutableMapping[str, Detections]):
    """The cues are large and seldom needed, so only `with_cues` is sure to give them."""

    def __init__(self, rows: Table[DetectionRow], cues: Table[CueRow]) -> None:
        self.rows, self.cues = rows, cues
        self._made: dict[str, Detections] = {}

    def __getitem__(self, photo_id: str) -> Detections:
        if photo_id not in self._made:
            row = self.rows[photo_id]
            count = len(row.metadata.all_ids)
            xyxy = np.array([row.boxes[part] for part in PARTS], np.float32).reshape(len(PARTS), count, 4)
            quality = np.array([row.quality[name] for name in QUALITIES], np.float32).T
            self._made[photo_id] = Detections(row.metadata, Instances(xyxy.swapaxes(0, 1), quality, {}))
        return self._made[photo_id]

    def __setitem__(self, photo_id: str, detections: Detections) -> None:
        found = detections.instances
        self.rows[photo_id] = DetectionRow(
            detections.metadata,
            {part: tuple(found.boxes(part).ravel().tolist()) for part in PARTS},
            dict(zip(QUALITIES, map(tuple, found.quality.T.tolist()), strict=True)),
            {name: vectors.shape[1] for name, vectors in found.cues.items()},
        )
        self.cues[photo_id], self._made[photo_id] = CueRow.of(found), detections

    def __delitem__(self, photo_id: str) -> None:
        del self.rows[photo_id], self.cues[photo_id]
        self._made.pop(photo_id, None)

    def __contains__(self, photo_id: object) -> bool:
        return photo_id in self.rows

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def clear(self) -> None:
        for each in (self.rows, self.cues, self._made):
            each.clear()

    def is_changed(self, photo_id: str) -> bool:
        return photo_id in self.rows.changes or photo_id in self.cues.changes

    def metadata(self, photo_ids: Iterable[str] | None = None) -> dict[str, Metadata]:
        return {key: row.metadata for key, row in self.rows.load(photo_ids).items()}

    def with_cues(self, photo_id: str) -> Detections:
        found, widths = self[photo_id], self.rows[photo_id].cue_widths
        if found.instances.cues or not widths:
            return found
        stored, count = self.cues[photo_id].vectors, len(found.instances)
        cues = {
            name: np.frombuffer(stored[name], np.int8).reshape(count, width) for name, width in widths.items()
        }
        return replace(found, instances=replace(found.instances, cues=cues))
