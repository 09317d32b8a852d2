"""Requests to results in this process: fetch, decode and extract."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from time import perf_counter
from typing import Any

from tenacity import Retrying, retry_if_exception_type, retry_if_result, stop_before_delay, wait_exponential

from personrec.contract.events import MAX_NAME_CHARS
from personrec.errors import Failure, InputError, TransientError
from personrec.library.extraction import Extraction, Read, Request, Result
from personrec.library.versions import ListVersions
from personrec.models.bundle import Bundle
from personrec.models.specs import DECODE_SIDE_PX
from personrec.photos.decode import decode
from personrec.photos.photo import NamedRegion, Photo, capture_time
from personrec.photos.source import PhotoSource
from personrec.vision.extractor import Extractor
from personrec.vision.instances import UserBox

SOURCE_UNAVAILABLE = "source_unavailable"
_FETCH_THREADS = 32


class PhotoReader:
    """Thread-safe. With `region_tags`, faces that a photo or its sidecar names become tags."""

    def __init__(self, source: PhotoSource, extractor: Extractor, bundle: Bundle, region_tags: bool) -> None:
        self._source = source
        self._extractor = extractor
        self._bundle, self._cue_versions = bundle, bundle.cue_versions
        self._region_tags = region_tags
        self._threads = ThreadPoolExecutor(_FETCH_THREADS, "fetch")

    def __call__(self, requests: Sequence[Request]) -> list[Result]:
        size = self._extractor.batch_size
        batches = (requests[start : start + size] for start in range(0, len(requests), size))
        return [result for batch in batches for result in self.timed(batch)[0]]

    def timed(self, requests: Sequence[Request]) -> tuple[list[Result], dict[str, float]]:
        """One batch's results, and the seconds spent in each stage."""
        loaded = list(self._threads.map(self._load, requests))
        photos = [
            (request, photo)
            for request, (photo, _) in zip(requests, loaded, strict=True)
            if isinstance(photo, Photo)
        ]
        user_boxes = [
            [*request.user_boxes, *(UserBox(named.xyxy, "face") for named in self._regions(photo))]
            for request, photo in photos
        ]
        started = perf_counter()
        found = iter(self._extractor.extract([photo for _, photo in photos], user_boxes) if photos else ())
        seconds = Counter({"extract": perf_counter() - started})
        results: list[Result] = []
        for photo, spent in loaded:
            seconds.update(spent)
            if isinstance(photo, Failure):
                results.append(photo)
                continue
            instances, regions = next(found), self._regions(photo)
            results.append(
                Extraction(
                    replace(instances, cues=self._bundle.project(instances.cues)),
                    self._cue_versions,
                    photo.width,
                    photo.height,
                    *capture_time(photo.taken_at),
                    regions,
                    self._bundle.detectors,
                )
            )
        return results, dict(seconds)

    def _load(self, request: Request) -> tuple[Photo | Failure, dict[str, float]]:
        started = perf_counter()
        try:
            content = self._source.fetch(request.user_id, request.uri)
            sidecar = self._source.sidecar(request.user_id, request.uri) if self._region_tags else None
            fetched = perf_counter()
            photo = decode(content, DECODE_SIDE_PX, sidecar)
        except InputError as error:
            return error.failure, {}
        return photo, {"fetch": fetched - started, "decode": perf_counter() - fetched}

    def _regions(self, photo: Photo) -> tuple[NamedRegion, ...]:
        return tuple(
            named for named in photo.regions if self._region_tags and len(named.name) <= MAX_NAME_CHARS
        )


def with_retries(read: Read, deadline_s: float) -> Read:
    """`read`, trying a photo again while its source is unwell, up to the deadline."""

    def read_with_retries(requests: Sequence[Request]) -> list[Result]:
        results: dict[Request, Result] = {}
        waiting = list(requests)

        def attempt() -> bool:
            results.update(zip(waiting, read(waiting), strict=True))
            waiting[:] = [request for request in waiting if _is_passing(results[request])]
            return bool(waiting)

        _until(deadline_s, retry=retry_if_result(bool), retry_error_callback=lambda _: None)(attempt)
        return [results[request] for request in requests]

    return read_with_retries


def versions_with_retries(source: PhotoSource, deadline_s: float) -> ListVersions:
    return _until(deadline_s, retry=retry_if_exception_type(TransientError), reraise=True).wraps(
        source.versions
    )


def _until(deadline_s: float, **options: Any) -> Retrying:
    return Retrying(wait=wait_exponential(0.25, max=8), stop=stop_before_delay(deadline_s), **options)


def _is_passing(result: Result) -> bool:
    return isinstance(result, Failure) and result.reason == SOURCE_UNAVAILABLE
