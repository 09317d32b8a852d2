"""When each user is settled: after a quiet spell, or after a long busy one."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from personrec.store.log import user_key

_MAX_DELAYS = 10


@dataclass(slots=True)
class _Waiting:
    partition: int
    due_s: float
    latest_s: float


class Debouncer:
    """Thread-safe. The clock gives seconds."""

    def __init__(self, delay_s: float, clock: Callable[[], float]) -> None:
        self._delay_s = delay_s
        self._clock = clock
        self._lock = threading.Lock()
        self._waiting: dict[str, _Waiting] = {}
        self._due: deque[tuple[str, int]] = deque()
        self._running: set[str] = set()
        """Those who are due too."""

    @property
    def is_empty(self) -> bool:
        with self._lock:
            return not (self._waiting or self._running)

    def user_keys(self) -> set[str]:
        with self._lock:
            return {user_key(user_id) for user_id in (*self._waiting, *self._running)}

    def debounce(self, user_id: str, partition: int) -> None:
        now_s = self._clock()
        with self._lock:
            earlier = self._waiting.get(user_id)
            latest_s = earlier.latest_s if earlier else now_s + _MAX_DELAYS * self._delay_s
            self._waiting[user_id] = _Waiting(partition, min(now_s + self._delay_s, latest_s), latest_s)

    def take(self, everybody: bool) -> tuple[str, int] | None:
        """A user who is due, with their partition. Call `finish` afterwards."""
        with self._lock:
            if not self._due:
                now_s = self._clock()
                for user_id, waiting in list(self._waiting.items()):
                    if (everybody or waiting.due_s <= now_s) and user_id not in self._running:
                        self._due.append((user_id, self._waiting.pop(user_id).partition))
                        self._running.add(user_id)
            return self._due.popleft() if self._due else None

    def claim(self, user_id: str) -> bool:
        """Take a user out of turn, unless they are being settled. If so, call `finish` afterwards."""
        with self._lock:
            is_free = user_id not in self._running
            self._running.add(user_id)
            return is_free

    def finish(self, user_id: str) -> None:
        with self._lock:
            self._running.discard(user_id)
