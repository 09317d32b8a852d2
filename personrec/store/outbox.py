"""Entries that say whose work is pending: records to send, a retraining or a purge.

One is written before its commit, and deleted once that work is done. It holds no data of the user's.
"""

import re
import struct
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import gcd

from personrec.store.blobs import Blobs
from personrec.store.log import user_key

EVERYTHING = 0
"""The revision of an entry that asks for all of a user's records again."""
BUCKETS = 480
_QUEUE = re.compile(r"(now|later)-(partition|bucket)-(\d+)")
_ENTRY = re.compile(r"(\w{32})/(?:(\d{12})-(\d+)|.*)")
_FORMAT_1_ENTRY = re.compile(r"(\d{12})-(?:(\d+)|any)")
UNFINISHED = 2**62
"""In place of the revision of a file that is still being written, or whose writer was killed."""
# An entry ahead of the last commit belongs to a writer at work, until it is this old.
_ABANDONED_AFTER_S = 3_600


@dataclass(frozen=True, slots=True)
class Queue:
    """The entries of one partition, or of one bucket of users whose partition is not known."""

    is_backfill: bool
    is_partition: bool
    number: int

    @property
    def folder(self) -> str:
        urgency, kind = "later" if self.is_backfill else "now", "partition" if self.is_partition else "bucket"
        return f"outbox/{urgency}-{kind}-{self.number}"

    def may_hold(self, partition: int, partitions: int) -> bool:
        modulus = partitions if self.is_partition else gcd(partitions, BUCKETS)
        return self.number % modulus == partition % modulus


@dataclass(frozen=True, slots=True)
class Entry:
    queue: Queue
    key: str
    revision: int
    kafka_hash: int
    path: str
    modified_s: float

    def partition(self, partitions: int) -> int:
        """Where the user's events were last seen, or else where Kafka's own partitioner puts them."""
        return (self.queue.number if self.queue.is_partition else self.kafka_hash) % partitions


class Outbox:
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs

    def add(self, user_id: str, revision: int, partition: int | None, *, is_backfill: bool = False) -> None:
        folder = _queue(user_id, partition, is_backfill).folder
        self._blobs.put(f"{folder}/{user_key(user_id)}/{revision:012d}-{kafka_hash(user_id)}", b"")

    def queues(self) -> list[Queue]:
        """Those that hold anything."""
        names = (_QUEUE.fullmatch(name) for name in self._blobs.folders("outbox"))
        return [Queue(name[1] == "later", name[2] == "partition", int(name[3])) for name in names if name]

    def entries(self, queue: Queue, key: str = "") -> list[Entry]:
        """Everybody's, or one user's."""
        prefix = key and f"{key}/"
        return [
            Entry(
                queue,
                name[1],
                int(name[2] or UNFINISHED),
                int(name[3] or 0),
                f"{queue.folder}/{name[0]}",
                blob.modified_s,
            )
            for blob in self._blobs.list(f"{queue.folder}/{key}".rstrip("/"))
            if (name := _ENTRY.fullmatch(prefix + blob.name))
        ]

    def of_user(self, user_id: str, partition: int | None) -> list[Entry]:
        queues = (_queue(user_id, partition, is_backfill) for is_backfill in (False, True))
        return [entry for queue in queues for entry in self.entries(queue, user_key(user_id))]

    def clear(self, entries: Iterable[Entry], through_revision: int) -> None:
        abandoned_s = time.time() - _ABANDONED_AFTER_S
        done = {
            each.path
            for each in entries
            if each.revision <= through_revision or each.modified_s < abandoned_s
        }
        self._blobs.delete(list(done))

    def unmigrated(self) -> Sequence[str]:
        """The keys of the users who have marks of format 1, which held their id."""
        return self._blobs.folders("owed")

    def migrate(self, key: str) -> None:
        """Move a user's marks into the outbox."""
        names = {
            f"owed/{key}/{blob.name}": _FORMAT_1_ENTRY.fullmatch(blob.name)
            for blob in self._blobs.list(f"owed/{key}")
        }
        for path, name in names.items():
            user_id = (self._blobs.get(path) or b"").decode(errors="replace")
            if name and user_key(user_id) == key:
                self.add(user_id, int(name[1]), int(name[2]) if name[2] else None, is_backfill=not name[2])
        self._blobs.delete(list(names))


def kafka_hash(user_id: str) -> int:
    """MurmurHash2 as Kafka's default partitioner computes it, for writers that have no Kafka client."""
    data, mix, mask = user_id.encode(), 0x5BD1E995, 0xFFFFFFFF
    whole, value = len(data) // 4 * 4, 0x9747B28C ^ len(data)
    for (word,) in struct.iter_unpack("<I", data[:whole]):
        word = word * mix & mask
        value = (value * mix ^ (word ^ word >> 24) * mix) & mask
    if data[whole:]:
        value = (value ^ int.from_bytes(data[whole:], "little")) * mix & mask
    value = (value ^ value >> 13) * mix & mask
    return (value ^ value >> 15) & 0x7FFFFFFF


def _queue(user_id: str, partition: int | None, is_backfill: bool) -> Queue:
    return Queue(
        is_backfill, partition is not None, kafka_hash(user_id) % BUCKETS if partition is None else partition
    )
