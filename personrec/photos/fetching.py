"""What files, S3 and the web have in common: the ways a fetch fails, the size cap, and a user's folder."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from typing import Protocol

USER_ID = "{user_id}"

# Some servers read a backslash as a slash, and drop what follows a semicolon.
_STEP_ASIDE = re.compile(r"(?:^|[/\\])\.\.?(?:[/\\;]|\Z)")
_SIDECAR_SUFFIXES = (".xmp", ".aae", ".json", ".thm", ".pp3", ".dop")


class Reason(Enum):
    """The name is the reason code, and the value says it of a photo."""

    bad_uri = "has a malformed address"
    outside_photo_root = "is not under a photo root that its user may read"
    not_a_file = "is not a regular file"
    file_too_large = "is too large"
    photo_missing = "does not exist"
    photo_forbidden = "may not be read"
    source_unavailable = "cannot be fetched just now"


class FetchError(Exception):
    """`detail` never quotes a client library or a server, whose messages repeat URLs and keys."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


class Reader(Protocol):
    """The photo roots of one kind."""

    def read(self, user_id: str, uri: str) -> bytes: ...

    def sidecar_base(self, user_id: str, uri: str) -> str | None:
        """The address from which those of sidecars are made, if the photo can have any."""


@dataclass(frozen=True, slots=True)
class Listed:
    """A file under a folder or an S3 prefix."""

    uri: str
    name: str
    """Its path below the prefix."""
    size: int
    """In bytes."""
    modified: datetime
    etag: str
    """Changes when the file does."""


@dataclass(frozen=True, slots=True)
class Versions:
    """What a versioned bucket holds under one key."""

    count: int
    """Without delete markers."""
    current_etag: str | None
    """None if there is no version, or a delete marker hides them."""


def check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise FetchError(Reason.file_too_large, f"the limit is {max_bytes:,} bytes")


def steps_aside(path: str) -> bool:
    """Whether a path has a `.` or `..` segment."""
    return bool(_STEP_ASIDE.search(path))


def for_user(root: Sequence[str], user_id: str) -> tuple[str, ...] | None:
    """A root's segments with the id filled in. An id that is not one plain name has no folder."""
    if any(USER_ID in segment for segment in root) and (
        not user_id or re.search(r"[/\\\0]", user_id) or steps_aside(user_id)
    ):
        return None
    return tuple(segment.replace(USER_ID, user_id) for segment in root)


def is_under(path: Sequence[str], root: Sequence[str], user_id: str) -> bool:
    """Compares whole segments, so that `/photos-old` is not under `/photos`."""
    folder = for_user(root, user_id)
    return folder is not None and tuple(path[: len(folder)]) == folder


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "@eaDir"  # Synology keeps a thumbnail of every photo there.


def is_sidecar(name: str) -> bool:
    return name.lower().endswith(_SIDECAR_SUFFIXES)
