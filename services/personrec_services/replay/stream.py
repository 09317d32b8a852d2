"""A stream with an end: one shard's share of a finite source, with files as its sink."""

import fcntl
import os
import time
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from personrec.contract.records import DeadLetter, Receipt, RecordEvent
from personrec.errors import SetupError
from personrec.store.log import user_key
from personrec.store.outbox import Entry, Queue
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
            if size and os.pread(file.fileno(), 1, size - 1) != b"\n":  # A killed writer's last line.
                file.write(b"\n")
            file.write("".join(f"{line}\n" for line in lines).encode())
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
        return self.shard_of_key(user_key(user_id)) if self.count > 1 else 0

    def shard_of_key(self, key: str) -> int:
        return int(key, 16) % self.count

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

    def may_hold(self, queue: Queue) -> bool:
        return True

    def partition_of(self, entry: Entry) -> int | None:
        share = self._share
        is_listed = not share.users or entry.key in map(user_key, share.users)
        return 0 if is_listed and share.shard_of_key(entry.key) == share.index else None

    def close(self) -> None:
        self._messages.close()
