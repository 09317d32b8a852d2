"""What a shard and the pool tell each other, several times a second."""

from dataclasses import dataclass, field
from typing import Any

from personrec.library.extraction import Extraction
from personrec_services.extraction.actor import TimedResults

HEARTBEAT_S = 0.25
BATCH_TIMEOUT_S = 600.0
"""An extractor that takes longer counts as lost."""


@dataclass(slots=True)
class Report:
    """A shard's present state, and what has happened since its last report. Extractors go by their ids."""

    queued_photos: int = 0
    known: set[str] = field(default_factory=set)
    used: set[str] = field(default_factory=set)
    lost: dict[str, str] = field(default_factory=dict)
    """With the cause of each loss."""
    batches: list[tuple[int, dict[str, float]]] = field(default_factory=list)
    """The size of each finished batch, and its seconds in each stage."""
    extracted: bool = False
    """Whether any photo went through the models, which shows that extractors work."""

    def add_batch(self, timed: TimedResults) -> None:
        results, seconds = timed
        self.batches.append((len(results), seconds))
        self.extracted |= any(isinstance(result, Extraction) for result in results)


@dataclass(frozen=True, slots=True)
class ExtractorHandle:
    actor: Any
    batch_size: int
    slots: int
    """Batches at once, from all shards together."""


@dataclass(frozen=True, slots=True)
class Reply:
    available: set[str]
    new: dict[str, ExtractorHandle]
    """Those available extractors that the shard does not know yet; a handle is slow to unpickle."""
    busy_shards: int
    wants_probe: bool
    """The shard is to send its next photo to the pool, to show whether extractors work at all."""


def cause_of(error: Exception) -> str:
    return str(error) or "no answer in time"
