"""The shard: reads a stream, feeds its partition assignment, commits offsets, and looks for marks."""

import time
from collections.abc import Callable
from contextlib import closing, suppress

from personrec.library.extraction import Read
from personrec.reader import with_retries
from personrec.recognition.recogniser import Retrained, Snapshot
from personrec.store.blobs import StoreUnavailableError
from personrec_services.health import Health
from personrec_services.metrics import ShardMetrics, set_lag
from personrec_services.opening import open_tagger
from personrec_services.rejoining import RejoinLoop
from personrec_services.settings import PipelineSettings
from personrec_services.shard.assignment import PartitionAssignment
from personrec_services.shard.messages import Stream
from personrec_services.shard.processor import RunMode, UserProcessor

_COMMIT_EVERY_S = 1.0
_DRAIN_S = 20.0
_REJOIN_AFTER_S = 1.0
_UNREADY_AFTER_FAULT_S = 10.0


class Shard(RejoinLoop):
    """One thread calls `run`; others may call `stop` and `health`."""

    def __init__(
        self, settings: PipelineSettings, mode: RunMode, read: Read, retrain: Callable[[Snapshot], Retrained]
    ) -> None:
        self._settings = settings
        self._mode = mode
        self._retrain = retrain
        self._metrics = ShardMetrics()
        self._tagger = open_tagger(settings, with_retries(read, settings.fetch_deadline_s))
        super().__init__(lambda: self._metrics.faults.labels("broker").inc())
        self._assignment: PartitionAssignment | None = None

    def run(self, open_stream: Callable[[], Stream]) -> None:
        """Returns once the stream has ended and every user is settled, or once stopped."""

        def open_and_consume() -> None:
            with closing(open_stream()) as stream:
                self._consume(stream)

        self._run_with_rejoins(open_and_consume)

    def health(self) -> Health:
        now_s, assignment = time.monotonic(), self._assignment
        ready = assignment is not None and now_s - assignment.last_passing_fault_s > _UNREADY_AFTER_FAULT_S
        return Health(self._is_live(), ready, self._metrics.collect())

    def _consume(self, stream: Stream) -> None:
        assignment = self._new_assignment(stream)
        commit_s = scan_s = 0.0
        try:
            while self._should_poll():
                messages = stream.poll(assignment.backlog.has_room)
                now_s = time.monotonic()
                if stream.sinks is not assignment.sinks:
                    assignment.end(0)
                    assignment, scan_s = self._new_assignment(stream), 0.0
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

    def _new_assignment(self, stream: Stream) -> PartitionAssignment:
        # A user who has moved to another shard may be erased there, so nobody stays in memory here.
        self._tagger.forget_everybody()
        processor = UserProcessor(self._tagger, self._mode, self._retrain, self._metrics)
        return PartitionAssignment(processor, stream.sinks, self._settings.retrain_delay_s, self._metrics)

    def _commit(self, stream: Stream, assignment: PartitionAssignment) -> None:
        stream.commit(assignment.backlog.offsets())
        set_lag(self._metrics.lag, stream.lag())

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
