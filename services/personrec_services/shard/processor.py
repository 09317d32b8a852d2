"""The commit order for one user: store, then records, then purge, then receipts. Offsets come after it."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

from personrec.contract.events import erases
from personrec.contract.records import DeadLetter, Receipt
from personrec.errors import Failure
from personrec.library.extraction import Request, Result
from personrec.store.files import UnreadableStoreError
from personrec.store.log import user_key
from personrec.store.outbox import EVERYTHING, Entry
from personrec.users import jobs
from personrec.users.applying import Applier
from personrec.users.publisher import Offsets, Publisher
from personrec.users.upgrade import switch_undecided, upgrade
from personrec.users.writer import Writer
from personrec_services.metrics import ShardMetrics
from personrec_services.shard.backlog import Backlog, Batch
from personrec_services.shard.messages import Message, Output, Sink, StoreJob, Unusable, dead_letter

Retrain = Callable[[Writer, str, bool], bool]
"""Like `jobs.retrain`, wherever it runs."""
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class RunMode:
    live: bool
    """The service, whose events come again until they are finished. It retrains for growth sparingly."""
    publisher: bool
    """Whether this run clears the outbox. A replay beside the service leaves that to the service."""
    cue_versions: dict[str, str]


class UserProcessor:
    """Its methods may be repeated after any fault. The caller keeps one user out of two batches at once."""

    def __init__(self, applier: Applier, mode: RunMode, retrain: Retrain, metrics: ShardMetrics) -> None:
        self.mode, self.store = mode, applier.writer.store
        self._applier, self._writer, self._publisher = applier, applier.writer, Publisher(applier)
        self._retrain, self._metrics = retrain, metrics

    def process(self, batch: Batch, sink: Sink) -> bool:
        """Returns whether the user should be settled later."""
        first, user_id, send = batch.messages[0], batch.user_id, partial(self.send, sink)
        if isinstance(first.content, Unusable):
            send(
                [
                    dead_letter(each, each.content.failure)
                    for each in batch.messages
                    if isinstance(each.content, Unusable)
                ]
            )
            return False
        if isinstance(first.content, StoreJob):
            return self._do_job(first, first.content, sink)
        events = [
            each.content for each in batch.messages if not isinstance(each.content, Unusable | StoreJob)
        ]
        offsets = Offsets(batch.partition, first.position.offset, batch.messages[-1].position.offset)
        with self._metrics.stages.labels("turn").time():
            outcome = self._publisher.apply(user_id, events, offsets if self.mode.live else None)
        self._metrics.photos.inc(outcome.extracted)
        self._metrics.retrains.inc(outcome.retrainings)
        for counter, counts in (
            (self._metrics.reviews, outcome.reviews),
            (self._metrics.dropped, outcome.dropped),
        ):
            for label, count in counts.items():
                counter.labels(label).inc(count)

        asked = [event.id for event in events if erases(event)]
        is_pending = outcome.readable and (outcome.is_pending or bool(asked) or not self.mode.live)
        send(
            [
                *outcome.records,
                *(dead_letter(batch.messages[index], each) for index, each in outcome.failures.items()),
            ]
        )
        self._publisher.send_rest(user_id, outcome, send, remember=is_pending)
        if asked and outcome.readable:
            self._finish(user_id, sink, outcome.revision, asked=asked)
        return is_pending

    def settle(self, user_id: str, sink: Sink, backlog: Backlog, found: Collection[Entry] = ()) -> bool:
        """Send what is unsent, purge, and retrain if that is due. Returns whether nothing more is pending.

        The user's events go on while the retraining runs.
        """
        thorough = not self.mode.live
        revision, user, is_due = jobs.status(self._writer, user_id, thorough)
        # During an import, a retraining waits until the library has doubled.
        if is_due and (not backlog.has_waiting(user_id) or 2 * user.unsettled_photos >= user.photos):
            if found or user.purge_from:
                with backlog.holding(user_id):
                    self._finish(user_id, sink, revision, found)
            with self._metrics.stages.labels("retrain").time():
                self._metrics.retrains.inc(self._retrain(self._writer, user_id, thorough))
        with backlog.holding(user_id):
            if is_done := self._finish(user_id, sink, revision, found):
                self._publisher.forget(user_id)
        return is_done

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

    def _finish(
        self,
        user_id: str,
        sink: Sink,
        revision: int,
        found: Collection[Entry] = (),
        asked: Sequence[str] = (),
    ) -> bool:
        """Where this run does not publish, it only writes out the records since `revision`."""
        send, thorough = partial(self.send, sink), not self.mode.live
        publish = partial(self._publisher.publish, user_id, send)
        if self._publishes():
            return jobs.finish(self._writer, user_id, thorough, publish, send, found, asked)
        publish(revision)
        return not jobs.status(self._writer, user_id, thorough).wants_retrain

    def _do_job(self, message: Message, job: StoreJob, sink: Sink) -> bool:
        def report(request: Request, result: Result) -> None:
            if isinstance(result, Failure):
                self.send(sink, [dead_letter(message, result)])
            else:
                self._metrics.photos.inc()

        user_id, writer, versions = job.user_id, self._writer, self.mode.cue_versions
        try:
            after, user, _ = jobs.status(writer, user_id, thorough=False)
            if job.kind == "upgrade":
                done = upgrade(writer, self._applier.read, user_id, versions, report)
                self._metrics.count_upgrade(done.outcome, done.photos, done.gone)
            elif job.kind == "switch":
                switch_undecided(writer, user_id, versions)
            else:
                after = EVERYTHING - 1
                if not self._publishes():
                    self.store.outbox.add(user_id, EVERYTHING, user.partition, is_backfill=True)
            self._publisher.publish(user_id, partial(self.send, sink), after)
        except UnreadableStoreError as error:
            log.warning(str(error), extra={"user_key": user_key(user_id)})
            self.send(sink, [dead_letter(message, error.failure)])
            return False
        return True

    def _publishes(self) -> bool:
        """A service may begin on the store while a replay runs."""
        return self.mode.publisher and (self.mode.live or self.store.binding() is None)
