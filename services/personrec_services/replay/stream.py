"""A stream with an end: one shard's share of a finite source, with files as its sink."""

import fcntl
import os
import time
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from personrec.contract.records import DeadLetter, Receipt, RecordEvent
from personrec.errors import SetupError
from personrec.store.history import user_key
from personrec_services.shard.messages import Message, Output

Source = Callable[[], Iterable[Message]]
"""It is pickled, and may be called more than once."""
ShareMessages = Generator[Message | None, None, None]
"""None means that there is no message yet."""
POLL_MESSAGES = 500
_IDLE_S = 0.02


@dataclass(frozen=True, slots=True)
class FileSink:
    """Appends whole, synced lines; several processes may share the files."""

    out: Path | None = None
    dead_letters: Path | None = None

    def check(self) -> None:
        for path in filter(None, (self.out, self.dead_letters)):
            _append(path, [])

    def send(self, outputs: Sequence[Output]) -> None:
        letters = [output for output in outputs if isinstance(output, DeadLetter)]
        events = [
            output if isinstance(output, Receipt) else RecordEvent(data=output)
            for output in outputs
            if not isinstance(output, DeadLetter)
        ]
        for path, models in ((self.out, events), (self.dead_letters, letters)):
            if path and models:
                _append(path, [model.model_dump_json() for model in models])


def _append(path: Path, lines: Sequence[str]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            size = os.fstat(file.fileno()).st_size
            torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write("".join(f"{line}\n" for line in [*[""] * bool(torn), *lines]).encode())
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise SetupError(
            f"Cannot write {path} ({error.strerror}); mend that and run again to go on."
        ) from None


@dataclass(frozen=True, slots=True)
class Share:
    """Which of a source's messages one shard takes, and how quickly."""

    index: int = 0
    count: int = 1
    users: Collection[str] = ()
    rate_per_s: float | None = None

    def shard_of(self, user_id: str) -> int:
        return int(user_key(user_id), 16) % self.count if self.count > 1 else 0

    def includes(self, user_id: str) -> bool:
        return (not self.users or user_id in self.users) and self.shard_of(user_id) == self.index


def read_share(source: Source, share: Share) -> ShareMessages:
    """Yields the share's messages, at its part of the rate."""
    due_s = time.monotonic()
    for message in source():
        if not share.includes(message.user_id):
            continue
        if share.rate_per_s:
            while time.monotonic() < due_s:
                yield None
            # Time spent waiting on a backlog earns at most one second's worth of events.
            due_s = max(due_s, time.monotonic() - 1) + share.count / share.rate_per_s
        yield replace(message, partition=0) if message.partition else message


class BoundedStream:
    joined = True

    def __init__(
        self,
        source: Source,
        sink: FileSink,
        share: Share,
        read: Callable[[Source, Share], ShareMessages] = read_share,
    ) -> None:
        self._messages = read(source, share)
        self._share = share
        self.sinks = {0: sink}
        self.exhausted = False

    def poll(self, wanted: bool) -> list[Message]:
        messages: list[Message] = []
        try:
            while wanted and len(messages) < POLL_MESSAGES and (message := next(self._messages)):
                messages.append(message)
        except StopIteration:
            self.exhausted = True
        if not messages:
            time.sleep(_IDLE_S)
        return messages

    def commit(self, offsets: Mapping[int, int]) -> None:
        """The store knows which events it has seen, so a second run needs no offsets."""

    def lag(self) -> Mapping[int, int]:
        return {}

    def partition_of(self, user_id: str) -> int | None:
        return 0 if self._share.includes(user_id) else None

    def close(self) -> None:
        self._messages.close()
