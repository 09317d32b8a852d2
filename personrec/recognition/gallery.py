"""One user's instances as numbered rows, with the indexes that find a row's neighbours."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import count
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from personrec.arrays import Floats, Rows, unit
from personrec.models.calibration import Calibration
from personrec.recognition.answers import Feedback, Subject
from personrec.recognition.faces import FaceIndex, centred
from personrec.recognition.occasions import Moment, Timeline, TimeZones
from personrec.recognition.trust import echoes, face_trust
from personrec.vision.instances import QUALITIES

_COLUMNS = np.dtype(
    [
        ("photo", np.int64),
        ("album", np.int64),  # 0 for none
        ("time_s", np.float64),  # NaN for a row that is in no occasion
        ("tag", np.int64),  # a code for the tagged person, 0 for none
        ("xyxy", np.float32, 4),
        ("face_trust", np.float32),
        ("face_yaw", np.float32),
        ("youth", np.float32),  # 1 for a small child's face, 0 for an adult's
    ]
)
_BYTES_PER_ENTRY = 600
NO_FEEDBACK = Feedback()
APPEARANCE_CUES = frozenset({"head", "upper", "body", "scene", "surroundings"})


class Entry(NamedTuple):
    photo_id: str
    position: int
    instance_id: str
    feedback: Feedback


def as_rows(rows: Iterable[int]) -> Rows:
    return np.fromiter(rows, dtype=np.int64)


class Gallery:
    """Ignored instances have no row. Only faces are copied; other cues are read from the subjects."""

    def __init__(
        self, cue_names: Collection[str], calibration: Calibration, approximate: bool = False
    ) -> None:
        self.cue_names = frozenset(cue_names)
        self.has_appearance = self.cue_names >= APPEARANCE_CUES
        """False for faces alone, and for the cues of a store that awaits its upgrade."""
        self.subjects: dict[str, Subject] = {}
        self.entries: dict[int, Entry] = {}
        self.rows_of: dict[str, list[int]] = {}
        self.row_of: dict[str, int] = {}
        self.tags: dict[str, set[int]] = {}
        self.rejections: dict[str, set[int]] = {}
        self.columns = np.zeros(0, dtype=_COLUMNS)
        self.faces: Floats = np.zeros((0, 0), dtype=np.float32)
        self.face_index, self.timeline = FaceIndex(approximate), Timeline()
        # Rows with a tag or a rejection are indexed again, so that no crowd of nearer rows can hide them.
        self.example_index, self.example_timeline = FaceIndex(), Timeline()
        self.scene_index = FaceIndex(approximate)
        """Each photo's scene, under its first row."""
        self.time_zones = TimeZones()
        self._mean_face = np.array(calibration.mean_face, dtype=np.float32)
        self._youth = np.array(calibration.youth, dtype=np.float32)
        self._free: list[int] = []
        self._photo_codes = count()
        self._tag_codes: defaultdict[str, int] = defaultdict(count(1).__next__)

    @property
    def nbytes(self) -> int:
        indexes = self.face_index, self.example_index, self.scene_index
        arrays = self.columns.nbytes + self.faces.nbytes + sum(index.nbytes for index in indexes)
        return arrays + _BYTES_PER_ENTRY * len(self.entries)

    def put(self, changed: Mapping[str, Subject | None]) -> list[str]:
        """Add, replace or remove photos. Returns all that got new rows: others' times may have moved."""
        photos = dict(changed)
        for photo_id, subject in changed.items():
            for other in sorted(self.time_zones.move(photo_id, self.subjects.get(photo_id), subject)):
                if other not in photos:
                    photos[other] = self.subjects[other]
        if replaced := [photo_id for photo_id in photos if photo_id in self.subjects]:
            self._remove(replaced)
        present = {photo_id: subject for photo_id, subject in photos.items() if subject is not None}
        rows = self._add(present)
        for index, timeline, members in self._indexes(rows):
            with_face = members[self.columns["face_trust"][members] > 0]
            index.add(with_face, self.faces[with_face])
            timeline.add(self.moments(members))
        self.scene_index.add(*self.scenes(present))
        return list(present)

    def untagged(self) -> list[int]:
        return sorted(row for row, entry in self.entries.items() if entry.feedback.tag is None)

    def moments(self, rows: Rows) -> list[Moment]:
        """Of the rows that are in an occasion."""
        pairs = zip(self.columns["time_s"][rows].tolist(), rows.tolist(), strict=True)
        return [(time_s, self.entries[row].photo_id, row) for time_s, row in pairs if time_s == time_s]

    def scenes(self, photo_ids: Iterable[str]) -> tuple[Rows, Floats]:
        """The first row and the scene of each photo that has both."""
        scenes = {
            self.rows_of[photo_id][0]: described[0]
            for photo_id in (photo_ids if self.has_appearance else ())
            if self.rows_of[photo_id]
            and (cue := self.subjects[photo_id].instances.cues.get("scene")) is not None
            and len(described := cue[cue.any(axis=1)])
        }
        return as_rows(scenes), unit(np.array(list(scenes.values()), ndmin=2))

    def cues(self, names: Iterable[str], rows: Rows) -> dict[str, Floats]:
        """Unit vectors, with zeros where a cue is missing."""
        entries = (self.entries[row] for row in rows.tolist())
        places = [(self.subjects[entry.photo_id].instances.cues, entry.position) for entry in entries]
        found = {}
        for name in names:
            missing = np.zeros(
                next((cues[name].shape[1] for cues, _ in places if name in cues), 0), dtype=np.int8
            )
            found[name] = unit(np.array([cues[name][at] if name in cues else missing for cues, at in places]))
        return found

    def _indexes(self, rows: list[int]) -> Iterable[tuple[FaceIndex, Timeline, Rows]]:
        if rows:
            yield self.face_index, self.timeline, as_rows(rows)
        if examples := [row for row in rows if self.entries[row].feedback != NO_FEEDBACK]:
            yield self.example_index, self.example_timeline, as_rows(examples)

    def _remove(self, photo_ids: list[str]) -> None:
        self.scene_index.remove(self.scenes(photo_ids)[0])
        rows = [row for photo_id in photo_ids for row in self.rows_of.pop(photo_id)]
        for index, timeline, members in self._indexes(rows):
            index.remove(members)
            timeline.remove(self.moments(members))
        for row in rows:
            entry = self.entries.pop(row)
            self.row_of.pop(entry.instance_id, None)
            for person_id in entry.feedback.rejected:
                self.rejections[person_id].remove(row)
                if not self.rejections[person_id]:
                    del self.rejections[person_id]
            if (tag := entry.feedback.tag) is not None:
                self.tags[tag].remove(row)
                if not self.tags[tag]:
                    del self.tags[tag], self._tag_codes[tag]
        for photo_id in photo_ids:
            del self.subjects[photo_id]
        self.faces[rows] = 0
        self._free += rows

    def _add(self, subjects: Mapping[str, Subject]) -> list[int]:
        self.subjects.update(subjects)
        rows, facts, faces = [], [], {}
        for photo_id, subject in subjects.items():
            self.rows_of[photo_id] = []
            photo = next(self._photo_codes)
            album = 0 if subject.album_id is None else 1 + crc32(subject.album_id.encode(errors="replace"))
            taken_at_s = self.time_zones.utc_s(subject)
            untimed = range(len(subject.feedback)) if taken_at_s is None else echoes(subject)
            face_cue = subject.instances.cues.get("face") if "face" in self.cue_names else None
            for position, (instance_id, said) in enumerate(
                zip(subject.instance_ids, subject.feedback, strict=True)
            ):
                if said.ignored:
                    continue
                row = self.row_of[instance_id] = self._take_row()
                self.entries[row] = Entry(photo_id, position, instance_id, said)
                self.rows_of[photo_id].append(row)
                if said.tag is not None:
                    self.tags.setdefault(said.tag, set()).add(row)
                for person_id in said.rejected:
                    self.rejections.setdefault(person_id, set()).add(row)
                if face_cue is not None and not said.aside:
                    faces[row] = face_cue[position]
                rows.append(row)
                tag = 0 if said.tag is None else self._tag_codes[said.tag]
                time_s = np.nan if position in untimed or said.aside else taken_at_s
                facts.append((photo, album, time_s, tag, subject.instances.boxes("body")[position], 0, 0, 0))
        self.columns[rows] = np.array(facts, dtype=_COLUMNS)
        if faces:
            self._add_faces(as_rows(faces), np.array(list(faces.values())))
        return rows

    def _add_faces(self, rows: Rows, faces: NDArray[np.int8]) -> None:
        if not self.faces.shape[1]:
            self.faces = np.zeros((len(self.columns), faces.shape[1]), dtype=np.float32)
        self.faces[rows] = centred(faces, self._mean_face)
        entries = (self.entries[row] for row in rows.tolist())
        quality = np.array(
            [self.subjects[each.photo_id].instances.quality[each.position] for each in entries]
        )
        self.columns["face_trust"][rows] = face_trust(quality) * faces.any(axis=1)
        self.columns["face_yaw"][rows] = quality[:, QUALITIES.index("face_yaw")]
        if len(self._youth) == faces.shape[1] + 1:
            self.columns["youth"][rows] = (unit(faces) @ self._youth[:-1] + self._youth[-1]).clip(0, 1)

    def _take_row(self) -> int:
        if not self._free:
            size = len(self.columns)
            extra = max(8, size // 4)
            self.columns = np.concatenate([self.columns, np.zeros(extra, dtype=_COLUMNS)])
            self.faces = np.concatenate(
                [self.faces, np.zeros((extra, self.faces.shape[1]), dtype=np.float32)]
            )
            self._free = list(reversed(range(size, size + extra)))
        return self._free.pop()
