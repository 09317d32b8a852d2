"""Reads a replay's source once, and routes its messages to several shards by user."""

from collections import deque
from contextlib import suppress
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import RayActorError

from personrec_services.replay.stream import POLL_MESSAGES, Share, ShareMessages, Source, read_share
from personrec_services.shard.messages import Message

_MAX_BUFFERED_BYTES = 64 * 2**20
_PYTHON_BYTES_PER_MESSAGE = 2_000


class Router:
    """A single-threaded actor. It reads only when a shard asks, and not while its buffers are full."""

    def __init__(self, source: Source, share: Share) -> None:
        """`share` is that of any shard."""
        self._share = share
        self._messages = read_share(source, replace(share, index=0, count=1))
        self._buffers: dict[int, deque[Message]] = {index: deque() for index in range(share.count)}
        self._buffered_bytes = 0
        self._subscribed: set[int] = set()
        self._ended = False
        self._error: Exception | None = None

    def subscribe(self, index: int) -> bool:
        """Returns False to a shard that starts again: what it had taken is gone, and it gets no more."""
        if index in self._subscribed:
            self._buffered_bytes -= sum(map(_size_bytes, self._buffers.pop(index, ())))
        self._subscribed.add(index)
        return index in self._buffers

    def take(self, index: int) -> list[Message] | None:
        """Returns the shard's next messages, which may be none for now, or None after its last."""
        buffer = self._buffers[index]
        if len(buffer) < POLL_MESSAGES and not self._error:
            try:
                self._read()
            except Exception as error:  # The source has stopped, and no shard may take that for its end.
                self._error = error
        if self._error:
            raise self._error
        messages = [buffer.popleft() for _ in range(min(len(buffer), POLL_MESSAGES))]
        self._buffered_bytes -= sum(map(_size_bytes, messages))
        return None if self._ended and not messages else messages

    def _read(self) -> None:
        for _ in range(POLL_MESSAGES * self._share.count):
            if self._buffered_bytes >= _MAX_BUFFERED_BYTES:
                return
            try:
                message = next(self._messages)
            except StopIteration:
                self._ended = True
                return
            if message is None:
                return
            if (index := self._share.shard_of(message.user_id)) in self._buffers:
                self._buffers[index].append(message)
                self._buffered_bytes += _size_bytes(message)


def read_routed(router: Any, source: Source, share: Share) -> ShareMessages:
    """Like `read_share`. After its own death or the router's, a shard reads the source from the start."""
    with suppress(RayActorError):
        if ray.get(router.subscribe.remote(share.index)):
            while (messages := ray.get(router.take.remote(share.index))) is not None:
                yield from messages or [None]
            return
    yield from read_share(source, share)


def _size_bytes(message: Message) -> int:
    return message.size_bytes + _PYTHON_BYTES_PER_MESSAGE
