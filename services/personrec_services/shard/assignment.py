"""A shard's work on one set of partitions: the threads that do it, and what each fault means."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_when_event_set, wait_exponential

from personrec.errors import Failure, SetupError
from personrec.store.blobs import StoreUnavailableError
from personrec.store.files import UnreadableStoreError
from personrec.store.log import user_key
from personrec.store.outbox import Entry
from personrec_services.metrics import ShardMetrics
from personrec_services.shard.backlog import Backlog, Batch
from personrec_services.shard.debouncer import Debouncer
from personrec_services.shard.messages import Stream, StreamError, dead_letter
from personrec_services.shard.processor import UserProcessor
from personrec_services.shard.scanner import announce, scan

log = logging.getLogger(__name__)
Value = TypeVar("Value")

_BATCH_THREADS = 16
_SETTLING_THREADS = 2
_IDLE_S = 0.1
_TRIES_BEFORE_SETTING_ASIDE = 3
_BUG = Failure("internal_error", "The event crashed the service repeatedly; the log has the traceback.", True)


class WorkerLostError(Exception):
    """A Ray task or actor that we waited for has died."""


_TRANSIENT = (StoreUnavailableError, WorkerLostError)
_NOT_BUGS = (*_TRANSIENT, StreamError, SetupError)


class PartitionAssignment:
    def __init__(
        self,
        processor: UserProcessor,
        stream: Stream,
        retrain_delay_s: float,
        metrics: ShardMetrics,
    ) -> None:
        self.sinks = stream.sinks
        self.backlog = Backlog()
        self.debouncer = Debouncer(retrain_delay_s, time.monotonic)
        self.fault: BaseException | None = None
        """What ended a thread. The assignment cannot go on."""
        self.settling_everybody = False
        self.last_transient_fault_s = -float("inf")
        self._processor = processor
        self._metrics = metrics
        self._ended = threading.Event()
        self._batch_threads = [self._start(self._process_batches) for _ in range(_BATCH_THREADS)]
        for _ in range(_SETTLING_THREADS):
            self._start(self._settle_due)
        # A backfill has a scanner of its own, so that however long it is, nobody else waits behind it.
        scans = (False, True) if processor.mode.publisher and self.sinks else ()
        self._scanners = [self._start(partial(self._scan, stream, each, retrain_delay_s)) for each in scans]

    @property
    def is_settled(self) -> bool:
        """For a stream that ends, whose outbox is scanned once."""
        return (
            not any(each.is_alive() for each in self._scanners) and self.debouncer.is_empty and not self.fault
        )

    def end(self, wait_s: float) -> None:
        """Take nothing new. A batch that outlasts the wait stays unfinished, and is delivered again."""
        self._ended.set()
        self.backlog.close()
        deadline_s = time.monotonic() + wait_s
        for thread in self._batch_threads:
            thread.join(max(deadline_s - time.monotonic(), 0))

    def _start(self, work: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                work()
            except BaseException as error:
                self.fault = self.fault or error

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def _process_batches(self) -> None:
        while batch := self.backlog.take():
            started_s = time.monotonic()
            if self._process(batch):
                self.debouncer.debounce(batch.user_id, batch.partition)
            for message in batch.messages:
                self._metrics.events.labels(message.kind).inc()
            self.backlog.finish(batch, time.monotonic() - started_s)
            del batch, message  # An idle thread would hold the user's events past their erasure.

    def _process(self, batch: Batch) -> bool:
        """After a bug, the messages go one by one, and one that keeps crashing is set aside."""
        sink = self.sinks[batch.partition]
        for _ in range(1 if len(batch.messages) > 1 else _TRIES_BEFORE_SETTING_ASIDE):
            try:
                return self._with_retries(lambda: self._processor.process(batch, sink))
            except _NOT_BUGS:
                raise
            except Exception:
                self._report_bug(batch.user_id)
        if len(batch.messages) > 1:
            outcomes = [self._process(replace(batch, messages=[message])) for message in batch.messages]
            return any(outcomes)
        self._processor.send(sink, [dead_letter(batch.messages[0], _BUG)])
        return False

    def _settle_due(self) -> None:
        while not self._ended.is_set():
            if due := self.debouncer.take(self.settling_everybody):
                self._settle(*due)
            else:
                self._ended.wait(_IDLE_S)

    def _scan(self, stream: Stream, is_backfill: bool, every_s: float) -> None:
        store, is_live = self._processor.store, self._processor.mode.live

        def scan_once() -> None:
            if is_backfill and 0 in self.sinks:
                for _ in chain(
                    map(store.outbox.migrate, store.outbox.unmigrated()), announce(store) if is_live else ()
                ):
                    if self._ended.is_set():
                        return
            for user_id, partition, found in scan(store, stream, is_backfill, self.debouncer.user_keys):
                if self._ended.is_set():
                    return
                if self.debouncer.claim(user_id):
                    self._settle(user_id, partition, found)

        self._with_retries(scan_once)
        while is_live and not self._ended.wait(every_s):
            self._with_retries(scan_once)

    def _settle(self, user_id: str, partition: int, found: Collection[Entry] = ()) -> None:
        """Whatever fails here leaves its entries in the outbox, and is found again."""
        try:
            if not self._with_retries(
                partial(self._processor.settle, user_id, self.sinks[partition], self.backlog, found)
            ):
                self.debouncer.debounce(user_id, partition)
        except UnreadableStoreError as error:
            log.warning(str(error), extra={"user_key": user_key(user_id)})
        except _NOT_BUGS:
            raise
        except Exception:
            self._report_bug(user_id)
            if self.settling_everybody:  # The run is ending, so nobody would look again.
                raise
        self.debouncer.finish(user_id)

    def _with_retries(self, work: Callable[[], Value]) -> Value:
        return Retrying(
            retry=retry_if_exception_type(_TRANSIENT),
            wait=wait_exponential(0.25, max=8),
            stop=stop_when_event_set(self._ended),
            sleep=self._sleep,
            before_sleep=self._report_transient,
            reraise=True,
        )(work)

    def _sleep(self, seconds: float) -> None:
        self._ended.wait(seconds)

    def _report_transient(self, attempt: RetryCallState) -> None:
        error = attempt.outcome.exception() if attempt.outcome else None
        self.last_transient_fault_s = time.monotonic()
        self._metrics.faults.labels("store" if isinstance(error, StoreUnavailableError) else "worker").inc()
        log.warning("Retrying after a fault", extra={"cause": str(error), "attempt": attempt.attempt_number})

    def _report_bug(self, user_id: str) -> None:
        self._metrics.faults.labels("bug").inc()
        log.exception("A bug interrupted a user's work", extra={"user_key": user_key(user_id)})
