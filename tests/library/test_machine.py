"""Whatever crashes, redeliveries and rival writers come between, the result is that of a calm run."""

from contextlib import nullcontext, suppress
from dataclasses import replace

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from personrec.contract.records import DeadLetter, Receipt
from personrec.library.library import Policy
from personrec.recognition.recogniser import retrain
from personrec.tagger import Tagger
from personrec_services.metrics import ShardMetrics
from personrec_services.replay.listings import read_events
from personrec_services.shard.backlog import Batch
from personrec_services.shard.messages import StreamError
from personrec_services.shard.processor import RunMode, UserProcessor
from tests.library.world import ALL_CUES, USER, Camera, World, event, say, store_on, tag, upload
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
    """One owner's outlet into what a consumer holds. It fails for good once another owner has fenced it."""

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
        key: [replace(fact, stamp=fact.stamp[0], instance_id=None) for fact in said] for key, said in facts
    }


class Writers(RuleBasedStateMachine):
    """Each is the service's own courier, and may be paused or killed before any store call or send."""

    def __init__(self):
        super().__init__()
        self.blobs = MemoryBlobs()
        self.calm, self.rough = World(None, blobs=MemoryBlobs()), World(None, blobs=self.blobs)
        self.log, self.offset = [], 0
        self.receipts, self.due_receipts = set(), set()
        self.couriers, self.outlets, self.running = {}, {}, {}

    def start(self, writer, count, settle):
        if writer in self.running:
            self.running[writer].finish()
        if writer not in self.couriers or self.outlets[writer].fenced:
            if writer != REPLAY and 1 - writer in self.outlets:
                self.outlets[1 - writer].fenced = True
            tagger = Tagger(store_on(Stepped(self.blobs)), Camera(), Policy())
            self.couriers[writer] = UserProcessor(
                tagger, RunMode(False, writer != REPLAY, ALL_CUES), retrain, ShardMetrics()
            )
            seen = (
                (World(None, blobs=MemoryBlobs()), set()) if writer == REPLAY else (self.rough, self.receipts)
            )
            self.outlets[writer] = Topics(*seen)
        courier, outlet = self.couriers[writer], Stepped(self.outlets[writer])
        turn = self.log[self.offset : self.offset + count]
        end = self.offset + len(turn)

        def work():
            with suppress(StreamError):
                if turn:
                    courier.process(Batch(USER, 0, list(read_events(turn))), outlet)
                    self.offset = max(self.offset, end)
                while settle and not courier.settle(USER, 0, outlet, lambda _: nullcontext()):
                    pass

        self.running[writer] = Process(work)
        return self.running[writer]

    @rule(batch=st.lists(events, min_size=1, max_size=4))
    def publish(self, batch):
        self.log += batch
        for each in batch:
            self.calm.send(each)
        self.due_receipts.update(self.calm.state().user.receipts_owed)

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
            del self.couriers[writer]

    @precondition(lambda self: self.offset)
    @rule(back=st.integers(1, 8))
    def redeliver(self, back):
        self.offset = max(self.offset - back, 0)

    @invariant()
    def the_store_can_be_read_and_is_ahead_of_the_topic(self):
        assert self.rough.state().revision >= max(
            (r.revision for r in self.rough.records.values()), default=0
        )

    def owed(self):
        head = self.rough.state().revision
        return [mark for mark in self.rough.store.marks.of_user(USER) if mark.revision <= head]

    def teardown(self):
        for writer in list(self.running):
            self.kill(writer)
        self.start(0, len(self.log), settle=False).finish()
        # As in the service, only a mark brings an owner to a user who has no events.
        self.start(0, 0, settle=bool(self.owed())).finish()
        self.calm.settle()
        assert meaning(self.rough) == meaning(self.calm)
        assert self.rough.names() == self.calm.names()
        assert self.receipts >= self.due_receipts
        assert not self.owed()
        user = self.rough.state().user
        assert not (user.purge_owed or user.receipts_owed)


TestWriters = Writers.TestCase
TestWriters.settings = settings(
    max_examples=80,
    stateful_step_count=30,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
