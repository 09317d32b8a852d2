"""Which of a user's files hold which rows. docs/store.md describes the format."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from personrec.columns import Codec
from personrec.library.state import CODECS

_MB = 2**20


class Family(NamedTuple):
    """Tables that share their segments."""

    tables: tuple[str, ...]
    segment_bytes: float
    """In memory. A larger segment is cut."""
    by_time: bool = False
    """Whether segments are ranges of capture time, as opposed to ranges of keys."""


FAMILIES = {
    "catalogue": Family(("events", "deletions", "people", "groups", "facts", "labels", "predictions"), inf),
    "index": Family(("index", "placements"), 4 * _MB, by_time=True),
    "photos": Family(("uploads", "detections", "staged_detections"), _MB, by_time=True),
    "cues": Family(("cues", "staged_cues"), _MB, by_time=True),
    "links": Family(("occasion_links", "copy_links"), _MB / 2),
}
FAMILY_OF = {table: name for name, family in FAMILIES.items() for table in family.tables}
MAX_RECENT_BYTES = _MB // 2
"""Rows stay in the commit until those of a family, or of all that go by time, are this large."""
CARRIED = "carried"
"""In place of a family: the earlier commit that holds this one's recent cues."""


@dataclass(frozen=True, slots=True)
class Segment:
    """It holds its family's rows from this time and key up to the next segment's."""

    family: str
    first_time_s: float
    first_key: str
    size_bytes: int


SEGMENTS = Codec[Segment](Segment)
"""By path."""
REMOVED = Codec[tuple[str, ...]](tuple[str, ...], "keys")
"""By table: the keys whose rows in the segments no longer count."""
PLACEMENTS = Codec[float](float, "time_s")
"""By photo: the time that it is filed under, which is its capture time when it first reached a segment."""
SCHEMAS = {
    name: codec.schema
    for name, codec in {**CODECS, "segments": SEGMENTS, "removed": REMOVED, "placements": PLACEMENTS}.items()
}
EMPTY = {name: schema.empty_table() for name, schema in SCHEMAS.items()}
