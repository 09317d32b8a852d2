"""The shard: reads a stream, feeds its tenure, commits offsets, and looks for marks."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from personrec.library.extraction import Read
from personrec.reader import patiently
from personrec.recognition.recogniser import Retrained, Snapshot
from personrec.store.blobs import StoreUnavailableError
from personrec_services.actors.courier import Courier, Role
from personrec_services.actors.tenure import Tenure
from personrec_services.health import Health
from personrec_services.metrics import ShardMetrics
from personrec_services.opening import open_tagger
from personrec_services.settings import PipelineSettings
from personrec_services.streams.messages import Stream, StreamError

log = logging.getLogger(__name__)

_COMMIT_EVERY_S = 1.0
_DRAIN_S = 20.0
_REJOIN_AFTER_S = 1.0
_STUCK_AFTER_S = 300.0
_UNREADY_AFTER_FAULT_S = 10.0


class Shard:
    """`run` has one thread; `stop` and `health` may come from others."""

    def __init__(
        self, settings: PipelineSettings, role: Role, read: Read, retrain: Callable[[Snapshot], Retrained]
    ) -> None:
        self._settings = settings
        self._role = role
        self._retrain = retrain
        self._metrics = ShardMetrics()
        self._tagger = open_tagger(settings, patiently(read, settings.fetch_deadline_s))
        self._stopping = threading.Event()
        self._tenure: Tenure | None = None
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
        now_s, tenure = time.monotonic(), self._tenure
        ready = tenure is not None and now_s - tenure.last_passing_fault_s > _UNREADY_AFTER_FAULT_S
        return Health(now_s - self._polled_s < _STUCK_AFTER_S, ready, self._metrics.collect())

    def _follow(self, stream: Stream) -> None:
        tenure = self._begin(stream)
        commit_s = scan_s = 0.0
        try:
            while not self._stopping.is_set():
                messages = stream.poll(tenure.backlog.has_room)
                now_s = self._polled_s = time.monotonic()
                if stream.outlets is not tenure.outlets:
                    tenure.end(0)
                    tenure, scan_s = self._begin(stream), 0.0
                if tenure.fault:
                    raise tenure.fault
                self._tenure = tenure if stream.joined else None
                tenure.backlog.add(message for message in messages if message.partition in tenure.outlets)
                if now_s >= commit_s:
                    self._commit(stream, tenure)
                    commit_s = now_s + _COMMIT_EVERY_S
                if now_s >= scan_s and self._find_marks(stream, tenure):
                    scan_s = now_s + self._settings.retrain_delay_s if self._role.live else float("inf")
                tenure.settling_everybody = stream.exhausted and tenure.backlog.is_empty
                if tenure.settling_everybody and tenure.chores.is_empty and scan_s:
                    return
            tenure.end(_DRAIN_S)
            self._commit(stream, tenure)
        finally:
            self._tenure = None
            tenure.end(0)

    def _begin(self, stream: Stream) -> Tenure:
        # A user who has moved to another shard may be erased there, so nobody stays in memory here.
        self._tagger.forget_everybody()
        courier = Courier(self._tagger, self._role, self._retrain, self._metrics)
        return Tenure(courier, stream.outlets, self._settings.retrain_delay_s, self._metrics)

    def _commit(self, stream: Stream, tenure: Tenure) -> None:
        stream.commit(tenure.backlog.offsets())
        self._metrics.lag.clear()
        for partition, events in stream.lag().items():
            self._metrics.lag.labels(partition).set(events)

    def _find_marks(self, stream: Stream, tenure: Tenure) -> bool:
        """Returns whether the store could be searched."""
        if not (self._role.publisher and tenure.outlets):
            return True
        marks = self._tagger.store.marks
        with suppress(StoreUnavailableError):
            # A mark that names a partition knows better than our guess from the user's id.
            by_key = {
                mark.key: mark
                for mark in sorted(marks.of_everybody(), key=lambda mark: mark.partition is not None)
            }
            for key in by_key.keys() - tenure.chores.user_keys():
                noted = by_key[key].partition if self._role.live else None
                if (noted is None or noted in tenure.outlets) and (user_id := marks.user_of(by_key[key])):
                    partition = stream.partition_of(user_id) if noted is None else noted
                    if partition is not None and partition in tenure.outlets:
                        tenure.chores.hasten(user_id, partition)
            return True
        time.sleep(_REJOIN_AFTER_S)
        return False
