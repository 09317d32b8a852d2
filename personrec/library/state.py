"""The tables of one user's state. Their rows' fields are the store's columns: see docs/store.md."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from personrec.columns import Codec
from personrec.library.detections import DetectionRow, DetectionTable
from personrec.library.table import Committed, Table
from personrec.recognition.features import INDEX, LABELS, CueRow, IndexRow, LabelRow
from personrec.recognition.links import LinkRow
from personrec.recognition.predictions import Prediction
from personrec.vision.instances import UserBox


class Stamp(NamedTuple):
    """When the user acted, and then the order of arrival. The greater stamp wins."""

    time_us: int
    arrival: int


NO_TIME_US = -(2**62)
BEFORE_ALL = Stamp(NO_TIME_US, 0)

FactKind = Literal[
    "person.tagged",
    "person.untagged",
    "suggestion.rejected",
    "instance.ignored",
    "instance.restored",
    "photo.trashed",
    "photo.restored",
]


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


@dataclass(frozen=True, slots=True)
class User:
    user_id: str | None = None
    """Absent once there is nothing but the marker of an erasure."""
    photos: int = 0
    cue_versions: dict[str, str] = field(default_factory=dict)
    """The only cues that recognition compares."""
    consent: bool | None = None
    consent_stamp: Stamp = BEFORE_ALL
    erasure_watermark: Stamp = BEFORE_ALL
    """Events before this were erased, or happened while the user had opted out."""

    arrivals: int = 0
    latest_us: int | None = None
    """The latest time in any stamp. Without it, stamps may lie in the future."""
    expired_through_us: int = NO_TIME_US
    """An event up to this time may have been applied although its digest is gone."""

    pending_receipts: tuple[str, ...] = ()
    purge_from: int | None = None
    """The first revision that removed something whose bytes are still in the store."""
    purged_at: int = 0
    """The revision of the last purge."""
    unsettled_photos: int = 0
    unsettled_feedback: int = 0
    retrainings: int = 0

    partition: int | None = None
    offset: int = -1
    """Of the last event that the service has committed."""
    unsent_from: int | None = None
    """The records from this revision on were sent after that commit, unless its events come again."""


@dataclass(frozen=True, slots=True)
class Seen:
    """An event that was applied."""

    time_us: int
    may_expire: bool = False
    """Its time alone would make a redelivery harmless."""


@dataclass(frozen=True, slots=True)
class Upload:
    stamp: Stamp
    upload_id: str
    """The digest of the event that brought these pixels."""
    uri: str
    version: str | None
    taken_at_s: float | None
    album_id: str | None
    replaced: Stamp = BEFORE_ALL
    """When this version replaced another. A box drawn before then was drawn on other pixels."""
    utc_offset_s: int | None = 0
    """Of `taken_at_s`, which is local time where this is None."""


@dataclass(frozen=True, slots=True)
class Fact:
    """One thing that the user said of a photo or of somebody in it."""

    stamp: Stamp
    kind: FactKind
    instance_id: str | None = None
    user_box: UserBox | None = None
    person_id: str | None = None
    until_upload: bool = False
    """A trashing that any later upload ends, or a restoring that ends only such a one."""
    id: str = field(default="", compare=False)
    """The digest of the event that said it."""


@dataclass(frozen=True, slots=True)
class Merge:
    id: str
    stamp: Stamp
    into: str


@dataclass(frozen=True, slots=True)
class PersonRow:
    """What the user has said of a person, as opposed to a photo."""

    merges: tuple[Merge, ...] = ()


@dataclass(frozen=True, slots=True)
class PredictionRow:
    revision: int
    """Of the photo's record."""
    checksum: int | None = None
    """Of the record apart from its predictions. A tombstone has none."""
    predictions: tuple[Prediction, ...] = ()


_NO_USER = User()
_DETECTIONS, _CUES, _LINKS = Codec[DetectionRow](DetectionRow), Codec[CueRow](CueRow), Codec[LinkRow](LinkRow)
CODECS: dict[str, Codec[Any]] = {
    "user": Codec(User),
    "events": Codec(Seen),
    "deletions": Codec(Stamp, "stamp"),
    "people": Codec(PersonRow),
    "groups": Codec(str, "merged_into"),
    "facts": Codec(tuple[Fact, ...], "facts"),
    "labels": LABELS,
    "predictions": Codec(PredictionRow),
    "index": INDEX,
    "uploads": Codec(Upload),
    "detections": _DETECTIONS,
    "cues": _CUES,
    "staged_detections": _DETECTIONS,
    "staged_cues": _CUES,
    "occasion_links": _LINKS,
    "copy_links": _LINKS,
}


class State:
    """One user's tables at one revision, with any changes that are not committed yet."""

    def __init__(self, committed: Committed | None = None) -> None:
        self.revision = committed.revision if committed else 0
        self.room_to_wait = 0
        """How many more facts may wait for their photos before those waiting are counted again."""
        tables = self.tables = {name: Table(name, codec, committed) for name, codec in CODECS.items()}
        self.events: Table[Seen] = tables["events"]
        """By digest."""
        self.deletions: Table[Stamp] = tables["deletions"]
        """By the digest of a photo's or a person's id."""
        self.people: Table[PersonRow] = tables["people"]
        self.groups: Table[str] = tables["groups"]
        """Each merged group, to the group that took its members."""
        self.uploads: Table[Upload] = tables["uploads"]
        """By photo id, like all that follow."""
        self.facts: Table[tuple[Fact, ...]] = tables["facts"]
        self.detections = DetectionTable(tables["detections"], tables["cues"])
        self.staged = DetectionTable(tables["staged_detections"], tables["staged_cues"])
        """From other models, waiting for the user to switch over."""

        # These follow from the others, and `predicting` keeps them in step.
        self.index: Table[IndexRow] = tables["index"]
        self.labels: Table[LabelRow] = tables["labels"]
        """A photo in the trash has none."""
        self.predictions: Table[PredictionRow] = tables["predictions"]
        self.links: tuple[Table[LinkRow], Table[LinkRow]] = tables["occasion_links"], tables["copy_links"]

    @property
    def user(self) -> User:
        user: User = self.tables["user"].get("", _NO_USER)
        return user

    @user.setter
    def user(self, user: User) -> None:
        if user != self.user:
            self.tables["user"][""] = user

    @property
    def changed(self) -> bool:
        return any(table.changes or table.is_cleared for table in self.tables.values())
