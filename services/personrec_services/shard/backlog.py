"""Messages read ahead, in a queue for each user. Users take turns, so an import delays nobody else."""

import threading
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from personrec.contract.events import PhotoUploaded, erases
from personrec_services.shard.messages import Message, StoreJob, StreamError, Unusable

MAX_MESSAGES = 20_000
MAX_BYTES = 64 * 2**20
_BATCH_MESSAGES = 256
# The photos in a turn follow the extractors' pace, so that a turn takes a few seconds on any hardware.
_BATCH_S = (2.0, 6.0)
_MIN_BATCH_PHOTOS = 4


@dataclass(frozen=True, slots=True)
class Batch:
    """Consecutive messages of one user and one partition."""

    user_id: str
    partition: int
    messages: list[Message]


class Backlog:
    """Thread-safe. A user is never in two turns or holds at once."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queues: dict[str, deque[Message]] = {}
        self._ready: OrderedDict[str, None] = OrderedDict()
        self._busy: set[str] = set()
        self._wanted: set[str] = set()
        self._unfinished: dict[int, OrderedDict[int, None]] = defaultdict(OrderedDict)
        self._next_offsets: dict[int, int] = {}
        self._count = self._bytes = 0
        self._batch_photos = _MIN_BATCH_PHOTOS
        self._closed = False

    @property
    def has_room(self) -> bool:
        return self._count < MAX_MESSAGES and self._bytes < MAX_BYTES

    @property
    def is_empty(self) -> bool:
        return not self._count

    def add(self, messages: Iterable[Message]) -> None:
        with self._changed:
            for message in messages:
                self._queues.setdefault(message.user_id, deque()).append(message)
                self._unfinished[message.partition][message.position.offset] = None
                self._next_offsets[message.partition] = message.position.offset + 1
                self._count += 1
                self._bytes += message.size_bytes
                self._offer(message.user_id)
            if self._ready:
                self._changed.notify_all()

    def take(self) -> Batch | None:
        """Waits for a turn; None once closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._ready or self._closed)
            if self._closed:
                return None
            user_id, _ = self._ready.popitem(last=False)
            self._busy.add(user_id)
            queue = self._queues[user_id]
            messages = [queue.popleft()]
            photos = _photos(messages)
            while queue and len(messages) < _BATCH_MESSAGES and _may_follow(messages[-1], queue[0]):
                if (photos := photos + _photos([queue[0]])) > self._batch_photos:
                    break
                messages.append(queue.popleft())
            if not queue:
                del self._queues[user_id]
            return Batch(user_id, messages[0].partition, messages)

    def finish(self, batch: Batch, seconds: float) -> None:
        with self._changed:
            for message in batch.messages:
                self._unfinished[batch.partition].pop(message.position.offset, None)
                self._count -= 1
                self._bytes -= message.size_bytes
            if seconds > _BATCH_S[1]:
                self._batch_photos = max(self._batch_photos // 2, _MIN_BATCH_PHOTOS)
            elif seconds < _BATCH_S[0] and _photos(batch.messages) >= self._batch_photos:
                self._batch_photos = min(self._batch_photos * 2, _BATCH_MESSAGES)
            self._release(batch.user_id)

    @contextmanager
    def holding(self, user_id: str) -> Iterator[None]:
        """Keep a user out of turns for a moment, ahead of their own queue."""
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
        """For each partition, the lowest offset that is not finished."""
        with self._changed:
            return {
                number: next(iter(self._unfinished[number]), end)
                for number, end in self._next_offsets.items()
            }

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
    """An erasure ends its turn, so that its receipt speaks of an empty library."""
    if isinstance(last.content, StoreJob) or isinstance(following.content, StoreJob):
        return False
    return last.partition == following.partition and (
        isinstance(last.content, Unusable) or not erases(last.content)
    )
