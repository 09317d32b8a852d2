"""What a library asks of an extractor, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from personrec.errors import Failure
from personrec.photos.photo import NamedRegion
from personrec.vision.instances import Instances, UserBox

WORKER_CRASH = "worker_crash"


@dataclass(frozen=True, slots=True)
class Request:
    user_id: str
    photo_id: str
    uri: str
    upload_id: str
    """Which upload this is for. The result counts only while that upload stands."""
    user_boxes: tuple[UserBox, ...] = ()
    crashed_before: bool = field(default=False, compare=False)
    """Then another crash says nothing about the extractors."""


@dataclass(frozen=True, slots=True)
class Extraction:
    instances: Instances
    cue_versions: dict[str, str]
    width: int
    height: int
    taken_at_s: float | None = None
    utc_offset_s: int | None = 0
    regions: tuple[NamedRegion, ...] = ()
    """Names in the photo's own metadata that should become tags."""
    detectors: str | None = None


Result = Extraction | Failure
Read = Callable[[Sequence[Request]], Sequence[Result]]
"""One result for each request, in order."""
