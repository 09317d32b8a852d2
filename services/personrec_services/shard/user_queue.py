"""One user's queued messages. A long queue is compressed in memory, and an erasure may move up in it."""

import pickle
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, takewhile
from math import inf

import zstandard

from personrec.contract.events import erases
from personrec.library.clocks import DRIFT_US
from personrec_services.shard.messages import Message, StoreJob, Unusable

_CHUNK_MESSAGES = 256


@dataclass(slots=True)
class Footprint:
    """The memory that a backlog takes."""

    messages: int = 0
    """Those held as objects. Compressed ones count only towards the bytes."""
    size_bytes: int = 0

    def add(self, messages: Iterable[Message], sign: int = 1) -> None:
        for message in messages:
            self.messages += sign
            self.size_bytes += sign * message.size_bytes

    def remove(self, messages: Iterable[Message]) -> None:
        self.add(messages, -1)


@dataclass(frozen=True, slots=True)
class _Chunk:
    """Consecutive messages, compressed."""

    data: bytes
    lowest_offsets: dict[int, int]
    passable_after_s: float


class UserQueue:
    """Not thread-safe. A message that is popped stays in the footprint until the caller removes it."""

    def __init__(self, footprint: Footprint) -> None:
        self._footprint = footprint
        self._items: deque[Message | _Chunk] = deque()
        self._tail: list[Message] = []
        """The newest messages, until they fill a chunk."""

    def __bool__(self) -> bool:
        return bool(self._items or self._tail)

    def add(self, message: Message) -> None:
        """Appends, except that an erasure goes ahead of the events that it would erase anyway."""
        self._footprint.add([message])
        if (erased_s := _trusted_erasure_time_s(message)) is not None:
            self._flush_tail()
            passed = takewhile(lambda item: _passable_after_s(item) < erased_s, reversed(self._items))
            self._items.insert(len(self._items) - len(list(passed)), message)
            return
        self._tail.append(message)
        if len(self._tail) == _CHUNK_MESSAGES:
            self._flush_tail(compress=bool(self._items))

    def peek(self) -> Message:
        if not self._items:
            self._flush_tail()
        if isinstance(first := self._items[0], Message):
            return first
        messages: list[Message] = pickle.loads(zstandard.decompress(first.data))
        self._items.popleft()
        self._items.extendleft(reversed(messages))
        self._footprint.add(messages)
        self._footprint.size_bytes -= len(first.data)
        return messages[0]

    def pop(self) -> Message:
        message = self.peek()
        self._items.popleft()
        return message

    def offsets(self) -> Iterator[tuple[int, int]]:
        """Pairs of partition and offset, among which is the lowest queued offset of each partition."""
        for item in chain(self._items, self._tail):
            if isinstance(item, _Chunk):
                yield from item.lowest_offsets.items()
            else:
                yield item.partition, item.position.offset

    def _flush_tail(self, *, compress: bool = False) -> None:
        messages, self._tail = self._tail, []
        if not compress:
            self._items.extend(messages)
            return
        data = zstandard.compress(pickle.dumps(messages))
        offsets = {message.partition: message.position.offset for message in reversed(messages)}
        self._items.append(_Chunk(data, offsets, max(map(_passable_after_s, messages))))
        self._footprint.remove(messages)
        self._footprint.size_bytes += len(data)


def _trusted_erasure_time_s(message: Message) -> float | None:
    """None unless this is an erasure that counts at its own time. Any other counts in order of arrival."""
    event = message.content
    if isinstance(event, StoreJob | Unusable) or not erases(event) or not event.time:
        return None
    time_s = event.time.timestamp()
    return time_s if time_s <= time.time() and event.time <= (event._published or event.time) else None


def _passable_after_s(item: Message | _Chunk) -> float:
    """An erasure dated after this time leaves the same state whether it comes before or after the item."""
    if isinstance(item, _Chunk):
        return item.passable_after_s
    event = item.content
    if isinstance(event, StoreJob | Unusable) or not event.time:
        return inf
    if event.type.startswith("user.") or event.type.endswith(".erased"):
        return inf
    # A deletion also removes what a fast clock has dated a little after it.
    removes = event.type.endswith((".deleted", ".version_removed"))
    return event.time.timestamp() + (DRIFT_US / 1e6 if removes else 0)
