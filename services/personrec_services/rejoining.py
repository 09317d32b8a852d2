"""The outer loop of a shard and of the bridge: start again after a transient failure, and track liveness."""

import logging
import time
from collections.abc import Callable

from personrec_services.shard.messages import StreamError

log = logging.getLogger(__name__)
_REJOIN_AFTER_S = 1.0
_STUCK_AFTER_S = 300.0


class RejoinLoop:
    def __init__(self, count_fault: Callable[[], None]) -> None:
        self._stopping = False
        self._count_fault = count_fault
        self._polled_s = time.monotonic()

    def stop(self) -> None:
        """Work in progress is finished first. Safe in another thread, and in a signal handler."""
        self._stopping = True

    def _is_live(self) -> bool:
        return time.monotonic() - self._polled_s < _STUCK_AFTER_S

    def _should_poll(self) -> bool:
        """Returns whether to go on. Asking counts as a sign of life."""
        self._polled_s = time.monotonic()
        return not self._stopping

    def _run_with_rejoins(self, consume: Callable[[], None]) -> None:
        """Calls `consume`, and again after each StreamError, until it returns or the loop is stopped."""
        while self._should_poll():
            try:
                return consume()
            except StreamError as error:
                self._count_fault()
                log.warning("Joining the stream afresh", extra={"cause": str(error)})
                time.sleep(0 if self._stopping else _REJOIN_AFTER_S)
        return None
