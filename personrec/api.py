"""The Python API: find the people in a photo, and keep libraries, in this process."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path
from typing import Self, TypeVar

from platformdirs import user_cache_path

from personrec.contract.events import Event, erases
from personrec.contract.parsing import new_event
from personrec.contract.records import Box, PhotoPeople
from personrec.errors import InputError, SetupError
from personrec.library.extraction import Read
from personrec.library.library import Library
from personrec.library.policy import Policy
from personrec.models.bundle import Bundle, CueSet
from personrec.models.calibration import DEFAULT_TARGET_PRECISION
from personrec.photos.source import PhotoSource
from personrec.reader import PhotoReader, versions_with_retries, with_retries
from personrec.store.store import Store, StoreConfig
from personrec.users import jobs
from personrec.users.applying import Applier, Outcome
from personrec.users.writer import Writer
from personrec.vision.extractor import Device, Extractor
from personrec.vision.instances import Part

Value = TypeVar("Value")
Location = str | PathLike[str]
_FETCH_DEADLINE_S = 20


@dataclass(frozen=True, slots=True)
class Models:
    """Which models run, and where. They load on first use."""

    folder: Location | None = None
    """Searched for weights before the hub."""
    cues: CueSet | None = None
    """By default the store's, or else all. "face" runs the face models alone."""
    device: Device = "auto"
    cache_dir: Location = field(default_factory=lambda: user_cache_path("personrec"))


@dataclass(frozen=True, slots=True)
class Found:
    """One person in a photo. Boxes are `(x1, y1, x2, y2)`, in fractions of the upright photo."""

    box: Box
    head_box: Box
    face_box: Box | None


def find_people(photo: bytes | Location, models: Models | None = None) -> list[Found]:
    """The people in a file or its bytes, the largest first. Raises InputError if it is not a photo."""
    models = models or Models()
    content = photo if isinstance(photo, bytes) else Path(photo).read_bytes()
    extractor = _extractor(models, models.cues or "all")
    [instances] = extractor.extract([extractor.decode(content)])
    return [
        Found(tuple(body), tuple(head), None if math.isnan(face[0]) else tuple(face))
        for body, head, face in instances.xyxy.tolist()
    ]


class Libraries:
    """Every user's library in one store, which is made if need be. Thread-safe.

    Photos are read from under `photo_roots` alone. Leaving a `with` block settles the users it changed.
    """

    def __init__(
        self,
        store: Location,
        photo_roots: Sequence[Location] = (),
        models: Models | None = None,
        *,
        target_precision: float = DEFAULT_TARGET_PRECISION,
        region_tags: bool = False,
    ) -> None:
        if isinstance(photo_roots, str):
            raise TypeError("photo_roots is a list of folders or URL prefixes.")
        self.photos = PhotoSource([_located(root) for root in photo_roots])
        self.store = Store(_located(store))
        self._models = models or Models()
        self._region_tags = region_tags
        if (config := self.store.config()) is None:
            self.store.check()
            self.store.remember(config := StoreConfig())
        self._cues(config)
        policy = Policy(config.consent != "required", target_precision)
        self._writer = Writer(self.store, policy)
        list_versions = versions_with_retries(self.photos, _FETCH_DEADLINE_S)
        self._applier = Applier(self._writer, lambda requests: self._read(requests), list_versions)
        self._unsettled: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for user_id in list(self._unsettled):
            self.settle(user_id)

    def of(self, user_id: str) -> "PhotoLibrary":
        """One user's library. An unknown user's is empty."""
        return PhotoLibrary(self, user_id)

    def apply(self, user_id: str, events: Sequence[Event]) -> Outcome:
        """Apply one user's events in one commit. Returns the changed records, and each event's failure."""
        outcome = self._applier.apply(user_id, events)
        if outcome.readable:
            self._unsettled.add(user_id)
            if any(map(erases, events)):
                self._finish(user_id)
        return outcome

    def settle(self, user_id: str) -> bool:
        """Purge what was deleted, and retrain. Returns False if events came meanwhile and want another."""
        if self.query(user_id, lambda library: library.wants_purge):
            self._finish(user_id)
        jobs.retrain(self._writer, user_id, thorough=True)
        self._finish(user_id)
        if settled := not jobs.status(self._writer, user_id, thorough=True).wants_retrain:
            self._unsettled.discard(user_id)
        return settled

    def query(self, user_id: str, query: Callable[[Library], Value]) -> Value:
        """Read from the user's latest commit. `query` must not change or keep the library."""
        return self._writer.query(user_id, query)

    def free_memory(self) -> None:
        """Drop the libraries held in memory. They load again when they are next used."""
        self._writer.forget_everybody()

    def _finish(self, user_id: str) -> None:
        """A served store's outbox and tombstones stay until the service has published them. Elsewhere
        there is nobody to tell, and the call's return is the receipt."""
        if not self.store.is_served():
            jobs.finish(self._writer, user_id, True, lambda _: self.store.log(user_id).head(), lambda _: None)

    def _cues(self, config: StoreConfig) -> CueSet:
        if config.cues and self._models.cues not in (None, config.cues):
            raise SetupError(f"This store's cues are {config.cues!r}; leave the cues out to use those.")
        return config.cues or self._models.cues or "all"

    @cached_property
    def _read(self) -> Read:
        cues = self._cues(self.store.existing_config())
        extractor = _extractor(self._models, cues)
        # Only now, so that a store is not bound to models that turn out to be missing.
        self.store.remember(self.store.existing_config().model_copy(update={"cues": cues}))
        tuning_id = self.store.existing_config().tuning
        tuning = self.store.tuning(tuning_id) if tuning_id else None
        reader = PhotoReader(self.photos, extractor, Bundle(cues, tuning), self._region_tags)
        return with_retries(reader, _FETCH_DEADLINE_S)


@dataclass(frozen=True, slots=True)
class PhotoLibrary:
    """One user's photos. Each change is an event that happens now; one that fails raises InputError."""

    libraries: Libraries
    user_id: str

    def add(
        self,
        photo_id: str,
        uri: Location,
        *,
        taken_at: datetime | None = None,
        album_id: str | None = None,
        version: str | None = None,
    ) -> PhotoPeople:
        """Find and name the people in a photo. Give a new `version` when its pixels have changed."""
        details = {"taken_at": taken_at, "album_id": album_id, "version": version}
        self.say("photo.uploaded", photo_id=photo_id, uri=_located(uri), **details)
        if (record := self.record(photo_id)) is None:
            raise InputError("photo_not_shown", "The user has not consented, or the photo is in the trash.")
        return record

    def tag(self, photo_id: str, who: str | Box, person_id: str, part: Part = "head") -> None:
        """Name an instance, by its id or by a box around its `part`. A box on nobody makes an instance."""
        self.say("person.tagged", photo_id=photo_id, person_id=person_id, **_target(who, part))

    def reject(self, photo_id: str, who: str | Box, person_id: str, part: Part = "head") -> None:
        """Never suggest that name there again."""
        self.say("suggestion.rejected", photo_id=photo_id, person_id=person_id, **_target(who, part))

    def delete(self, photo_id: str) -> None:
        """Remove all that came from a photo. Its bytes leave the store at the next `settle`."""
        self.say("photo.deleted", photo_id=photo_id)

    def erase(self) -> None:
        """Remove the user's data now. On a served store, the service purges the bytes and sends a receipt."""
        self.say("user.erased")

    def say(self, event_type: str, **data: object) -> None:
        """Apply any event of the contract, such as `say("person.merged", person_id="Ann", into="Anna")`."""
        outcome = self.libraries.apply(
            self.user_id, [new_event(event_type, "personrec", user_id=self.user_id, **data)]
        )
        if failure := outcome.failures.get(0):
            raise InputError(failure.reason, failure.message, failure.retryable)

    def settle(self) -> None:
        """Carry all feedback through the whole library, and purge what was deleted."""
        while not self.libraries.settle(self.user_id):
            pass

    def record(self, photo_id: str) -> PhotoPeople | None:
        """Who is in a photo; None if it is unknown, trashed or deleted."""
        return next(
            iter(self.libraries.query(self.user_id, lambda library: library.photos([photo_id]))), None
        )

    def records(self) -> list[PhotoPeople]:
        """Who is in every photo, in the order of the photos' ids."""
        return self.libraries.query(self.user_id, Library.photos)


@lru_cache(maxsize=1)
def _extractor(models: Models, cues: CueSet) -> Extractor:
    folder = Path(models.folder).expanduser() if models.folder else None
    cache_dir = Path(models.cache_dir).expanduser()
    return Extractor(Bundle(cues), models_dir=folder, cache_dir=cache_dir, device=models.device)


def _located(location: Location) -> str:
    """A stored path must still lead to its photo from another working folder."""
    is_url = isinstance(location, str) and "://" in location
    return str(location if is_url else Path(location).expanduser().absolute())


def _target(who: str | Box, part: Part) -> dict[str, object]:
    return {"instance_id": who} if isinstance(who, str) else {"box": who, "part": part}
