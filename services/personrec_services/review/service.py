"""The work behind the page: sending actions, retraining after them, and following the store."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from personrec.api import Libraries
from personrec.contract.events import Event
from personrec.errors import InputError, SetupError
from personrec.photos.redact import redact
from personrec.store.blobs import StoreUnavailableError
from personrec_services.review.journal import Journal
from personrec_services.review.overviews import OverviewCache
from personrec_services.shard.debouncer import Debouncer

log = logging.getLogger(__name__)
Publish = Callable[[Sequence[Event]], None]
EXPECTED = (InputError, SetupError, StoreUnavailableError)
_SEND_EVERY_S = 0.05
_SETTLE_EVERY_S = 0.2
_FOLLOW_EVERY_S = 0.5


class ReviewService:
    """With `publish`, events are the service's to apply. Without it, they are applied here."""

    def __init__(
        self, libraries: Libraries, publish: Publish | None, hold_s: float, retrain_delay_s: float
    ) -> None:
        self.libraries = libraries
        self.journal = Journal(hold_s, time.monotonic)
        self.overviews = OverviewCache(libraries, self.journal)
        self._publish = publish
        self._debouncer = Debouncer(retrain_delay_s, time.monotonic)
        self._closing = threading.Event()

    @contextmanager
    def working(self) -> Iterator[None]:
        """On leaving, held actions are sent and their users are settled."""
        jobs = {self._send: _SEND_EVERY_S, self._settle: _SETTLE_EVERY_S, self._follow: _FOLLOW_EVERY_S}
        threads = [threading.Thread(target=self._repeat, args=job, daemon=True) for job in jobs.items()]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._closing.set()
            for thread in threads:
                thread.join()
            self._settle()

    def _repeat(self, job: Callable[[], None], every_s: float) -> None:
        """Once more on closing, so that held actions go at once, even during a long retraining."""
        is_last = False
        while not is_last:
            is_last = self._closing.wait(every_s)
            try:
                job()
            except EXPECTED as error:
                log.warning(str(error))
            except Exception:
                log.exception("A bug interrupted the review page's work")

    def _send(self) -> None:
        while action := self.journal.take(everything=self._closing.is_set()):
            try:
                (self._publish or self._apply)(action.events)
            except EXPECTED as error:
                log.warning("An action failed", extra={"cause": str(error)})
                self.journal.fail(action, redact(str(error)))
            self.overviews.refresh(action.user_id)

    def _apply(self, events: Sequence[Event]) -> None:
        user_id = events[0].data.user_id
        failures = self.libraries.apply(user_id, events).failures
        self._debouncer.debounce(user_id, 0)
        for failure in failures.values():
            raise InputError(failure.reason, failure.message)

    def _settle(self) -> None:
        while due := self._debouncer.take(everybody=self._closing.is_set()):
            user_id, _ = due
            try:
                if not self.libraries.settle(user_id):
                    self._debouncer.debounce(user_id, 0)
                self.overviews.refresh(user_id)
            finally:
                self._debouncer.finish(user_id)

    def _follow(self) -> None:
        """An erasure empties the caches even if no browser asks."""
        for user_id in self.overviews.user_ids():
            self.overviews.refresh(user_id)
