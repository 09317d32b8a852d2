"""Whatever crashes, redeliveries and rival writers come between, the result is that of a calm run."""

from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from personrec.contract.records import DeadLetter, Position, Receipt
from personrec.store.store import Store
from personrec.users import jobs
from personrec.users.applying import Applier
from personrec.users.writer import Writer
from personrec_services.metrics import ShardMetrics
from personrec_services.shard.backlog import Backlog, Batch
from personrec_services.shard.messages import Message, StreamError
from personrec_services.shard.processor import RunMode, UserProcessor
from tests.library.world import ALL_CUES, USER, Camera, World, all_entries, cut_small, event, say, tag, upload
from tests.store.interleaving import MemoryBlobs, Process, Stepped

photos, names, columns = st.sampled_from("abc"), st.sampled_from(["Anna", "Ben", "Cleo"]), st.integers(0, 1)
minutes = st.none() | st.integers(0, 6)
CASTS = ["anna", "anna,ben", "ben,anna", "ben,-cleo", "cleo,.anna", ""]
uploads = st.builds(
    lambda photo, cast, minute: upload(photo, cast, minute, version=cast),
    photos,
    st.sampled_from(CASTS),
    minutes,
)
events = st.one_of(
    uploads,
    uploads.map(lambda same: same),  # Uploads are twice as likely as anything else.
    st.builds(tag, photos, names, minutes, columns),
    st.builds(say, st.just("suggestion.rejected"), photos, minutes, columns, person_id=names),
    st.builds(
        say,
        st.sampled_from(["person.untagged", "instance.ignored", "instance.restored"]),
        photos,
        minutes,
        columns,
    ),
    st.builds(
        event, st.sampled_from(["photo.trashed", "photo.restored", "photo.deleted"]), minutes, photo_id=photos
    ),
    st.builds(event, st.just("person.merged"), minutes, person_id=names, into=names),
    st.builds(event, st.just("person.deleted"), minutes, person_id=names),
    st.builds(
        event,
        st.sampled_from(["user.erased", "user.opted_out"]),
        st.none() | st.integers(0, 2),
    ),
)
# Two take the partition from each other. The third is a replay beside them, whose events never come again.
writers = st.integers(0, 2)
REPLAY = 2
calls = st.sampled_from([0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 17, 22, 30, 1000])


class Topics:
    """One owner's sink into what a consumer holds. It fails for good once another owner has fenced it."""

    def __init__(self, consumer, receipts):
        self._consumer, self._receipts = consumer, receipts
        self.fenced = False

    def send(self, outputs):
        if self.fenced:
            raise StreamError
        self._receipts.update(each.data.request_id for each in outputs if isinstance(each, Receipt))
        self._consumer.keep(each for each in outputs if not isinstance(each, Receipt | DeadLetter))


def meaning(world):
    """Facts without what depends on revisions and arrival numbers."""
    facts = world.state().facts.items()
    return {
        key: [replace(fact, stamp=fact.stamp.time_us, instance_id=None) for fact in said]
        for key, said in facts
    }


class Writers(RuleBasedStateMachine):
    """Each is the service's own processor, and may be paused or killed before any store call or send."""

    def __init__(self):
        super().__init__()
        self.blobs = MemoryBlobs()
        self.calm, self.rough = World(None, blobs=MemoryBlobs()), World(None, blobs=self.blobs)
        self.log, self.offset = [], 0
        self.receipts, self.due_receipts = set(), set()
        self.begun_through = 0
        self.processors, self.sinks, self.running = {}, {}, {}
        self.patch = pytest.MonkeyPatch()
        self.patch.setattr("personrec.users.writer.MAX_YIELD_S", 0)

    @initialize(is_large=st.booleans())
    def choose_size(self, is_large):
        """A large library lies in segments, and its uploads need no retraining, and so no outbox entry."""
        if is_large:
            cut_small(self.patch)
            self.patch.setattr("personrec.library.library._RETRAIN_GROWTH", 1000)

    def start(self, writer, count, settle):
        if writer in self.running:
            self.running[writer].finish()
        is_live = writer != REPLAY
        if writer not in self.processors or self.sinks[writer].fenced:
            if is_live and 1 - writer in self.sinks:
                self.sinks[1 - writer].fenced = True
            applier = Applier(Writer(Store("", Stepped(self.blobs)), is_backfill=not is_live), Camera())
            self.processors[writer] = UserProcessor(
                applier, RunMode(is_live, is_live, ALL_CUES), jobs.retrain, ShardMetrics()
            )
            seen = (self.rough, self.receipts) if is_live else (World(None, blobs=MemoryBlobs()), set())
            self.sinks[writer] = Topics(*seen)
        processor, sink = self.processors[writer], self.sinks[writer]
        start, end = self.offset, min(self.offset + count, len(self.log))
        batch = [
            Message(Position(origin="", offset=offset), self.log[offset]) for offset in range(start, end)
        ]
        self.begun_through = max(self.begun_through, end * is_live)

        def work():
            with suppress(StreamError):
                if batch:
                    processor.process(Batch(USER, 0, batch), Stepped(sink))
                    # Events that the service has begun come again, whatever a replay does.
                    if not sink.fenced and (is_live or start >= self.begun_through):
                        self.offset = max(self.offset, end)
                found = all_entries(self.rough.store)
                while settle and not processor.settle(USER, Stepped(sink), Backlog(), found):
                    pass

        self.running[writer] = Process(work)
        return self.running[writer]

    @rule(batch=st.lists(events, min_size=1, max_size=4))
    def publish(self, batch):
        self.log += batch
        for each in batch:
            self.calm.send(each)
        self.due_receipts.update(self.calm.state().user.pending_receipts)

    @precondition(lambda self: self.calm.state().user.consent is False)
    @rule()
    def opt_in(self):
        """Later than all before it: an event that overtakes its opt-in counts only when redelivered."""
        latest = max((each.time.minute for each in self.log if each.time), default=0)
        self.publish([event("user.opted_in", latest + 1)])

    @rule(writer=writers, count=st.integers(0, 5), settle=st.booleans(), calls=calls)
    def begin(self, writer, count, settle, calls):
        self.start(writer, count, settle).step(calls)

    @precondition(lambda self: self.running)
    @rule(schedule=st.lists(st.tuples(writers, st.integers(1, 4)), max_size=12))
    def interleave(self, schedule):
        for writer, count in schedule:
            if writer in self.running:
                self.running[writer].step(count)

    @rule(writer=writers)
    def overtake(self, writer):
        """Enough commits for a compaction, while the others sleep."""
        for _ in range(5):
            self.start(writer, 1, settle=True).finish()

    @precondition(lambda self: self.running)
    @rule(writer=writers)
    def kill(self, writer):
        if writer in self.running:
            self.running.pop(writer).kill()
            del self.processors[writer]

    @precondition(lambda self: self.offset)
    @rule(back=st.integers(1, 8))
    def redeliver(self, back):
        self.offset = max(self.offset - back, 0)

    @invariant()
    def the_store_can_be_read_and_is_ahead_of_the_topic(self):
        assert self.rough.state().revision >= max(
            (r.revision for r in self.rough.records.values()), default=0
        )

    def pending(self):
        head = self.rough.state().revision
        return [entry for entry in all_entries(self.rough.store) if entry.revision <= head]

    def teardown(self):
        try:
            self.compare()
        finally:
            self.patch.undo()

    def compare(self):
        for writer in list(self.running):
            self.kill(writer)
        self.start(0, len(self.log), settle=False).finish()
        jobs.retrain(self.rough.writer, USER, thorough=True)
        # As in the service, only an entry brings an owner to a user who has no events.
        self.start(0, 0, settle=bool(self.pending())).finish()
        self.calm.settle()
        assert meaning(self.rough) == meaning(self.calm)
        assert self.rough.names() == self.calm.names()
        assert self.receipts >= self.due_receipts
        assert not self.pending()
        user = self.rough.state().user
        assert not (user.purge_from or user.pending_receipts)


TestWriters = Writers.TestCase
TestWriters.settings = settings(
    max_examples=80,
    stateful_step_count=30,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
