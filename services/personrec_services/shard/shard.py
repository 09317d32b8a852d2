"""The shard: reads a stream, feeds its partition assignment, and commits offsets."""

import time
from collections.abc import Callable
from contextlib import closing

from personrec.library.extraction import Read
from personrec.reader import with_retries
from personrec.users import jobs
from personrec_services.health import Health
from personrec_services.metrics import ShardMetrics, set_lag
from personrec_services.opening import open_applier
from personrec_services.rejoining import RejoinLoop
from personrec_services.settings import PipelineSettings
from personrec_services.shard.assignment import PartitionAssignment
from personrec_services.shard.messages import Stream
from personrec_services.shard.processor import Retrain, RunMode, UserProcessor

_COMMIT_EVERY_S = 1.0
_DRAIN_S = 20.0
_UNREADY_AFTER_FAULT_S = 10.0


class Shard(RejoinLoop):
    """One thread calls `run`; others may call `stop` and `health`."""

    def __init__(
        self, settings: PipelineSettings, mode: RunMode, read: Read, retrain: Retrain = jobs.retrain
    ) -> None:
        self._settings = settings
        self._mode = mode
        self._retrain = retrain
        self._metrics = ShardMetrics()
        self._applier = open_applier(settings, with_retries(read, settings.fetch_deadline_s), mode.live)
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
        ready = assignment is not None and now_s - assignment.last_transient_fault_s > _UNREADY_AFTER_FAULT_S
        return Health(self._is_live(), ready, self._metrics.collect())

    def _consume(self, stream: Stream) -> None:
        assignment = self._new_assignment(stream)
        commit_s = 0.0
        try:
            while self._should_poll():
                messages = stream.poll(assignment.backlog.has_room)
                now_s = time.monotonic()
                if stream.sinks is not assignment.sinks:
                    assignment.end(0)
                    assignment = self._new_assignment(stream)
                if assignment.fault:
                    raise assignment.fault
                self._assignment = assignment if stream.joined else None
                assignment.backlog.add(
                    message for message in messages if message.partition in assignment.sinks
                )
                if now_s >= commit_s:
                    self._commit(stream, assignment)
                    commit_s = now_s + _COMMIT_EVERY_S
                assignment.settling_everybody = stream.exhausted and assignment.backlog.is_empty
                if assignment.settling_everybody and assignment.is_settled:
                    return
            assignment.end(_DRAIN_S)
            self._commit(stream, assignment)
        finally:
            self._assignment = None
            assignment.end(0)

    def _new_assignment(self, stream: Stream) -> PartitionAssignment:
        # A user who has moved to another shard may be erased there, so nobody stays in memory here.
        self._applier.writer.forget_everybody()
        processor = UserProcessor(self._applier, self._mode, self._retrain, self._metrics)
        return PartitionAssignment(processor, stream, self._settings.retrain_delay_s, self._metrics)

    def _commit(self, stream: Stream, assignment: PartitionAssignment) -> None:
        stream.commit(assignment.backlog.offsets())
        set_lag(self._metrics.lag, stream.lag())
