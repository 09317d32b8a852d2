"""What the two dialects, S3 notifications and mapped JSON, have in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from personrec.errors import Failure


@dataclass(frozen=True, slots=True)
class Draft:
    """An event that is yet to be checked. The message's position and timestamp stand in for id and time."""

    type: str
    data: Mapping[str, Any]
    id: Any = None
    time: Any = None


class Dialect(Protocol):
    def drafts(self, document: Any, key: str | None, headers: Mapping[str, str]) -> list[Draft | Failure]:
        """In the order in which they happened; none for a message that is of no concern.

        A bad part gives a Failure and spares the others. A bad whole raises InputError.
        """
