"""The libraries of recently active users, in memory."""

import threading
import time
import weakref
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass

from personrec.library.library import Library
from personrec.store.blobs import StoreUnavailableError
from personrec.store.history import History

IDLE_S = 60.0
"""How long a library stays without the store having said that it is current."""
EXPIRE_EVERY_S = 15.0
# A smaller library loads in a tenth of a second, and there may be too many to ask the store about each.
_LARGE_BYTES = 8 * 2**20


@dataclass(slots=True)
class Loaded:
    library: Library
    history: History
    nbytes: int = 0
    current_at_s: float = 0.0

    def is_current(self) -> bool:
        asked_s = time.monotonic()
        if current := self.history.head() == self.library.state.revision:
            self.current_at_s = asked_s
        return current


class LibraryCache:
    """Thread-safe. Another process may erase a user, so a thread drops what is idle or out of date."""

    def __init__(self, max_bytes: int) -> None:
        self._loaded: OrderedDict[str, Loaded] = OrderedDict()
        self._free_bytes = max_bytes
        self._lock = threading.Lock()
        threading.Thread(target=_expire_while_alive, args=[weakref.ref(self)], daemon=True).start()

    def take(self, user_id: str) -> Loaded | None:
        with self._lock:
            return self._pop(user_id)

    def put(self, loaded: Loaded) -> None:
        loaded.nbytes = loaded.library.nbytes
        with self._lock:
            if self._loaded.setdefault(loaded.library.user_id, loaded) is loaded:
                self._free_bytes -= loaded.nbytes
            while self._free_bytes < 0 and len(self._loaded) > 1:
                self._pop(next(iter(self._loaded)))

    def clear(self) -> None:
        with self._lock:
            for user_id in list(self._loaded):
                self._pop(user_id)

    def expire(self) -> None:
        with self._lock:
            idle_s = time.monotonic() - IDLE_S
            idle = {key: loaded for key, loaded in self._loaded.items() if loaded.current_at_s < idle_s}
        with suppress(StoreUnavailableError):
            for loaded in idle.values():
                if loaded.nbytes >= _LARGE_BYTES:
                    loaded.is_current()
        with self._lock:
            for user_id, loaded in idle.items():
                if loaded.current_at_s < idle_s and self._loaded.get(user_id) is loaded:
                    self._pop(user_id)

    def _pop(self, user_id: str) -> Loaded | None:
        if loaded := self._loaded.pop(user_id, None):
            self._free_bytes += loaded.nbytes
        return loaded


def _expire_while_alive(reference: weakref.ref[LibraryCache]) -> None:
    while cache := reference():
        cache.expire()
        del cache
        time.sleep(EXPIRE_EVERY_S)
