"""Messages read ahead, in a queue for each user. Users are served round robin, so imports delay nobody."""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

from personrec.contract.events import PhotoUploaded, erases
from personrec_services.shard.messages import Message, StoreJob, StreamError, Unusable
from personrec_services.shard.user_queue import Footprint, UserQueue

MAX_MESSAGES = 20_000
"""Held as objects; the compressed part of a long queue counts only towards MAX_BYTES."""
MAX_BYTES = 64 * 2**20
_BATCH_MESSAGES = 256
# The photos in a batch follow the extractors' pace, so that it takes a few seconds on any hardware.
_BATCH_S = (2.0, 6.0)
_MIN_BATCH_PHOTOS = 4


@dataclass(frozen=True, slots=True)
class Batch:
    """Consecutive messages of one user and one partition."""

    user_id: str
    partition: int
    messages: list[Message]


class Backlog:
    """Thread-safe. A user has at most one batch in progress, and none while held."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queues: dict[str, UserQueue] = {}
        self._in_progress: dict[str, Batch] = {}
        self._ready: OrderedDict[str, None] = OrderedDict()
        self._busy: set[str] = set()
        self._wanted: set[str] = set()
        self._next_offsets: dict[int, int] = {}
        self._footprint = Footprint()
        self._batch_photos = _MIN_BATCH_PHOTOS
        self._closed = False

    @property
    def has_room(self) -> bool:
        return self._footprint.messages < MAX_MESSAGES and self._footprint.size_bytes < MAX_BYTES

    @property
    def is_empty(self) -> bool:
        with self._changed:
            return not (self._queues or self._in_progress)

    def has_waiting(self, user_id: str) -> bool:
        """Whether the user has queued messages, apart from a batch in progress."""
        return user_id in self._queues

    def add(self, messages: Iterable[Message]) -> None:
        with self._changed:
            for message in messages:
                if (user_id := message.user_id) not in self._queues:
                    self._queues[user_id] = UserQueue(self._footprint)
                self._queues[user_id].add(message)
                self._next_offsets[message.partition] = message.position.offset + 1
                self._offer(user_id)
            if self._ready:
                self._changed.notify_all()

    def take(self) -> Batch | None:
        """Waits for the next user's batch. Returns None once closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._ready or self._closed)
            if self._closed:
                return None
            user_id, _ = self._ready.popitem(last=False)
            self._busy.add(user_id)
            queue = self._queues[user_id]
            messages = [queue.pop()]
            photos = _photos(messages)
            while queue and len(messages) < _BATCH_MESSAGES and _may_follow(messages[-1], queue.peek()):
                if (photos := photos + _photos([queue.peek()])) > self._batch_photos:
                    break
                messages.append(queue.pop())
            if not queue:
                del self._queues[user_id]
            batch = self._in_progress[user_id] = Batch(user_id, messages[0].partition, messages)
            return batch

    def finish(self, batch: Batch, seconds: float) -> None:
        with self._changed:
            del self._in_progress[batch.user_id]
            self._footprint.remove(batch.messages)
            if seconds > _BATCH_S[1]:
                self._batch_photos = max(self._batch_photos // 2, _MIN_BATCH_PHOTOS)
            elif seconds < _BATCH_S[0] and _photos(batch.messages) >= self._batch_photos:
                self._batch_photos = min(self._batch_photos * 2, _BATCH_MESSAGES)
            self._release(batch.user_id)

    @contextmanager
    def holding(self, user_id: str) -> Iterator[None]:
        """Waits for the user's batch in progress, and starts no other until the block ends."""
        with self._changed:
            self._wanted.add(user_id)
            self._ready.pop(user_id, None)
            self._changed.wait_for(lambda: user_id not in self._busy or self._closed)
            self._wanted.discard(user_id)
            if self._closed:
                raise StreamError("The shard has left its partitions.")
            self._busy.add(user_id)
        try:
            yield
        finally:
            with self._changed:
                self._release(user_id)

    def offsets(self) -> dict[int, int]:
        """Returns each partition's lowest offset that is not finished."""
        with self._changed:
            lowest = dict(self._next_offsets)
            taken = (
                (message.partition, message.position.offset)
                for batch in self._in_progress.values()
                for message in batch.messages
            )
            for partition, offset in chain(taken, *(queue.offsets() for queue in self._queues.values())):
                lowest[partition] = min(lowest[partition], offset)
            return lowest

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _release(self, user_id: str) -> None:
        self._busy.discard(user_id)
        self._offer(user_id)
        if user_id in self._ready or user_id in self._wanted:
            self._changed.notify_all()

    def _offer(self, user_id: str) -> None:
        if user_id in self._queues and user_id not in self._busy and user_id not in self._wanted:
            self._ready[user_id] = None


def _photos(messages: Iterable[Message]) -> int:
    return sum(isinstance(message.content, PhotoUploaded) for message in messages)


def _may_follow(last: Message, following: Message) -> bool:
    """An erasure ends its batch, so that its receipt counts no later upload as kept."""
    if isinstance(last.content, StoreJob) or isinstance(following.content, StoreJob):
        return False
    return last.partition == following.partition and (
        isinstance(last.content, Unusable) or not erases(last.content)
    )
