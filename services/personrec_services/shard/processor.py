"""The commit order for one user: store, then records, then purge, then receipts. Offsets come after it."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

from personrec.contract.events import Event, erases
from personrec.contract.records import DeadLetter, Receipt
from personrec.errors import Failure
from personrec.library.extraction import Request, Result
from personrec.recognition.recogniser import Retrained, Snapshot
from personrec.store.commit_file import UnreadableStoreError
from personrec.store.history import user_key
from personrec.store.marks import EVERYTHING
from personrec.tagger import Outcome, Tagger
from personrec.upgrade import switch_undecided, upgrade
from personrec_services.metrics import ShardMetrics
from personrec_services.shard.backlog import Batch
from personrec_services.shard.messages import Message, Output, Sink, StoreJob, Unusable, dead_letter

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class RunMode:
    live: bool
    """The service: it retrains for growth sparingly, and notes partitions in its marks."""
    publisher: bool
    """Whether this run's outlets are the last word. A replay beside the service leaves it the marks."""
    cue_versions: dict[str, str]


class UserProcessor:
    """Its methods may be repeated after any fault. The caller keeps one user out of two calls at once."""

    def __init__(
        self, tagger: Tagger, mode: RunMode, retrain: Callable[[Snapshot], Retrained], metrics: ShardMetrics
    ) -> None:
        self._tagger = tagger
        self._mode = mode
        self._retrain = retrain
        self._metrics = metrics
        self._sent: dict[str, int] = {}

    def process(self, batch: Batch, sink: Sink) -> bool:
        """Returns whether the user should be settled later."""
        first = batch.messages[0]
        if isinstance(first.content, Unusable):
            unusable = [(each, each.content) for each in batch.messages if isinstance(each.content, Unusable)]
            self.send(sink, [dead_letter(message, content.failure) for message, content in unusable])
            return False
        if isinstance(first.content, StoreJob):
            return self._do_job(first, first.content, sink)
        events = [
            each.content for each in batch.messages if not isinstance(each.content, Unusable | StoreJob)
        ]
        asked = [event.id for event in events if erases(event)]
        outcome = self._apply(batch.user_id, events, batch.partition)
        letters = [dead_letter(batch.messages[index], failure) for index, failure in outcome.failures.items()]
        self._deliver(batch.user_id, outcome, sink, letters)
        if asked and outcome.readable:
            self._tidy(batch.user_id, batch.partition, sink, asked)
        return outcome.readable

    def settle(
        self,
        user_id: str,
        partition: int,
        sink: Sink,
        holding: Callable[[str], AbstractContextManager[None]],
    ) -> bool:
        """Send what is unsent, retrain if that is due, and tidy. Returns whether nothing more is owed.

        The user's events go on while the retraining runs.
        """
        thorough, marks = not self._mode.live, self._tagger.store.marks
        with holding(user_id):
            everything = [mark for mark in marks.of_user(user_id) if mark.revision == EVERYTHING]
            if everything and not self._publishes():
                everything = []
            if everything:
                self._sent[user_id] = 0
            if not self._sent.get(user_id):
                self._deliver(user_id, self._apply(user_id, [], partition), sink)
            for mark in everything:
                marks.remove(mark)
            retraining = self._tagger.begin_retraining(user_id, thorough)
        if retraining:
            with self._metrics.stages.labels("retrain").time():
                retrained = self._retrain(retraining.snapshot)
            self._metrics.retrains.inc()
        with holding(user_id):
            if retraining:
                sent = self._sent.get(user_id)
                self._deliver(
                    user_id,
                    self._tagger.adopt(user_id, retraining, retrained, sent, self._noted(partition)),
                    sink,
                )
            self._tidy(user_id, partition, sink, ())
            # Without a retraining, anything that has come since has asked for its own settling.
            if retraining and self._tagger.view(user_id, lambda library: library.wants_retrain(thorough)):
                return False
            del self._sent[user_id]
        return True

    def send(self, sink: Sink, outputs: Sequence[Output]) -> None:
        if not outputs:
            return
        with self._metrics.stages.labels("send").time():
            sink.send(outputs)
        for output in outputs:
            if isinstance(output, DeadLetter):
                self._metrics.dead_letters.labels(output.reason).inc()
                log.info("Dead letter", extra={"reason": output.reason, **output.position.model_dump()})
            else:
                (self._metrics.erasures if isinstance(output, Receipt) else self._metrics.records).inc()

    def _apply(self, user_id: str, events: Sequence[Event], partition: int) -> Outcome:
        with self._metrics.stages.labels("turn").time():
            outcome = self._tagger.apply(user_id, events, self._sent.get(user_id), self._noted(partition))
        self._metrics.photos.inc(outcome.extracted)
        for review, count in outcome.reviews.items():
            self._metrics.reviews.labels(review).inc(count)
        for reason, count in outcome.dropped.items():
            self._metrics.dropped.labels(reason).inc(count)
        return outcome

    def _deliver(
        self, user_id: str, outcome: Outcome, sink: Sink, letters: Sequence[DeadLetter] = ()
    ) -> None:
        self.send(sink, [*outcome.records, *letters])
        if outcome.readable:
            self._sent[user_id] = outcome.revision

    def _tidy(self, user_id: str, partition: int, sink: Sink, asked: Sequence[str]) -> None:
        send, thorough, noted = partial(self.send, sink), not self._mode.live, self._noted(partition)
        while self._publishes():
            if self._tagger.tidy(user_id, self._sent[user_id], thorough, send, noted, asked):
                return
            self._deliver(user_id, self._apply(user_id, [], partition), sink)

    def _do_job(self, message: Message, job: StoreJob, sink: Sink) -> bool:
        def report(request: Request, result: Result) -> None:
            if isinstance(result, Failure):
                self.send(sink, [dead_letter(message, result)])
            else:
                self._metrics.photos.inc()

        try:
            if job.kind == "upgrade":
                done = upgrade(self._tagger, job.user_id, self._mode.cue_versions, report)
                self._metrics.count_upgrade(done.outcome, done.photos, done.gone)
            elif job.kind == "switch":
                switch_undecided(self._tagger, job.user_id, self._mode.cue_versions)
            else:
                self._sent[job.user_id] = 0
                if not self._publishes():
                    self._tagger.store.marks.add(job.user_id, EVERYTHING)
            self._deliver(job.user_id, self._apply(job.user_id, [], 0), sink)
        except UnreadableStoreError as error:
            log.warning(str(error), extra={"user_key": user_key(job.user_id)})
            self.send(sink, [dead_letter(message, error.failure)])
            return False
        return True

    def _publishes(self) -> bool:
        """A service may begin on the store while a replay runs."""
        return self._mode.publisher and (self._mode.live or self._tagger.store.binding() is None)

    def _noted(self, partition: int) -> int | None:
        return partition if self._mode.live else None
