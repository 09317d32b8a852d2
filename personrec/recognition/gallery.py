"""One user's instances as numbered rows of arrays, in the order of their photos' ids."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from personrec.arrays import Floats, Mask, Rows, Vectors, unit
from personrec.columns import KEY, fields, flatten, numbers, positions
from personrec.models.calibration import Calibration
from personrec.recognition.features import (
    APPEARANCE_CUES,
    INDEX,
    LABELS,
    CueRow,
    IndexRow,
    LabelRow,
    PhotoFeatures,
    checksum,
)
from personrec.recognition.index import to_codes
from personrec.recognition.keyed import pair_key, ranges
from personrec.recognition.occasions import utc_times_s

ReadCues = Callable[[Sequence[str]], Mapping[str, CueRow]]
_BATCH = 1024
_MIXER = 0x5851F42D4C957F2D


class Columns(dict[str, Any]):
    """A gallery's arrays at some rows, each gathered when it is first used."""

    def __init__(self, gallery: "Gallery", rows: Rows) -> None:
        self._gallery, self._rows = gallery, rows

    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, getattr(self._gallery, name).take(self._rows))


class Gallery:
    """It never changes. People are numbered from 1 in the order of their ids, and 0 is nobody.

    Faces and scenes are in memory. The other cues are read only for the rows that are compared.
    """

    def __init__(self, labels: pa.Table, index: pa.Table, calibration: Calibration) -> None:
        order = pc.sort_indices(labels[KEY])
        labels = labels.take(order) if (np.diff(np.asarray(order)) != 1).any() else labels
        self.calibration, self._index = calibration, index
        self.photo_ids = labels[KEY].combine_chunks()
        self._indexed = positions(self.photo_ids, index[KEY])
        sizes = numbers(pc.list_value_length(index["instance_ids"]))
        stops = sizes.cumsum()[self._indexed]
        self.photo, self._source = ranges(stops - sizes[self._indexed], stops)
        self.starts = np.concatenate([[0], sizes[self._indexed].cumsum()])
        """Each photo's first row, and the end."""
        self.checksums = numbers(index["checksum"])[self._indexed]
        self.has_appearance = numbers(index["has_appearance"])[self._indexed]

        (tagged, tags), (refusing, refused) = (
            self._labelled(labels[name]) for name in ("tags", "rejections")
        )
        self.people = ["", *sorted(set(tags.unique().to_pylist()))]
        self.tag = np.zeros(len(self), dtype=np.int64)
        self.tag[tagged] = self.people_of(tags)
        people = self.people_of(refused)
        self.rejections = np.sort(pair_key(refusing, people)[people > 0])
        """Pairs of a row and a person."""
        self.ignored, aside, duplicate = (
            self._flagged(labels[name]) for name in ("ignored", "aside", "duplicates")
        )
        self.is_open: Mask = (self.tag == 0) & ~self.ignored
        """Where a name may be suggested."""
        self.is_example: Mask = self.tag != 0
        self.is_example[refusing] = True
        self.feedback = self.ignored + 2 * aside.astype(np.int64)
        """A checksum of what the user has said."""
        self.feedback[tagged] += _checksums(tags)
        np.add.at(self.feedback, refusing, _checksums(refused) * _MIXER)

        local_s, offset_s = (
            numbers(labels[name].cast("double"), np.nan) for name in ("taken_at_s", "utc_offset_s")
        )
        self.photo_time_s = utc_times_s(local_s, offset_s)
        self.time_s = np.where(self.ignored | aside | duplicate, np.nan, self.photo_time_s[self.photo])
        """NaN for a row that is in no occasion."""
        self.album = _checksums(labels["album_id"])[self.photo]
        self.face_trust: Floats = self._column("face_trust") * ~(self.ignored | aside)
        self.face_yaw: Floats = self._column("face_yaw")

    @classmethod
    def of(cls, photos: Mapping[str, PhotoFeatures], calibration: Calibration) -> Self:
        labels = {key: LabelRow.of(photo) for key, photo in photos.items()}
        index = {key: IndexRow.of(photo.instance_ids, photo.instances) for key, photo in photos.items()}
        return cls(LABELS.encode(labels), INDEX.encode(index), calibration)

    def __len__(self) -> int:
        return len(self.photo)

    def __getitem__(self, rows: Rows) -> Columns:
        return Columns(self, rows)

    @property
    def nbytes(self) -> int:
        arrays = [*vars(self).values(), *vars(self).get("_faces", ()), *vars(self).get("scenes", ())]
        return sum(each.nbytes for each in arrays if isinstance(each, np.ndarray | pa.Array))

    @cached_property
    def instance_ids(self) -> pa.Array:
        return pc.list_flatten(self._index["instance_ids"]).take(self._source).combine_chunks()

    @cached_property
    def content(self) -> Rows:
        """A checksum of each row's cues, time and album."""
        position = np.arange(len(self)) - self.starts[self.photo]
        time = np.nan_to_num(self.time_s, nan=np.inf).view(np.int64)
        mixed: Rows = ((self.checksums[self.photo] + position) * _MIXER + time) * _MIXER + self.album
        return mixed

    @cached_property
    def timeline(self) -> Rows:
        """The rows that are in an occasion, in order of capture. Photos with one time follow by id."""
        rows = np.flatnonzero(np.isfinite(self.time_s))
        return rows[np.argsort(self.time_s[rows], kind="stable")]

    @cached_property
    def scenes(self) -> tuple[Vectors, Rows]:
        """A code for each photo, and the photos that have one."""
        has_scene = numbers(pc.binary_length(self._index["scene"])) > 0
        places = _inverse(self._indexed, len(has_scene))[has_scene]
        codes = _scattered(self._index["scene"], places, len(self.checksums), lambda _, part: to_codes(part))
        return codes, np.flatnonzero(has_scene[self._indexed])

    @property
    def face_codes(self) -> Vectors:
        return self._faces[0]

    @property
    def youth(self) -> Floats:
        """1 for a small child's face, and 0 for an adult's."""
        return self._faces[1]

    def faces(self, rows: Rows) -> Floats:
        """Unit vectors, or zeros where a face has no trust."""
        return unit(self.face_codes.take(rows, axis=0))

    def rows_of(self, photos: Rows) -> tuple[Rows, Rows]:
        """For each row of these photos: the photo's place in `photos`, and the row."""
        return ranges(self.starts[photos], self.starts[photos + 1])

    def people_of(self, person_ids: Any) -> Rows:
        """0 for no id, and -1 for somebody who has no tag."""
        return positions(person_ids.fill_null(""), pa.array(self.people))

    def appearance(self, rows: Rows, names: Collection[str], read: ReadCues) -> dict[str, Floats]:
        """Unit vectors by cue, with zeros where one is missing; and the bodies' boxes, as `xyxy`."""
        photos, places = np.unique(self.photo[rows], return_inverse=True)
        photo_ids = self.photo_ids.take(photos).to_pylist()
        found = read(photo_ids)
        cues = [found[key] for key in photo_ids]
        sizes = np.array([len(each.body_xyxy) // 16 for each in cues])
        source = (sizes.cumsum() - sizes)[places] + rows - self.starts[self.photo[rows]]
        usable = self.has_appearance[photos]
        arrays = {
            "xyxy": np.frombuffer(b"".join(each.body_xyxy for each in cues), "<f4").reshape(-1, 4)[source]
        }
        for name in APPEARANCE_CUES.intersection(names):
            joined = b"".join(each.vectors[name] for each, has in zip(cues, usable, strict=True) if has)
            vectors = np.frombuffer(joined, dtype=np.int8).reshape(sizes[usable].sum(), -1)
            padded = np.zeros((sizes.sum(), vectors.shape[1]), dtype=np.int8)
            padded[usable.repeat(sizes)] = vectors
            arrays[name] = unit(padded[source])
        return arrays

    @cached_property
    def _faces(self) -> tuple[Vectors, Floats]:
        """Without their share of the mean face, of which frontal faces have more than profiles."""
        mean, young = (
            np.array(each, np.float32) for each in (self.calibration.mean_face, self.calibration.youth)
        )
        trust = numbers(pc.list_flatten(self._index["face_trust"]))
        places = _inverse(self._source, len(trust))[trust > 0]
        youth = np.zeros(len(self) + 1, dtype=np.float32)

        def centred(rows: Rows, faces: Floats) -> Vectors:
            if len(young) == faces.shape[1] + 1:
                youth[rows] = faces @ young[:-1] / np.sqrt(np.vecdot(faces, faces)) + young[-1]
            if len(mean) == faces.shape[1]:
                faces -= (faces @ mean)[:, None] * mean
            return to_codes(faces)

        codes = _scattered(self._index["faces"], places, len(self), centred)
        codes[self.face_trust == 0] = 0
        return codes, youth[:-1].clip(0, 1)

    def _column(self, name: str) -> NDArray[Any]:
        return numbers(pc.list_flatten(self._index[name]))[self._source]

    def _labelled(self, column: pa.ChunkedArray) -> tuple[Rows, Any]:
        photos, labels = flatten(column)
        labels = fields(labels)
        return self.starts[photos] + numbers(labels["position"]), labels["person_id"]

    def _flagged(self, column: pa.ChunkedArray) -> Mask:
        flags, (photos, position) = np.zeros(len(self), dtype=bool), flatten(column)
        if len(photos):
            flags[self.starts[photos] + numbers(position)] = True
        return flags


def cues_of(photos: Mapping[str, PhotoFeatures]) -> ReadCues:
    return lambda photo_ids: {key: CueRow.of(photos[key].instances) for key in photo_ids}


def as_rows(rows: Iterable[int]) -> Rows:
    return np.fromiter(rows, dtype=np.int64)


def _inverse(places: Rows, size: int) -> Rows:
    inverse = np.full(size, -1)
    inverse[places] = np.arange(len(places))
    return inverse


def _checksums(names: pa.ChunkedArray) -> Rows:
    """0 for no name."""
    if names.null_count == len(names):
        return np.zeros(len(names), dtype=np.int64)
    distinct = names.unique()
    values = as_rows(0 if name is None else checksum(name.encode()) for name in distinct.to_pylist())
    return values[positions(names, distinct)]


def _scattered(
    column: pa.ChunkedArray, places: Rows, count: int, encode: Callable[[Rows, Floats], Vectors]
) -> Vectors:
    """The column's vectors as codes in `count` rows. Those whose place is -1 are dropped."""
    ends = [
        np.frombuffer(each.buffers()[1], np.int32)[[each.offset, each.offset + len(each)]]
        for each in column.chunks
        if len(each)
    ]
    width = sum(int(stop - start) for start, stop in ends) // max(len(places), 1)
    codes, done = np.zeros((count + 1, width), dtype=np.int8), 0
    for chunk, (start, stop) in zip(filter(len, column.chunks), ends, strict=True):
        vectors = np.frombuffer(chunk.buffers()[2] or b"", np.int8)[start:stop].reshape(-1, width or 1)
        for first in range(0, len(vectors), _BATCH):
            part = vectors[first : first + _BATCH].astype(np.float32)
            rows, done = places[done : done + len(part)], done + len(part)
            codes[rows] = encode(rows, part)
    return codes[:count]
