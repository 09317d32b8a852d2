"""The photos of crashed batches, and whether they or the extractors are to blame."""

import asyncio
from collections import deque
from dataclasses import dataclass

from personrec.errors import Failure, SetupError
from personrec.library.extraction import WORKER_CRASH, Request, Result
from personrec.store.log import user_key

_CRASHES_BEFORE_SETTING_ASIDE = 4  # The first may be a neighbour's; the others happen alone.
# When the photos of so many users, or so many photos, have crashed alone and none was read since, the fault
# is ours. While there are others to try, more may fail first: one album can hold several bad files.
_UNEXPLAINED_USERS = 3
_UNEXPLAINED_PHOTOS = 4
_MOST_UNEXPLAINED_PHOTOS = 8
_POISON = Failure(WORKER_CRASH, "The photo crashed its extractor repeatedly; the log says how.", True)


@dataclass(eq=False, slots=True)
class Suspect:
    request: Request
    result: asyncio.Future[Result]
    crashes: int
    crashed_alone: bool


class Suspects:
    def __init__(self) -> None:
        self.queue: deque[Suspect] = deque()
        self.unexplained: list[tuple[str, str]] = []
        """The user's key and the id of each photo that has crashed alone since one was last read."""

    def add(self, request: Request, is_probe: bool) -> asyncio.Future[Result]:
        """A probe has been in no crash, and goes first."""
        result: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        suspect = Suspect(request, result, 0 if is_probe else 1, request.crashed_before)
        (self.queue.appendleft if is_probe else self.queue.append)(suspect)
        return result

    def count_crash(self, suspect: Suspect) -> None:
        """For a photo that was alone on its extractor."""
        suspect.crashes += 1
        if not suspect.crashed_alone:
            suspect.crashed_alone = True
            self.unexplained.append((user_key(suspect.request.user_id), suspect.request.photo_id[:100]))

    def judge(self, suspect: Suspect, others_wait: bool) -> None:
        """Queues the photo again or sets it aside. Raises SetupError if the extractors are to blame."""
        if self._is_our_fault(others_wait):
            photos = ", ".join(f"{photo_id!r} of {key}" for key, photo_id in self.unexplained)
            raise SetupError(
                f"The extractors crash on one photo after another ({photos}), so nothing is committed past "
                "these. The log above has the cause; mend it, or take those files away, and start again."
            )
        if suspect.crashes < _CRASHES_BEFORE_SETTING_ASIDE:
            self.queue.append(suspect)
        else:
            suspect.result.set_result(_POISON)

    def _is_our_fault(self, others_wait: bool) -> bool:
        photos, users = len(self.unexplained), len(dict(self.unexplained))
        if others_wait or not all(suspect.crashed_alone for suspect in self.queue):
            return photos >= _MOST_UNEXPLAINED_PHOTOS
        return photos >= _UNEXPLAINED_PHOTOS or users >= _UNEXPLAINED_USERS
