"""Finds the users for whom a crash or another writer has left work in the outbox."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress

from personrec.library.state import State
from personrec.store.files import UnreadableStoreError
from personrec.store.log import CommitLog
from personrec.store.outbox import EVERYTHING, UNFINISHED, Entry
from personrec.store.store import Store
from personrec_services.shard.messages import Stream

_USERS_PER_CHECKPOINT = 1_000


def scan(
    store: Store, stream: Stream, is_backfill: bool, in_hand: Callable[[], set[str]]
) -> Iterator[tuple[str, int, list[Entry]]]:
    """Each of this stream's users, with their partition and entries. It lists only the stream's own queues.

    `in_hand` gives the keys of users who will be settled anyway, which clears their partition's entries.
    """
    for queue in store.outbox.queues():
        if queue.is_backfill != is_backfill or not stream.may_hold(queue):
            continue
        by_user = defaultdict(list)
        for entry in store.outbox.entries(queue):
            by_user[entry.key].append(entry)
        for key in by_user.keys() - (in_hand() if queue.is_partition else ()):
            if not (written := [entry for entry in by_user[key] if entry.revision != UNFINISHED]):
                store.outbox.clear(by_user[key], 0)
            if not written or (partition := stream.partition_of(written[0])) is None:
                continue
            log = CommitLog(store.blobs, key)
            with suppress(UnreadableStoreError):
                snapshot = log.latest()
                if user_id := State(snapshot).user.user_id:
                    yield user_id, partition, by_user[key]
                else:  # Erased, and a purge may have ended after its commit.
                    log.sweep(snapshot, unfinished_too=True)
                    store.outbox.clear(by_user[key], snapshot.revision)


def announce(store: Store) -> Iterator[None]:
    """Once: put all that a store held before it was served into the outbox. It yields after each user."""
    if (config := store.existing_config()).served:
        return
    for number, key in enumerate(
        (key for key in store.user_keys() if key > config.announced_through), start=1
    ):
        with suppress(UnreadableStoreError):
            user = State(CommitLog(store.blobs, key).latest()).user
            if user.user_id:
                store.outbox.add(user.user_id, EVERYTHING, user.partition, is_backfill=True)
        if number % _USERS_PER_CHECKPOINT == 0:
            store.remember(store.existing_config().model_copy(update={"announced_through": key}))
        yield
    store.remember(store.existing_config().model_copy(update={"served": True, "announced_through": ""}))
