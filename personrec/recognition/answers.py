"""What goes into recognition, and what comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from personrec.vision.instances import Instances


@dataclass(frozen=True, slots=True)
class Feedback:
    """All that the user has said of one instance, with merges resolved."""

    tag: str | None = None
    rejected: frozenset[str] = frozenset()
    ignored: bool = False
    aside: bool = False
    """The tag's box lies beside this instance, whose looks may thus be somebody else's."""


@dataclass(frozen=True, slots=True)
class Subject:
    """One photo as recognition sees it. The tuples have one entry for each row of `instances`."""

    instance_ids: tuple[str, ...]
    instances: Instances
    """It may lack some of the library's cues, or all of them."""
    feedback: tuple[Feedback, ...]
    taken_at_s: float | None = None
    album_id: str | None = None
    utc_offset_s: int | None = 0
    """Of the camera's clock. Where it is None, `taken_at_s` is local time."""


@dataclass(frozen=True, slots=True)
class Answer:
    """What recognition makes of one instance. Tagged and ignored instances get the empty answer."""

    person_id: str | None = None
    """Set only where the name is sure enough to suggest."""
    confidence: float | None = None
    group_id: str | None = None
    alternatives: tuple[tuple[str, float], ...] = ()
    """Other names with their probabilities, the likeliest first."""
    evidence: tuple[str, ...] = ()
    witness_id: str | None = None
    """The instance that most supports the name."""


@dataclass(frozen=True, slots=True)
class Update:
    """Fresh answers for some photos; they need not differ from the last ones."""

    answers: Mapping[str, tuple[Answer, ...]] = field(default_factory=dict)
    merged_groups: Mapping[str, str] = field(default_factory=dict)
    """Each group id that has ended, to the id that took its members."""
