"""Sends users' records to a sink, each at least once, and remembers which have gone."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from personrec.contract.events import Event, erases
from personrec.contract.records import Record
from personrec.library.library import Library
from personrec.library.records import changed_since
from personrec.users.applying import Applier, Delivery, Outcome

Send = Callable[[Sequence[Record]], None]
MAX_RECORDS_PER_SEND = 1_000
"""A send is one transaction, which the broker gives only so long."""


class Offsets(NamedTuple):
    """Where a batch of events lies in the topic."""

    partition: int
    first: int
    last: int


class Publisher:
    """Its methods may be repeated after any fault. The caller keeps one user out of two calls at once."""

    def __init__(self, applier: Applier) -> None:
        self._applier, self._writer = applier, applier.writer
        self._sent: dict[str, range] = {}
        """For users with work pending: the revisions whose records have been sent."""

    def apply(self, user_id: str, events: Sequence[Event], offsets: Offsets | None) -> Outcome:
        """Commit the events. Send the outcome's records, and then call `send_rest`."""

        def after(library: Library) -> int:
            state, user = library.state, library.state.user
            wanted = state.revision
            if offsets:
                is_known = user.partition == offsets.partition
                # An erasure may have overtaken other events, so its offset says nothing of theirs.
                if user.unsent_from and (
                    not is_known or offsets.first <= user.offset or any(map(erases, events))
                ):
                    wanted = user.unsent_from - 1
            wanted = self._unsent_after(user_id, wanted)
            if offsets and state.changed and user.user_id:
                offset = max(offsets.last, user.offset) if is_known else offsets.last
                state.user = replace(user, partition=offsets.partition, offset=offset, unsent_from=wanted + 1)
            return wanted

        return self._applier.apply(
            user_id, events, Delivery(after, MAX_RECORDS_PER_SEND, offsets is not None)
        )

    def send_rest(self, user_id: str, outcome: Outcome, send: Send, remember: bool) -> None:
        """Once the outcome's own records are sent. To `remember` that, call `forget` later."""
        self._send_all(user_id, outcome.more, send)
        if outcome.readable and (remember or user_id in self._sent):
            self._note(user_id, outcome.after, outcome.revision)

    def publish(self, user_id: str, send: Send, after: int) -> int:
        """Send the records since a revision that have not gone yet. Returns the revision reached."""
        after = self._unsent_after(user_id, after)
        revision, changed = self._writer.query(
            user_id, lambda library: (library.state.revision, changed_since(library.state, after))
        )
        self._send_all(user_id, changed, send)
        self._note(user_id, after, revision)
        return revision

    def forget(self, user_id: str) -> None:
        self._sent.pop(user_id, None)

    def _unsent_after(self, user_id: str, wanted: int) -> int:
        sent = self._sent.get(user_id)
        return sent.stop - 1 if sent is not None and sent.start <= wanted + 1 else wanted

    def _note(self, user_id: str, after: int, revision: int) -> None:
        earlier = self._sent.get(user_id)
        self._sent[user_id] = range(
            after + 1 if earlier is None else min(after + 1, earlier.start), revision + 1
        )

    def _send_all(self, user_id: str, photo_ids: Sequence[str], send: Send) -> None:
        for start in range(0, len(photo_ids), MAX_RECORDS_PER_SEND):
            part = photo_ids[start : start + MAX_RECORDS_PER_SEND]
            send(self._writer.query(user_id, partial(Library.records, photo_ids=part)))
