"""When each user is settled: after a quiet spell, after a long busy one, or on finding their marks."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from personrec.store.history import user_key

_MAX_DELAYS = 10


@dataclass(slots=True)
class _Chore:
    partition: int
    due_s: float
    latest_s: float


class Debouncer:
    """Thread-safe. The clock gives seconds."""

    def __init__(self, delay_s: float, clock: Callable[[], float]) -> None:
        self._delay_s = delay_s
        self._clock = clock
        self._lock = threading.Lock()
        self._waiting: dict[str, _Chore] = {}
        self._due: OrderedDict[str, int] = OrderedDict()
        self._running: set[str] = set()

    @property
    def is_empty(self) -> bool:
        with self._lock:
            return not (self._waiting or self._due or self._running)

    def user_keys(self) -> set[str]:
        with self._lock:
            return {user_key(user_id) for user_id in (*self._waiting, *self._due, *self._running)}

    def debounce(self, user_id: str, partition: int) -> None:
        now_s = self._clock()
        with self._lock:
            latest_s = (
                self._waiting[user_id].latest_s
                if user_id in self._waiting
                else now_s + _MAX_DELAYS * self._delay_s
            )
            self._waiting[user_id] = _Chore(partition, min(now_s + self._delay_s, latest_s), latest_s)

    def hasten(self, user_id: str, partition: int) -> None:
        """For marks: due now, unless the user is already being seen to."""
        with self._lock:
            if user_id not in self._waiting and user_id not in self._running:
                self._due[user_id] = partition

    def take(self, everybody: bool) -> tuple[str, int] | None:
        """A user who is due, with their partition. Call `finish` afterwards."""
        with self._lock:
            if not self._due:
                now_s = self._clock()
                for user_id, chore in list(self._waiting.items()):
                    if (everybody or chore.due_s <= now_s) and user_id not in self._running:
                        self._due[user_id] = self._waiting.pop(user_id).partition
            if not self._due:
                return None
            user_id, partition = self._due.popitem(last=False)
            self._running.add(user_id)
            return user_id, partition

    def finish(self, user_id: str) -> None:
        with self._lock:
            self._running.discard(user_id)
