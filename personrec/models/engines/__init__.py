"""What runs the networks: OpenVINO on the CPU, or torch in batches on a GPU."""

from collections.abc import Sequence
from typing import Protocol

from personrec.models.crops import Pyramid, Runner


class Engine(Protocol):
    batch_size: int
    """The photos per call, and below it the concurrent calls, that give the best throughput."""
    concurrency: int

    def bind(self, photos: Sequence[Pyramid]) -> Runner:
        """A runner of crop requests on these photos. Several threads may each use one at once."""
