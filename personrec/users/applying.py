"""Applies a batch of one user's events in one commit, reading their photos on the way."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from personrec.contract.events import Event, PhotoUploaded, VersionRemoved, erases
from personrec.contract.records import Record
from personrec.errors import Failure, InputError
from personrec.library.clocks import time_of
from personrec.library.effects import key_of, photo_of
from personrec.library.extraction import Extraction, Read, Request, Result
from personrec.library.library import Library
from personrec.library.records import changed_since
from personrec.library.state import BEFORE_ALL
from personrec.library.versions import ListVersions, no_bucket, resolved
from personrec.store.files import UnreadableStoreError
from personrec.store.log import ConflictError
from personrec.users.writer import Writer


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
    after: int = 0
    """The records are those that have changed since this revision."""
    more: Sequence[str] = ()
    """The photos whose records were beyond the limit."""
    retrainings: int = 0
    """A small library's, which are part of the commit."""
    is_pending: bool = False
    """Whether a retraining or a purge should follow."""


@dataclass(frozen=True, slots=True)
class Delivery:
    """For a caller who sends the records on."""

    after: Callable[[Library], int]
    """Given the library with the events applied: the revision since which records are wanted."""
    max_records: int
    comes_again: bool
    """Whether the events are delivered again unless their records are sent."""


@dataclass(frozen=True, slots=True)
class Applier:
    writer: Writer
    read: Read
    list_versions: ListVersions = no_bucket

    def apply(self, user_id: str, events: Sequence[Event], delivery: Delivery | None = None) -> Outcome:
        if any(event.data.user_id != user_id for event in events):
            raise ValueError("Every event must belong to the user given.")
        results: dict[Request, Result] = {}  # Kept across conflicts, so that nothing is extracted twice.
        revisions: list[int] = []  # A try that seemed to lose may have won, so its records count too.

        def edit(library: Library, start: int = 0) -> Outcome:
            state, retrainings = library.state, library.state.user.retrainings
            reviews = Counter[str](filter(None, map(library.review_in, events)))
            failures, dropped = self._apply(library, dict(list(enumerate(events))[start:]), results)
            revisions.append(delivery.after(library) if delivery else state.revision)
            changed = changed_since(state, min(revisions))
            most = delivery.max_records if delivery else len(changed)
            return Outcome(
                state.revision + state.changed,
                library.records(changed[:most]),
                failures,
                dropped,
                reviews,
                sum(isinstance(result, Extraction) for result in results.values()),
                after=min(revisions),
                more=changed[most:],
                retrainings=state.user.retrainings - retrainings,
                is_pending=library.wants_purge or library.wants_retrain(thorough=False),
            )

        while True:
            try:
                return self.writer.change(user_id, edit, comes_again=bool(delivery and delivery.comes_again))
            except UnreadableStoreError as error:
                try:
                    return self._erase_damaged(user_id, events, error.failure, edit)
                except ConflictError:
                    continue

    def _erase_damaged(
        self, user_id: str, events: Sequence[Event], failure: Failure, edit: Callable[[Library, int], Outcome]
    ) -> Outcome:
        """Every event fails, unless an erasure lets the user start afresh."""
        refused = Outcome(0, failures=dict.fromkeys(range(len(events)), failure), readable=False)
        if failure.reason != "store_damaged" or not any(map(erases, events)):
            return refused

        def erase(library: Library) -> Outcome:
            # An erasure from before the last one is a replay, and must not take what came after it.
            state, watermark = library.state, library.state.user.erasure_watermark
            for start, event in enumerate(events):
                is_new = watermark == BEFORE_ALL or time_of(event) > watermark.time_us
                if erases(event) and is_new and key_of(event) not in state.events:
                    state.events.clear()
                    outcome = edit(library, start)
                    return replace(
                        outcome, failures={**dict.fromkeys(range(start), failure), **outcome.failures}
                    )
            return refused

        return self.writer.restart(user_id, erase)

    def _apply(
        self, library: Library, given: Mapping[int, Event], results: dict[Request, Result]
    ) -> tuple[dict[int, Failure], Counter[str]]:
        """Returns each failure by its event's index, and the count of dropped events by reason."""
        applied: dict[int, Event] = {}
        dropped = Counter[str]()
        failures: dict[int, Failure] = {}
        unread: dict[str, Failure] = {}

        def extract() -> None:
            requests = library.plan_extractions()
            if new := [request for request in requests if request not in results]:
                results.update(zip(new, self.read(new), strict=True))
            for request in requests:
                library.accept(request, result := results[request])
                if isinstance(result, Failure):
                    unread[request.photo_id] = result

        for index, sent in given.items():
            event = (
                resolved(sent, library.state, self.list_versions)
                if isinstance(sent, VersionRemoved)
                else sent
            )
            if isinstance(event, Failure):
                failures[index] = event
            if event is None or isinstance(event, Failure):
                continue
            if library.depends_on_extraction(event):
                extract()
            try:
                if reason := library.apply(event):
                    dropped[reason] += 1
                else:
                    applied[index] = event
            except InputError as error:
                failures[index] = error.failure
        extract()
        library.recognise()
        for index, event in applied.items():
            photo_id = photo_of(event) or ""
            if isinstance(event, PhotoUploaded) and (stored := library.failure_of(photo_id)):
                failures[index] = stored
            elif event.type == "person.tagged" and photo_id in unread and _awaits_reading(library, photo_id):
                failures[index] = unread[photo_id]
        return failures, dropped


def _awaits_reading(library: Library, photo_id: str) -> bool:
    """Whether a photo that was read before must be read again for a tagged box."""
    return not library.failure_of(photo_id) and library.has_loose_tags(photo_id)
