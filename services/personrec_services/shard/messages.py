"""What sources hand to a shard, and what a shard asks of sources and sinks."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from personrec.contract.events import Event, PhotoUploaded, VersionRemoved
from personrec.contract.records import DeadLetter, Position, Receipt, Record
from personrec.errors import Failure, InputError
from personrec.photos.redact import redact
from personrec.store.outbox import Entry, Queue

_QUOTED_BYTES = 32 * 1024
# The second group is the backslashes before each quote, for JSON that is nested in a string.
_SECRET_FIELD = re.compile(
    r"(?i)((?:password|secret|token|authorization|credential|api_?key)"
    r'\w{0,20}(\\*)"\s*:\s*\2")(?:\2\\(?:\2["\\]|.)|(?!\2").)*'
)

Output = Record | Receipt | DeadLetter
JobKind = Literal["upgrade", "switch", "emit"]


@dataclass(frozen=True, slots=True)
class StoreJob:
    """Work on a stored user that no event asks for."""

    user_id: str
    kind: JobKind


@dataclass(frozen=True, slots=True)
class Unusable:
    failure: Failure
    raw: bytes


@dataclass(frozen=True, slots=True)
class Message:
    position: Position
    content: Event | StoreJob | Unusable
    size_bytes: int = 0
    partition: int = 0
    """Selects the stream's sink for its outputs."""

    @property
    def kind(self) -> str:
        if isinstance(self.content, Unusable):
            return "unusable"
        return self.content.kind if isinstance(self.content, StoreJob) else self.content.type

    @property
    def user_id(self) -> str:
        """Empty for a message that is not an event."""
        if isinstance(self.content, Unusable):
            return ""
        return self.content.user_id if isinstance(self.content, StoreJob) else self.content.data.user_id


def parsed(position: Position, raw: bytes, parse: Callable[[bytes], Event]) -> Message:
    try:
        return Message(position, parse(raw), len(raw), position.partition)
    except InputError as error:
        quoted = raw[:_QUOTED_BYTES]
        return Message(position, Unusable(error.failure, quoted), len(quoted), position.partition)


def dead_letter(message: Message, failure: Failure) -> DeadLetter:
    match content := message.content:
        case Unusable():
            text = _SECRET_FIELD.sub(r"\1", redact(content.raw.decode(errors="backslashreplace")))
        case StoreJob():
            text = ""
        case _:
            # Ids stay as they are, so that the letter can be replayed.
            hidden: dict[str, object] = {"source": redact(content.source)}
            if isinstance(content, PhotoUploaded | VersionRemoved):
                hidden["data"] = content.data.model_copy(update={"uri": redact(content.data.uri)})
            text = content.model_copy(update=hidden).model_dump_json(exclude_none=True)
    return DeadLetter(
        reason=failure.reason,
        error=redact(failure.message),
        retryable=failure.retryable,
        position=message.position,
        message=text,
    )


class StreamError(Exception):
    """The broker failed, or another shard owns the partition now. Nothing more may be sent: start afresh."""


class Sink(Protocol):
    def send(self, outputs: Sequence[Output]) -> None:
        """Returns once all are durable. Thread-safe."""


class Stream(Protocol):
    """A source of messages with a sink for each of its partitions. One thread calls its methods."""

    exhausted: bool

    @property
    def joined(self) -> bool:
        """Whether it knows which partitions are its own."""

    @property
    def sinks(self) -> Mapping[int, Sink]:
        """A new mapping after each change of ownership."""

    def poll(self, wanted: bool) -> list[Message]:
        """Returns the next messages, waiting briefly. Unless they are `wanted`, it only stays connected."""

    def commit(self, offsets: Mapping[int, int]) -> None:
        """`offsets` holds each partition's lowest offset that is not finished."""

    def lag(self) -> Mapping[int, int]: ...

    def may_hold(self, queue: Queue) -> bool:
        """Whether any of that queue's users can be this stream's. Any thread may call it, like the next."""

    def partition_of(self, entry: Entry) -> int | None:
        """None unless the entry's user is this stream's."""

    def close(self) -> None: ...
