"""The one way to a user: queries on a snapshot, and changes that are committed unless another came first."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from typing import TypeVar
from weakref import WeakValueDictionary

from personrec.library.library import Library
from personrec.library.policy import Policy
from personrec.library.state import State
from personrec.store.files import UnreadableStoreError
from personrec.store.log import CommitLog, ConflictError, Listing, user_key
from personrec.store.snapshot import SegmentError, Snapshot
from personrec.store.store import Store
from personrec.users.cache import Cached, SnapshotCache

Value = TypeVar("Value")
MAX_YIELD_S = 5.0
"""How long a writer waits for one that keeps losing to it, and may have died."""
_LOSSES_BEFORE_ASKING = 2
_YIELD_POLL_S = 0.05


class Writer:
    """Thread-safe. Any number may share a store. A backfill's pending work waits behind everybody else's."""

    def __init__(
        self,
        store: Store,
        policy: Policy | None = None,
        cache_bytes: int = 2**30,
        *,
        is_backfill: bool = False,
    ) -> None:
        self.store, self._is_backfill = store, is_backfill
        self._policy = replace(policy or Policy(), tuning=store.tuning)
        self._cache = SnapshotCache(cache_bytes, lambda user_id: store.log(user_id).head())
        self._locks: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
        self._locking = threading.Lock()

    def query(self, user_id: str, query: Callable[[Library], Value]) -> Value:
        """Read the user as of their latest commit. It writes nothing, and waits for no writer.

        `query` runs again if a segment is replaced before it is read, so it must not keep the library.
        """
        log = self.store.log(user_id)
        while True:
            cached, asked_s = self._cache.get(user_id), time.monotonic()
            snapshot = log.latest(cached.snapshot if cached else None)
            library = self._library(user_id, snapshot, cached)
            try:
                value = query(library)
            except SegmentError as error:
                if log.head() == snapshot.revision:
                    raise error.cause from None
            else:
                self._keep(library, snapshot, asked_s)
                return value

    def change(
        self,
        user_id: str,
        edit: Callable[[Library], Value],
        *,
        comes_again: bool = False,
        purge: bool = False,
    ) -> Value:
        """Change the user in one commit. `edit` runs again if another writer was first.

        With `comes_again`, the caller repeats the change unless its records are sent, so only other pending
        work needs an outbox entry. A `purge` needs none, since the deletion's entry still stands.
        """
        log = self.store.log(user_id)
        with self._lock(user_id), ExitStack() as cleanup:
            for losses in count():
                if losses == _LOSSES_BEFORE_ASKING:
                    cleanup.callback(log.set_waiting, False)
                if losses >= _LOSSES_BEFORE_ASKING:
                    log.set_waiting(True)
                cached, asked_s = self._cache.get(user_id), time.monotonic()
                head = (log.listing() if losses >= _LOSSES_BEFORE_ASKING else _after_yielding(log)).head
                known = cached.snapshot if cached else None
                try:
                    snapshot = known if known and known.revision == head else log.read(head, known)
                    library = self._library(user_id, snapshot, cached)
                    value = edit(library)
                    if library.state.changed or snapshot.is_migrated:
                        snapshot = self._commit(library, snapshot, comes_again, purge)
                    elif head and snapshot is not known and log.head() != head:
                        continue
                except ConflictError:
                    continue
                except (UnreadableStoreError, SegmentError) as error:
                    if log.head() == head:
                        raise (error.cause if isinstance(error, SegmentError) else error) from None
                    continue
                self._keep(library, snapshot, asked_s)
                break
        return value

    def restart(self, user_id: str, edit: Callable[[Library], Value]) -> Value:
        """To erase a damaged user: `edit` gets what can be salvaged, and a change replaces every file."""
        with self._lock(user_id):
            snapshot, state = self.store.log(user_id).salvage()
            state.user = replace(state.user, photos=0)
            library, before = Library(user_id, state, self._policy), state.user
            value = edit(library)
            if state.user != before:
                self._commit(library, replace(snapshot, is_migrated=True), comes_again=False, purge=False)
            self._cache.put(user_id, None)
        return value

    def forget_everybody(self) -> None:
        """Empty the cache of snapshots."""
        self._cache.clear()

    def _library(self, user_id: str, snapshot: Snapshot, cached: Cached | None) -> Library:
        gallery = cached.gallery if cached and cached.snapshot is snapshot else None
        return Library(user_id, State(snapshot), self._policy, gallery)

    def _commit(self, library: Library, snapshot: Snapshot, comes_again: bool, purge: bool) -> Snapshot:
        store, user_id, state = self.store, library.user_id, library.state
        store.raise_format()
        if snapshot.is_migrated:
            store.outbox.migrate(user_key(user_id))
        if not purge and (not comes_again or library.wants_purge or library.wants_retrain(thorough=False)):
            is_backfill = self._is_backfill and not library.wants_purge
            store.outbox.add(user_id, state.revision + 1, state.user.partition, is_backfill=is_backfill)
        return store.log(user_id).append(snapshot, state, purge=purge)

    def _keep(self, library: Library, snapshot: Snapshot, current_at_s: float) -> None:
        is_stored = library.state.user.user_id is not None
        self._cache.put(
            library.user_id, Cached(snapshot, library.predictor.gallery, current_at_s) if is_stored else None
        )

    def _lock(self, user_id: str) -> threading.RLock:
        with self._locking:
            return self._locks.setdefault(user_id, threading.RLock())


def _after_yielding(log: CommitLog) -> Listing:
    deadline_s = time.monotonic() + MAX_YIELD_S
    while (listing := log.listing()).has_waiting_writer:
        if time.monotonic() >= deadline_s:
            log.set_waiting(False)
            break
        time.sleep(_YIELD_POLL_S)
    return listing
