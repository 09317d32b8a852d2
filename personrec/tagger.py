"""The one place that loads a user, applies events, commits and returns records."""

import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

from personrec.contract.events import Event, PhotoUploaded, erases
from personrec.contract.records import Erasure, Receipt, Record
from personrec.errors import Failure, InputError
from personrec.library.effects import photo_of, time_of
from personrec.library.extraction import Extraction, Read, Request, Result
from personrec.library.library import Library, Policy
from personrec.library.state import BEFORE_ALL, digest
from personrec.recognition.recogniser import Retrained, Snapshot
from personrec.store.commit_file import UnreadableStoreError
from personrec.store.history import ConflictError, History
from personrec.store.store import Store

Value = TypeVar("Value")
_UPGRADE_PHOTOS_PER_COMMIT = 64


@dataclass(frozen=True, slots=True)
class Outcome:
    revision: int
    records: Sequence[Record] = ()
    failures: Mapping[int, Failure] = field(default_factory=dict)
    """By the event's index."""
    reviews: Mapping[str, int] = field(default_factory=dict)
    """How many suggestions these events accepted or rejected."""
    extracted: int = 0
    readable: bool = True
    """False if the user's files are damaged or too new, so that nothing was applied."""


@dataclass(frozen=True, slots=True)
class Retraining:
    """A retraining under way: `snapshot` goes to `recogniser.retrain`, anywhere."""

    snapshot: Snapshot
    revision: int
    token: object


@dataclass(slots=True)
class _Loaded:
    library: Library
    history: History
    nbytes: int = 0


class Tagger:
    """Thread-safe. Several taggers may share a store: whoever loses a commit loads and applies again.

    `sent` is the revision through which the caller has delivered a user's records. Without it,
    the store's marks say what is unsent. `partition` is noted in marks, for the owner to find them.
    """

    def __init__(self, store: Store, read: Read, policy: Policy, cache_bytes: int = 2**30) -> None:
        self.store = store
        self._read = read
        self._policy = replace(policy, tuning=store.tuning)
        self._cache: OrderedDict[str, _Loaded] = OrderedDict()
        self._free_bytes = cache_bytes
        self._lock = threading.Lock()

    def apply(
        self, user_id: str, events: Sequence[Event], sent: int | None = None, partition: int | None = None
    ) -> Outcome:
        """Apply one user's events in order, in one commit."""
        results: dict[Request, Result] = {}  # Kept across conflicts, so nothing is extracted twice.

        def change(loaded: _Loaded) -> Outcome:
            after = self._sent(loaded, sent)
            reviews = Counter[str](filter(None, map(loaded.library.review_in, events)))
            failures = self._apply(loaded.library, events, results)
            self._commit(loaded, partition)
            extracted = sum(isinstance(result, Extraction) for result in results.values())
            return replace(
                _outcome(loaded.library, after), failures=failures, reviews=reviews, extracted=extracted
            )

        if any(event.data.user_id != user_id for event in events):
            raise ValueError("Every event must belong to the user given.")
        try:
            return self._change(user_id, change)
        except UnreadableStoreError as error:
            if not events:
                raise
            return self._apply_to_unreadable(user_id, events, error.failure, partition)

    def view(self, user_id: str, look: Callable[[Library], Value]) -> Value:
        """Read from the user's current library. `look` must not change or keep it."""
        return self._change(user_id, lambda loaded: look(loaded.library))

    def begin_retraining(self, user_id: str, thorough: bool) -> Retraining | None:
        """None if none is due. With `thorough`, any change at all makes one due."""

        def begin(library: Library) -> Retraining | None:
            if not library.wants_retrain(thorough):
                return None
            return Retraining(library.naming.snapshot(), library.state.revision, library.naming.token)

        return self.view(user_id, begin)

    def adopt(
        self,
        user_id: str,
        retraining: Retraining,
        retrained: Retrained,
        sent: int | None = None,
        partition: int | None = None,
    ) -> Outcome:
        """Commit a retraining's names. One that came too late changes nothing, and another stays due."""

        def change(loaded: _Loaded) -> Outcome:
            library, after = loaded.library, self._sent(loaded, sent)
            if retraining.token is library.naming.token and library.adopt(retrained, retraining.revision):
                self._commit(loaded, partition, compact=False)
            return _outcome(library, after)

        return self._change(user_id, change)

    def tidy(
        self, user_id: str, sent: int, thorough: bool, partition: int | None = None, asked: Sequence[str] = ()
    ) -> list[Receipt] | None:
        """Once the records through `sent` are delivered: purge deleted bytes, and clear the marks.

        Returns the receipts now due, or None if newer records must be delivered first. The erasures in
        `asked` get one even if they were done before: the first may have been lost in a crash.
        """

        def change(loaded: _Loaded) -> list[Receipt] | None:
            library, user = loaded.library, loaded.library.state.user
            if library.state.revision != sent:
                return None
            requests = dict.fromkeys([*user.receipts_owed, *asked])
            if user.purge_owed:
                library.purge()
                self._commit(loaded, partition, rewrite=True)
            else:
                loaded.history.sweep()
            kept = len(library.state.uploads)
            if not library.wants_retrain(thorough):
                self.store.marks.clear(user_id, library.state.revision, erased=bool(requests) and not kept)
            return [
                Receipt(
                    id=digest(user_id, request),
                    data=Erasure(user_id=user_id, request_id=request, photos_kept=kept),
                )
                for request in requests
            ]

        return self._change(user_id, change)

    def upgrade(
        self, user_id: str, cue_versions: dict[str, str], on_result: Callable[[Request, Result], None]
    ) -> None:
        """Read again every photo with other cues, then switch the user over in one commit."""
        tried: set[tuple[str, str]] = set()

        def untried(library: Library) -> list[Request]:
            return [
                wanted
                for wanted in library.stale(cue_versions)
                if (wanted.photo_id, wanted.origin) not in tried
            ]

        def stage(loaded: _Loaded) -> None:
            for request, result in results:
                if isinstance(result, Extraction):
                    loaded.library.stage(request, result)
            self._commit(loaded, None)

        def switch(loaded: _Loaded) -> None:
            loaded.library.switch(cue_versions)
            self._commit(loaded, None)

        while stale := self.view(user_id, untried):
            for start in range(0, len(stale), _UPGRADE_PHOTOS_PER_COMMIT):
                requests = stale[start : start + _UPGRADE_PHOTOS_PER_COMMIT]
                results = list(zip(requests, self._read(requests), strict=True))
                self._change(user_id, stage)
                for request, result in results:
                    tried.add((request.photo_id, request.origin))
                    on_result(request, result)
        self._change(user_id, switch)

    def forget_everybody(self) -> None:
        """Empty the cache of libraries."""
        with self._lock:
            self._free_bytes += sum(loaded.nbytes for loaded in self._cache.values())
            self._cache.clear()

    def _apply(
        self, library: Library, events: Sequence[Event], results: dict[Request, Result]
    ) -> dict[int, Failure]:
        failures: dict[int, Failure] = {}
        unread: dict[str, Failure] = {}

        def catch_up() -> None:
            requests = library.requests()
            if new := [request for request in requests if request not in results]:
                results.update(zip(new, self._read(new), strict=True))
            for request in requests:
                library.accept(request, result := results[request])
                if isinstance(result, Failure):
                    unread[request.photo_id] = result
            library.recognise()

        for index, event in enumerate(events):
            if library.depends_on_pending(event):
                catch_up()
            try:
                library.apply(event)
            except InputError as error:
                failures[index] = error.failure
        catch_up()
        for index, event in enumerate(events):
            photo_id = photo_of(event) or ""
            stored = library.failure_of(photo_id)
            if isinstance(event, PhotoUploaded) and stored:
                failures[index] = stored
            elif (
                event.type == "person.tagged"
                and not stored
                and library.has_loose_tags(photo_id)
                and photo_id in unread
            ):
                failures[index] = unread[photo_id]
        return failures

    def _apply_to_unreadable(
        self, user_id: str, events: Sequence[Event], failure: Failure, partition: int | None
    ) -> Outcome:
        """Every event fails, unless an erasure lets the user start afresh."""
        refused = Outcome(0, failures=dict.fromkeys(range(len(events)), failure), readable=False)
        if failure.reason != "store_damaged" or not any(map(erases, events)):
            return refused
        history = self.store.history(user_id)
        state = history.salvage()
        # An erasure from before the last one is a replay, and must not take what came after it.
        floor = state.user.floor
        fresh = [erases(event) and (floor == BEFORE_ALL or time_of(event) > floor[0]) for event in events]
        if not any(fresh):
            return refused
        start, after = fresh.index(True), state.revision
        failures = dict.fromkeys(range(start), failure)
        loaded = _Loaded(Library(user_id, state, self._policy), history)
        later = self._apply(loaded.library, events[start:], {})
        try:
            self._commit(loaded, partition, rewrite=True)
        except ConflictError:
            return self.apply(user_id, events, None, partition)
        failures |= {start + index: failure for index, failure in later.items()}
        return replace(_outcome(loaded.library, after), failures=failures)

    def _sent(self, loaded: _Loaded, sent: int | None) -> int:
        if sent is not None:
            return sent
        marked = [
            mark.revision - 1 for mark in self.store.marks.of_user(loaded.library.user_id) if mark.revision
        ]
        return min([loaded.library.state.revision, *marked])

    def _commit(
        self, loaded: _Loaded, partition: int | None, *, compact: bool = True, rewrite: bool = False
    ) -> None:
        state = loaded.library.state
        if state.changed:
            self.store.marks.add(loaded.library.user_id, state.revision + 1, partition)
            loaded.history.append(state, compact=compact, rewrite=rewrite)

    def _change(self, user_id: str, change: Callable[[_Loaded], Value]) -> Value:
        while True:
            try:
                with self._checked_out(user_id) as loaded:
                    return change(loaded)
            except ConflictError:
                continue

    @contextmanager
    def _checked_out(self, user_id: str) -> Iterator[_Loaded]:
        """A library leaves the cache while in use, so that one half-changed by an error is never seen."""
        with self._lock:
            loaded = self._cache.pop(user_id, None)
            self._free_bytes += loaded.nbytes if loaded else 0
        if loaded is None or loaded.history.head() != loaded.library.state.revision:
            history = self.store.history(user_id)
            loaded = _Loaded(Library(user_id, history.load(), self._policy), history)
        yield loaded
        loaded.nbytes = loaded.library.nbytes
        with self._lock:
            if loaded.library.state.user.user_id and user_id not in self._cache:
                self._cache[user_id] = loaded
                self._free_bytes -= loaded.nbytes
            while self._free_bytes < 0 and len(self._cache) > 1:
                self._free_bytes += self._cache.popitem(last=False)[1].nbytes


def _outcome(library: Library, after_revision: int) -> Outcome:
    state = library.state
    return Outcome(state.revision, library.records(after_revision))
