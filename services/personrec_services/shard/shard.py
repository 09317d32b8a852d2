"""The shard: reads a stream, feeds its tenure, commits offsets, and looks for marks."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from personrec.library.extraction import Read
from personrec.reader import with_retries
from personrec.recognition.recogniser import Retrained, Snapshot
from personrec.store.blobs import StoreUnavailableError
from personrec_services.health import Health
from personrec_services.metrics import ShardMetrics
from personrec_services.opening import open_tagger
from personrec_services.settings import PipelineSettings
from personrec_services.shard.assignment import PartitionAssignment
from personrec_services.shard.messages import Stream, StreamError
from personrec_services.shard.processor import RunMode, UserProcessor

log = logging.getLogger(__name__)

_COMMIT_EVERY_S = 1.0
_DRAIN_S = 20.0
_REJOIN_AFTER_S = 1.0
_STUCK_AFTER_S = 300.0
_UNREADY_AFTER_FAULT_S = 10.0


class Shard:
    """`run` has one thread; `stop` and `health` may come from others."""

    def __init__(
        self, settings: PipelineSettings, mode: RunMode, read: Read, retrain: Callable[[Snapshot], Retrained]
    ) -> None:
        self._settings = settings
        self._mode = mode
        self._retrain = retrain
        self._metrics = ShardMetrics()
        self._tagger = open_tagger(settings, with_retries(read, settings.fetch_deadline_s))
        self._stopping = threading.Event()
        self._assignment: PartitionAssignment | None = None
        self._polled_s = time.monotonic()

    def run(self, open_stream: Callable[[], Stream]) -> None:
        """Until the stream ends and every user is settled, or until stopped."""
        while not self._stopping.is_set():
            try:
                with closing(open_stream()) as stream:
                    return self._follow(stream)
            except StreamError as error:
                self._polled_s = time.monotonic()
                self._metrics.faults.labels("broker").inc()
                log.warning("Joining the stream afresh", extra={"cause": str(error)})
                self._stopping.wait(_REJOIN_AFTER_S)
        return None

    def stop(self) -> None:
        self._stopping.set()

    def health(self) -> Health:
        now_s, assignment = time.monotonic(), self._assignment
        ready = assignment is not None and now_s - assignment.last_passing_fault_s > _UNREADY_AFTER_FAULT_S
        return Health(now_s - self._polled_s < _STUCK_AFTER_S, ready, self._metrics.collect())

    def _follow(self, stream: Stream) -> None:
        assignment = self._begin(stream)
        commit_s = scan_s = 0.0
        try:
            while not self._stopping.is_set():
                messages = stream.poll(assignment.backlog.has_room)
                now_s = self._polled_s = time.monotonic()
                if stream.sinks is not assignment.sinks:
                    assignment.end(0)
                    assignment, scan_s = self._begin(stream), 0.0
                if assignment.fault:
                    raise assignment.fault
                self._assignment = assignment if stream.joined else None
                assignment.backlog.add(
                    message for message in messages if message.partition in assignment.sinks
                )
                if now_s >= commit_s:
                    self._commit(stream, assignment)
                    commit_s = now_s + _COMMIT_EVERY_S
                if now_s >= scan_s and self._find_marks(stream, assignment):
                    scan_s = now_s + self._settings.retrain_delay_s if self._mode.live else float("inf")
                assignment.settling_everybody = stream.exhausted and assignment.backlog.is_empty
                if assignment.settling_everybody and assignment.debouncer.is_empty and scan_s:
                    return
            assignment.end(_DRAIN_S)
            self._commit(stream, assignment)
        finally:
            self._assignment = None
            assignment.end(0)

    def _begin(self, stream: Stream) -> PartitionAssignment:
        # A user who has moved to another shard may be erased there, so nobody stays in memory here.
        self._tagger.forget_everybody()
        processor = UserProcessor(self._tagger, self._mode, self._retrain, self._metrics)
        return PartitionAssignment(processor, stream.sinks, self._settings.retrain_delay_s, self._metrics)

    def _commit(self, stream: Stream, assignment: PartitionAssignment) -> None:
        stream.commit(assignment.backlog.offsets())
        self._metrics.lag.clear()
        for partition, events in stream.lag().items():
            self._metrics.lag.labels(partition).set(events)

    def _find_marks(self, stream: Stream, assignment: PartitionAssignment) -> bool:
        """Returns whether the store could be searched."""
        if not (self._mode.publisher and assignment.sinks):
            return True
        marks = self._tagger.store.marks
        with suppress(StoreUnavailableError):
            # A mark that names a partition knows better than our guess from the user's id.
            by_key = {
                mark.key: mark
                for mark in sorted(marks.of_everybody(), key=lambda mark: mark.partition is not None)
            }
            for key in by_key.keys() - assignment.debouncer.user_keys():
                noted = by_key[key].partition if self._mode.live else None
                if (noted is None or noted in assignment.sinks) and (user_id := marks.user_of(by_key[key])):
                    partition = stream.partition_of(user_id) if noted is None else noted
                    if partition is not None and partition in assignment.sinks:
                        assignment.debouncer.hasten(user_id, partition)
            return True
        time.sleep(_REJOIN_AFTER_S)
        return False
