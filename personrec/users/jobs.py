"""The work that follows a commit: retraining, and purging what was deleted."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

from personrec.contract.records import Erasure, Receipt
from personrec.library import forgetting
from personrec.library.library import Library
from personrec.library.state import User, digest
from personrec.recognition.links import LinkCache
from personrec.store.outbox import Entry
from personrec.users.writer import Writer


class UserStatus(NamedTuple):
    revision: int
    user: User
    wants_retrain: bool


def status(writer: Writer, user_id: str, thorough: bool) -> UserStatus:
    """It reads the latest commit, and no segment."""
    return writer.query(
        user_id, lambda each: UserStatus(each.state.revision, each.state.user, each.wants_retrain(thorough))
    )


def retrain(writer: Writer, user_id: str, thorough: bool) -> bool:
    """Retrain the user if that is due, and commit the names. Returns whether it was.

    It works on a snapshot, so events go on meanwhile, and it needs nothing to stay in memory.
    """
    links = LinkCache({}, {})
    retrained = writer.query(
        user_id, lambda library: library.wants_retrain(thorough) and library.predictor.retrain(links)
    )
    if retrained:
        writer.change(user_id, lambda library: library.predictor.adopt(retrained))
    return bool(retrained)


def finish(
    writer: Writer,
    user_id: str,
    thorough: bool,
    publish: Callable[[int], int],
    send: Callable[[list[Receipt]], None],
    found: Collection[Entry] = (),
    asked: Sequence[str] = (),
) -> bool:
    """Publish, purge, send receipts and clear the outbox, in that order. Returns whether nothing is pending.

    `publish` sends the records since a revision, and returns the revision that it has reached. `found` are
    entries that a scan has met. `asked` are erasures that will come again unless this succeeds: they get a
    receipt even if they were done before. Any other receipt stays pending until it has been sent.
    """
    store, log = writer.store, writer.store.log(user_id)
    revision, user, is_due = status(writer, user_id, thorough)
    entries = [*found, *store.outbox.of_user(user_id, user.partition)]
    sent = publish(
        min([revision + 1, user.purge_from or revision + 1, *(each.revision for each in entries)]) - 1
    )
    unasked = [each for each in user.pending_receipts if each not in asked]

    def purge(library: Library, receipts: Collection[str]) -> int:
        forgetting.purge(library.state, sent, receipts)
        forgetting.note_owner(library.state, user_id)
        return library.state.user.photos

    photos = user.photos
    if user.purge_from or len(unasked) < len(user.pending_receipts):
        photos = writer.change(user_id, partial(purge, receipts=asked), purge=True)
    if found or asked or unasked or any(each.revision < user.purged_at for each in entries):
        log.sweep(log.latest(), unfinished_too=True)  # An earlier try may have ended after its commit.
    if unasked:
        send(_receipts(user_id, unasked, photos))
        writer.change(user_id, partial(purge, receipts=unasked), purge=True)
    if not is_due:
        store.outbox.clear(entries, revision)
    send(_receipts(user_id, asked, photos))
    return not is_due


def _receipts(user_id: str, request_ids: Sequence[str], photos: int) -> list[Receipt]:
    return [
        Receipt(
            id=digest(user_id, request), data=Erasure(user_id=user_id, request_id=request, photos_kept=photos)
        )
        for request in dict.fromkeys(request_ids)
    ]
