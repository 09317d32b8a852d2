"""The rows of one user's state. Their fields are the store's format: see docs/store.md."""

import hashlib
import json
import weakref
from dataclasses import dataclass, field
from typing import Any, Literal

from personrec.errors import Failure
from personrec.library.table import Table
from personrec.recognition.answers import Answer
from personrec.vision.instances import Instances, UserBox

Stamp = tuple[int, int]
"""When the user acted, in microseconds, and then the order of arrival. The greater stamp wins."""
NO_TIME_US = -(2**62)
BEFORE_ALL: Stamp = (NO_TIME_US, 0)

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
    """Absent once there is nothing but the marker."""
    cue_versions: dict[str, str] = field(default_factory=dict)
    """The only cues that recognition compares."""
    arrivals: int = 0
    floor: Stamp = BEFORE_ALL
    """Events before this were erased, or happened while the user had opted out."""
    consent: bool | None = None
    consent_stamp: Stamp = BEFORE_ALL
    receipts_owed: tuple[str, ...] = ()
    purge_owed: bool = False
    unsettled_photos: int = 0
    unsettled_feedback: bool = False
    latest_us: int | None = None
    """The latest time in any stamp. Without it, stamps may lie in the future."""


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


@dataclass(frozen=True, slots=True)
class Merge:
    stamp: Stamp
    person_id: str
    into: str


@dataclass(frozen=True, slots=True)
class Header:
    """What extraction found in a photo, apart from the arrays."""

    upload_id: str
    instance_ids: tuple[str, ...] = ()
    dormant_ids: tuple[str, ...] = ()
    """People of an earlier version who are not in this one. Their rows follow the others."""
    cue_versions: dict[str, str] = field(default_factory=dict)
    width: int | None = None
    height: int | None = None
    exif_taken_at_s: float | None = None
    failure: Failure | None = None
    exif_utc_offset_s: int | None = 0


@dataclass(frozen=True, slots=True, eq=False)
class Sighting:
    header: Header
    instances: Instances

    @property
    def present(self) -> Instances:
        """The instances without the dormant ones."""
        if not self.header.dormant_ids:
            return self.instances
        return self.instances.take(range(len(self.header.instance_ids)))


@dataclass(frozen=True, slots=True)
class Verdict:
    """A photo's answers, and what is needed to tell whether its record has changed."""

    revision: int
    shape: str | None
    """A digest of the record without its confidences; None for a tombstone."""
    answers: tuple[Answer, ...] = ()
    offered: tuple[str, ...] = ()
    """The names among the record's alternatives."""


class State:
    """One user's tables at one revision, with any changes that are not committed yet."""

    def __init__(self, revision: int = 0) -> None:
        self.revision = revision
        self.room_to_wait = 0
        """How many more facts may wait for their photos before those waiting are counted again."""
        self.tables: dict[str, Table[Any]] = {}
        self._user: Table[User] = self._table("user")
        self.events: Table[int] = self._table("events")
        """The digest of each event applied, to its time."""
        self.deletions: Table[Stamp] = self._table("deletions")
        """By the digest of a photo's or a person's id."""
        self.uploads: Table[Upload] = self._table("uploads")
        self.facts: Table[tuple[Fact, ...]] = self._table("facts")
        self.merges: Table[Merge] = self._table("merges")
        self.cues: Table[Sighting] = self._table("cues")
        self.staged: Table[Sighting] = self._table("staged")
        """Cues from other models, waiting for the user to switch over."""
        self.answers: Table[Verdict] = self._table("answers")
        self.groups: Table[str] = self._table("groups")
        """Each merged group, to the group that took its members."""

    def _table(self, name: str) -> Table[Any]:
        state = weakref.proxy(self)  # A cycle would keep erased rows in memory until the collector runs.
        self.tables[name] = Table(lambda: state.revision + 1)
        return self.tables[name]

    @property
    def user(self) -> User:
        return self._user.get("") or User()

    @user.setter
    def user(self, user: User) -> None:
        self._user[""] = user

    @property
    def changed(self) -> bool:
        return any(table.written_from(self.revision + 1) for table in self.tables.values())
