"""Marks of owed work. One is written before each commit, and cleared once its records are out,
its retraining is done and its deletions are purged."""

import re
import time
from dataclasses import dataclass

from personrec.store.blobs import Blob, Blobs
from personrec.store.history import user_key

EVERYTHING = 0
"""The revision of a mark that asks for all of a user's records again. Only `remove` clears it."""
_UNFINISHED = 2**62
_NAME = re.compile(r"(?P<revision>\d{12})-(?:(?P<partition>\d+)|any)")
# A mark ahead of the last commit belongs to a writer at work, until it is this old.
_ABANDONED_AFTER_S = 3_600


@dataclass(frozen=True, slots=True)
class Mark:
    key: str
    name: str
    revision: int
    partition: int | None
    """Where the user's events arrive, if the writer knew."""
    modified_s: float

    @property
    def path(self) -> str:
        return f"owed/{self.key}/{self.name}"


def _mark(key: str, name: str, blob: Blob) -> Mark:
    match = _NAME.fullmatch(name)
    if match is None:
        return Mark(key, name, _UNFINISHED, None, blob.modified_s)
    partition = int(match["partition"]) if match["partition"] else None
    return Mark(key, name, int(match["revision"]), partition, blob.modified_s)


class Marks:
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs

    def add(self, user_id: str, revision: int, partition: int | None = None) -> None:
        name = f"{revision:012d}-{'any' if partition is None else partition}"
        self._blobs.put(f"owed/{user_key(user_id)}/{name}", user_id.encode())

    def of_user(self, user_id: str) -> list[Mark]:
        key = user_key(user_id)
        return [_mark(key, blob.name, blob) for blob in self._blobs.list(f"owed/{key}")]

    def of_everybody(self) -> list[Mark]:
        names = [(blob.name.partition("/"), blob) for blob in self._blobs.list("owed")]
        return [_mark(key, name, blob) for (key, _, name), blob in names if name]

    def user_of(self, mark: Mark) -> str | None:
        user_id = (self._blobs.get(mark.path) or b"").decode(errors="replace")
        return user_id if user_key(user_id) == mark.key else None

    def remove(self, mark: Mark) -> None:
        self._blobs.delete([mark.path])

    def clear(self, user_id: str, through_revision: int, *, erased: bool = False) -> None:
        abandoned_s = time.time() - _ABANDONED_AFTER_S
        self._blobs.delete(
            [
                mark.path
                for mark in self.of_user(user_id)
                if EVERYTHING < mark.revision <= through_revision
                or (mark.revision > through_revision and mark.modified_s < abandoned_s)
                or (erased and mark.revision in (EVERYTHING, _UNFINISHED))
            ]
        )
