"""The extractor actor: holds the models, and reads batches of photos for any shard."""

import threading
from collections.abc import Sequence

from personrec.library.extraction import Request, Result
from personrec.models.bundle import Bundle
from personrec.photos.source import PhotoSource
from personrec.reader import PhotoReader
from personrec.vision.extractor import Extractor
from personrec_services.logs import start_logging
from personrec_services.settings import TaggingSettings

TimedResults = tuple[list[Result], dict[str, float]]
"""A batch's results, and the seconds spent in each stage."""
_SPARE_BATCHES = 2  # Being fetched and decoded while the models work on others.


class ExtractorActor:
    """A threaded actor."""

    def load(self, settings: TaggingSettings, bundle: Bundle, threads: int | None) -> tuple[int, int]:
        """Returns the best number of photos in a batch, and the number of batches that it reads at once."""
        batch_size, concurrency = self._load(settings, bundle, threads)
        self._slots = concurrency + _SPARE_BATCHES
        self._free_slots = threading.Semaphore(self._slots)
        self._drained = False
        return batch_size, self._slots

    def read(self, requests: Sequence[Request]) -> TimedResults | None:
        """Waits for a free slot. Returns None, having read nothing, between `drain` and `resume`."""
        with self._free_slots:
            return None if self._drained else self._read(requests)

    def drain(self) -> None:
        """Refuses further batches, and returns once those in progress have ended."""
        self._drained = True
        for _ in range(self._slots):
            self._free_slots.acquire()
        self._free_slots.release(self._slots)

    def read_alone(self, request: Request) -> TimedResults:
        """For use after `drain`, so that a crash can only be this photo's."""
        return self._read([request])

    def resume(self) -> None:
        self._drained = False

    def watch(self) -> None:
        """Never returns, so that the call fails as soon as the extractor dies, even while it is idle."""
        threading.Event().wait()

    def _load(self, settings: TaggingSettings, bundle: Bundle, threads: int | None) -> tuple[int, int]:
        start_logging(settings.log_level)
        extractor = Extractor(
            bundle,
            models_dir=settings.models,
            cache_dir=settings.cache_dir,
            device=settings.device,
            threads=threads,
        )
        self._reader = PhotoReader(PhotoSource(settings.photo_root), extractor, bundle, settings.region_tags)
        return extractor.batch_size, extractor.concurrency

    def _read(self, requests: Sequence[Request]) -> TimedResults:
        return self._reader.timed(requests)
