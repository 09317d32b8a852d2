"""The extractor actor: holds the models, and reads batches of photos."""

from collections.abc import Sequence

from personrec.library.extraction import Request, Result
from personrec.models.bundle import Bundle
from personrec.photos.source import PhotoSource
from personrec.reader import PhotoReader
from personrec.vision.extractor import Extractor
from personrec_services.logs import start_logging
from personrec_services.settings import TaggingSettings


class ExtractorActor:
    def load(self, settings: TaggingSettings, bundle: Bundle, threads: int | None) -> tuple[int, int]:
        """Returns the best number of photos in a batch, and of batches at once."""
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

    def read(self, requests: Sequence[Request]) -> tuple[list[Result], dict[str, float]]:
        return self._reader.timed(requests)
