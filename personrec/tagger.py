"""The one place that loads a user, applies events, commits and returns records."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

from personrec.contract.events import Event, PhotoUploaded, VersionRemoved, erases
from personrec.contract.records import Erasure, Receipt, Record
from personrec.errors import Failure, InputError
from personrec.library.clocks import time_of
from personrec.library.effects import key_of, photo_of
from personrec.library.extraction import Extraction, Read, Request, Result
from personrec.library.library import Library, Policy
from personrec.library.state import BEFORE_ALL, digest
from personrec.library.versions import ListVersions, no_bucket, resolved
from personrec.recognition.recogniser import Retrained, Snapshot
from personrec.store.cache import LibraryCache, Loaded
from personrec.store.commit_file import UnreadableStoreError
from personrec.store.history import ConflictError
from personrec.store.store import Store

Value = TypeVar("Value")


@dataclass(frozen=True, slots=True)
class Outcome:
    revision: int
    records: Sequence[Record] = ()
    failures: Mapping[int, Failure] = field(default_factory=dict)
    """By the event's index."""
    dropped: Mapping[str, int] = field(default_factory=dict)
    """How many events were left out for lack of consent, or as older than a removal, by reason."""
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


class Tagger:
    """Thread-safe. Several taggers may share a store: whoever loses a commit loads and applies again.

    `sent` is the revision through which the caller has delivered a user's records. Without it,
    the store's marks say what is unsent. `partition` is noted in marks, for the owner to find them.
    """

    def __init__(
        self,
        store: Store,
        read: Read,
        policy: Policy,
        cache_bytes: int = 2**30,
        list_versions: ListVersions = no_bucket,
    ) -> None:
        self.store = store
        self.read = read
        self._policy = replace(policy, tuning=store.tuning)
        self._cache = LibraryCache(cache_bytes)
        self._list_versions = list_versions

    def apply(
        self, user_id: str, events: Sequence[Event], sent: int | None = None, partition: int | None = None
    ) -> Outcome:
        """Apply one user's events in order, in one commit."""
        results: dict[Request, Result] = {}  # Kept across conflicts, so nothing is extracted twice.

        def change(loaded: Loaded) -> Outcome:
            after = self._sent(loaded, sent)
            reviews = Counter[str](filter(None, map(loaded.library.review_in, events)))
            failures, dropped = self._apply(loaded.library, events, results)
            self._commit(loaded, partition)
            extracted = sum(isinstance(result, Extraction) for result in results.values())
            return replace(
                _outcome(loaded.library, after),
                failures=failures,
                dropped=dropped,
                reviews=reviews,
                extracted=extracted,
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

    def edit(self, user_id: str, edit: Callable[[Library], Value]) -> Value:
        """Change the user's library in one commit. `edit` runs again if another writer was first."""

        def change(loaded: Loaded) -> Value:
            value = edit(loaded.library)
            self._commit(loaded, None)
            return value

        return self._change(user_id, change)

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

        def change(loaded: Loaded) -> Outcome:
            library, after = loaded.library, self._sent(loaded, sent)
            if retraining.token is library.naming.token and library.adopt(retrained, retraining.revision):
                self._commit(loaded, partition, compact=False)
            return _outcome(library, after)

        return self._change(user_id, change)

    def tidy(
        self,
        user_id: str,
        sent: int,
        thorough: bool,
        send: Callable[[list[Receipt]], None],
        partition: int | None = None,
        asked: Sequence[str] = (),
    ) -> bool:
        """Once the records through `sent` are delivered: purge deleted bytes, send receipts, clear the marks.

        Returns False if newer records must be delivered first. `asked` are erasures that will come again
        unless this succeeds. They get a receipt even if they were done before, and nothing is kept of them
        by then. Any other receipt stays owed, with the user's id, until it has been sent.
        """

        def change(loaded: Loaded) -> bool:
            library, user = loaded.library, loaded.library.state.user
            if library.state.revision != sent:
                return False
            unasked = tuple(dict.fromkeys(each for each in user.receipts_owed if each not in asked))
            if user.purge_owed or unasked != user.receipts_owed:
                library.purge(unasked)
                self._commit(loaded, partition, rewrite=True)
            else:
                loaded.history.sweep()
            if unasked:
                send(_receipts(library, unasked))
                library.purge()
                self._commit(loaded, partition, rewrite=True)
            if not library.wants_retrain(thorough):
                erased = bool(asked or unasked) and not library.state.uploads
                self.store.marks.clear(user_id, library.state.revision, erased=erased)
            send(_receipts(library, asked))
            return True

        return self._change(user_id, change)

    def forget_everybody(self) -> None:
        """Empty the cache of libraries."""
        self._cache.clear()

    def _apply(
        self, library: Library, given: Sequence[Event], results: dict[Request, Result]
    ) -> tuple[dict[int, Failure], Counter[str]]:
        """Returns each failure by its event's index, and the count of dropped events by reason."""
        events: dict[int, Event] = {}
        dropped = Counter[str]()
        failures: dict[int, Failure] = {}
        unread: dict[str, Failure] = {}

        def catch_up() -> None:
            requests = library.requests()
            if new := [request for request in requests if request not in results]:
                results.update(zip(new, self.read(new), strict=True))
            for request in requests:
                library.accept(request, result := results[request])
                if isinstance(result, Failure):
                    unread[request.photo_id] = result
            library.recognise()

        for index, sent in enumerate(given):
            event = (
                resolved(sent, library.state, self._list_versions)
                if isinstance(sent, VersionRemoved)
                else sent
            )
            if isinstance(event, Failure):
                failures[index] = event
            if event is None or isinstance(event, Failure):
                continue
            if library.depends_on_pending(event):
                catch_up()
            try:
                if reason := library.apply(event):
                    dropped[reason] += 1
                else:
                    events[index] = event
            except InputError as error:
                failures[index] = error.failure
        catch_up()
        for index, event in events.items():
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
        return failures, dropped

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
        fresh = [
            erases(event)
            and key_of(event) not in state.events
            and (floor == BEFORE_ALL or time_of(event) > floor[0])
            for event in events
        ]
        state.events.clear()
        if not any(fresh):
            return refused
        start, after = fresh.index(True), state.revision
        failures = dict.fromkeys(range(start), failure)
        loaded = Loaded(Library(user_id, state, self._policy), history)
        later, dropped = self._apply(loaded.library, events[start:], {})
        try:
            self._commit(loaded, partition, rewrite=True)
        except ConflictError:
            return self.apply(user_id, events, None, partition)
        failures |= {start + index: failure for index, failure in later.items()}
        return replace(_outcome(loaded.library, after), failures=failures, dropped=dropped)

    def _sent(self, loaded: Loaded, sent: int | None) -> int:
        if sent is not None:
            return sent
        marked = [
            mark.revision - 1 for mark in self.store.marks.of_user(loaded.library.user_id) if mark.revision
        ]
        return min([loaded.library.state.revision, *marked])

    def _commit(
        self, loaded: Loaded, partition: int | None, *, compact: bool = True, rewrite: bool = False
    ) -> None:
        state = loaded.library.state
        if state.changed:
            self.store.marks.add(loaded.library.user_id, state.revision + 1, partition)
            loaded.history.append(state, compact=compact, rewrite=rewrite)

    def _change(self, user_id: str, change: Callable[[Loaded], Value]) -> Value:
        while True:
            try:
                with self._checked_out(user_id) as loaded:
                    return change(loaded)
            except ConflictError:
                continue

    @contextmanager
    def _checked_out(self, user_id: str) -> Iterator[Loaded]:
        """A library leaves the cache while in use, so that one half-changed by an error is never seen."""
        loaded = self._cache.take(user_id)
        if loaded is None or not loaded.is_current():
            history, asked_s = self.store.history(user_id), time.monotonic()
            loaded = Loaded(Library(user_id, history.load(), self._policy), history, current_at_s=asked_s)
        yield loaded
        if loaded.library.state.user.user_id:
            self._cache.put(loaded)


def _receipts(library: Library, request_ids: Sequence[str]) -> list[Receipt]:
    user_id, kept = library.user_id, len(library.state.uploads)
    return [
        Receipt(
            id=digest(user_id, request), data=Erasure(user_id=user_id, request_id=request, photos_kept=kept)
        )
        for request in dict.fromkeys(request_ids)
    ]


def _outcome(library: Library, after_revision: int) -> Outcome:
    state = library.state
    return Outcome(state.revision, library.records(after_revision))
