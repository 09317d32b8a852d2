"""The snapshots of recently active users, in memory."""

import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from personrec.recognition.gallery import Gallery
from personrec.store.blobs import StoreUnavailableError
from personrec.store.snapshot import Snapshot

IDLE_S = 60.0
"""How long a snapshot stays without the store having said that it is current."""
EXPIRE_EVERY_S = 15.0
# A smaller library loads at once, and there may be too many to ask the store about each.
_LARGE_BYTES = 8 * 2**20


@dataclass(slots=True)
class Cached:
    snapshot: Snapshot
    gallery: Gallery | None
    current_at_s: float
    nbytes: int = field(init=False)

    def __post_init__(self) -> None:
        self.nbytes = self.snapshot.nbytes + (self.gallery.nbytes if self.gallery else 0)


class SnapshotCache:
    """Thread-safe. Another process may erase a user, so a thread drops what is idle or out of date."""

    def __init__(self, max_bytes: int, head_of: Callable[[str], int]) -> None:
        self._cached: OrderedDict[str, Cached] = OrderedDict()
        self._free_bytes, self._head_of = max_bytes, head_of
        self._lock = threading.Lock()
        threading.Thread(target=_expire_while_alive, args=[weakref.ref(self)], daemon=True).start()

    def get(self, user_id: str) -> Cached | None:
        return self._cached.get(user_id)

    def put(self, user_id: str, cached: Cached | None) -> None:
        """None forgets the user. An older snapshot than the one held is passed over."""
        with self._lock:
            held = self._cached.get(user_id)
            if held and cached and held.snapshot.revision > cached.snapshot.revision:
                return
            self._pop(user_id)
            if cached:
                self._cached[user_id] = cached
                self._free_bytes -= cached.nbytes
            while self._free_bytes < 0 and len(self._cached) > 1:
                self._pop(next(iter(self._cached)))

    def clear(self) -> None:
        with self._lock:
            for user_id in list(self._cached):
                self._pop(user_id)

    def expire(self) -> None:
        with self._lock:
            now_s = time.monotonic()
            idle = {key: each for key, each in self._cached.items() if each.current_at_s < now_s - IDLE_S}
        for user_id, cached in idle.items():
            with suppress(StoreUnavailableError):
                if cached.nbytes >= _LARGE_BYTES and self._head_of(user_id) == cached.snapshot.revision:
                    cached.current_at_s = now_s
                    continue
            with self._lock:
                if self._cached.get(user_id) is cached:
                    self._pop(user_id)

    def _pop(self, user_id: str) -> None:
        if cached := self._cached.pop(user_id, None):
            self._free_bytes += cached.nbytes


def _expire_while_alive(reference: weakref.ref[SnapshotCache]) -> None:
    while cache := reference():
        cache.expire()
        del cache
        time.sleep(EXPIRE_EVERY_S)
