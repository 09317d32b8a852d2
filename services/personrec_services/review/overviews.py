"""The few users whose libraries are open, kept in step with the store."""

import threading
from collections import OrderedDict
from dataclasses import dataclass

from personrec.api import Libraries
from personrec_services.review.journal import Journal
from personrec_services.review.overview import Overview
from personrec_services.review.pictures import Pictures

_OPEN_USERS = 4
_SMALL_PHOTOS = 500


@dataclass(frozen=True, slots=True)
class Opened:
    overview: Overview
    pictures: Pictures


class OverviewCache:
    """Thread-safe. Refreshing a user lets go of all that the store has lost since."""

    def __init__(self, libraries: Libraries, journal: Journal) -> None:
        self._libraries = libraries
        self._journal = journal
        self._opened: OrderedDict[str, Opened] = OrderedDict()
        self._lock = threading.RLock()

    def user_ids(self) -> list[str]:
        return list(self._opened)

    def open(self, user_id: str) -> Opened:
        """A large library is given as last refreshed: a service may commit faster than it can be loaded."""
        opened = self._opened.get(user_id)
        return opened if opened and len(opened.overview.photos) > _SMALL_PHOTOS else self.refresh(user_id)

    def refresh(self, user_id: str) -> Opened:
        """The user as of the store's latest commit."""
        with self._lock:
            opened = self._opened.get(user_id)
            if opened and opened.overview.revision == self._libraries.store.log(user_id).head():
                return opened
            try:
                opened = self._opened[user_id] = self._load(user_id, opened)
            except Exception:
                self._close(user_id)
                raise
            self._opened.move_to_end(user_id)
            if not opened.overview.is_stored:  # Then the writer has let go too.
                del self._opened[user_id]
            while len(self._opened) > _OPEN_USERS:
                self._close(next(iter(self._opened)))
            return opened

    def _load(self, user_id: str, earlier: Opened | None) -> Opened:
        before = earlier.overview if earlier else None
        overview = self._libraries.query(user_id, lambda library: Overview(library, before))
        if before and before.erased_before != overview.erased_before:
            self._journal.forget(user_id, unsent_too=True)
        if earlier and _origins(earlier.overview) <= _origins(overview):
            return Opened(overview, earlier.pictures)
        return Opened(overview, Pictures(self._libraries.photos, user_id))

    def _close(self, user_id: str) -> None:
        self._opened.pop(user_id, None)
        self._journal.forget(user_id, unsent_too=False)
        self._libraries.free_memory()


def _origins(overview: Overview) -> set[str]:
    return {photo.upload.upload_id for photo in overview.photos.values()}
