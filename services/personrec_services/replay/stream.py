"""A stream with an end: one shard's share of a finite source, with files as its outlet."""

import fcntl
import os
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from personrec.contract.records import DeadLetter, Receipt, RecordEvent
from personrec.errors import SetupError
from personrec.store.history import user_key
from personrec_services.shard.messages import Message, Output

Source = Callable[[], Iterable[Message]]
"""It is pickled, and each shard calls it."""
_POLL_MESSAGES = 500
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

    def includes(self, user_id: str) -> bool:
        if self.users and user_id not in self.users:
            return False
        return self.count == 1 or int(user_key(user_id), 16) % self.count == self.index


class BoundedStream:
    joined = True

    def __init__(self, source: Source, sink: FileSink, share: Share) -> None:
        self._messages = (
            replace(message, partition=0) for message in source() if share.includes(message.user_id)
        )
        self._share = share
        self._started_s, self._taken = time.monotonic(), 0
        self.sinks = {0: sink}
        self.exhausted = False

    def poll(self, wanted: bool) -> list[Message]:
        room = _POLL_MESSAGES if wanted and not self.exhausted else 0
        if rate := self._share.rate_per_s:
            earned = (time.monotonic() - self._started_s) * rate / self._share.count
            # Time spent waiting on a backlog earns at most one second's worth of events.
            self._taken = max(self._taken, int(earned - rate))
            room = min(room, int(earned) + 1 - self._taken)
        if room <= 0:
            time.sleep(_IDLE_S)
            return []
        messages = list(islice(self._messages, room))
        self._taken += len(messages)
        self.exhausted = len(messages) < room
        return messages

    def commit(self, offsets: Mapping[int, int]) -> None:
        """The store knows which events it has seen, so a second run needs no offsets."""

    def lag(self) -> Mapping[int, int]:
        return {}

    def partition_of(self, user_id: str) -> int | None:
        return 0 if self._share.includes(user_id) else None

    def close(self) -> None:
        self._messages.close()
