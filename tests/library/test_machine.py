"""Whatever crashes, redeliveries and rival writers come between, the result is that of a calm run."""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tests.library.world import USER, World, event, say, tag, upload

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
owners = st.integers(0, 1)


class Killed(BaseException):
    pass


class Fragile:
    """A store that, after some writes, either kills its writer or lets something else happen first."""

    def __init__(self, blobs):
        self._blobs = blobs
        self.writes_left, self.interruption = -1, None

    def __getattr__(self, name):
        if name in ("create", "put", "delete"):
            self.writes_left -= 1
            if self.writes_left == -1:
                self.interruption()
        return getattr(self._blobs, name)


def kill():
    raise Killed


def meaning(world):
    """Facts without what depends on revisions and arrival numbers."""
    facts = world.state().facts.items()
    return {
        key: [replace(fact, stamp=fact.stamp[0], instance_id=None) for fact in said] for key, said in facts
    }


class TwoOwners(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.calm = World(self.folder / "calm")
        self.owners = [World(self.folder / "rough") for _ in range(2)]
        self.owners[1].records = self.owners[0].records
        for owner in self.owners:
            owner.store.blobs = owner.store.marks._blobs = Fragile(owner.store.blobs)
        self.log, self.offset = [], 0

    def work(self, owner, count, tidy):
        """A turn as a shard takes it: the offset moves only once everything else is done."""
        turn = self.log[self.offset : self.offset + count]
        end = self.offset + len(turn)
        self.owners[owner].send(*turn)
        if tidy:
            self.owners[owner].settle()
        self.offset = max(self.offset, end)

    @rule(batch=st.lists(events, min_size=1, max_size=4))
    def publish(self, batch):
        self.log += batch
        for each in batch:
            self.calm.send(each)

    @precondition(lambda self: self.calm.state().user.consent is False)
    @rule()
    def opt_in(self):
        """Later than all before it: an event that overtakes its opt-in counts only when redelivered."""
        latest = max((each.time.minute for each in self.log if each.time), default=0)
        self.publish([event("user.opted_in", latest + 1)])

    @rule(owner=owners, count=st.integers(1, 5), tidy=st.booleans())
    def consume(self, owner, count, tidy):
        self.work(owner, count, tidy)

    @precondition(lambda self: self.offset)
    @rule(back=st.integers(1, 8))
    def redeliver(self, back):
        self.offset = max(self.offset - back, 0)

    @rule(owner=owners, count=st.integers(1, 5), writes=st.integers(0, 8), rival=st.booleans())
    def interrupt(self, owner, count, writes, rival):
        """The owner dies, or sleeps while the other works on and compacts."""

        def overtake():
            for _ in range(6):
                self.work(1 - owner, 1, tidy=True)

        store = self.owners[owner].store.blobs
        store.writes_left, store.interruption = writes, overtake if rival else kill
        with suppress(Killed):
            self.work(owner, count, tidy=True)
        store.writes_left = -1
        if not rival:
            self.owners[owner].restart()

    @invariant()
    def the_store_can_be_read(self):
        assert self.owners[0].state().revision >= max(
            (r.revision for r in self.owners[0].records.values()), default=0
        )

    def teardown(self):
        try:
            self.owners[0].restart()
            self.work(0, len(self.log), tidy=True)
            self.calm.settle()
            assert meaning(self.owners[0]) == meaning(self.calm)
            assert self.owners[0].names() == self.calm.names()
            assert not [
                mark
                for mark in self.owners[0].store.marks.of_user(USER)
                if mark.revision <= self.owners[0].sent
            ]
        finally:
            shutil.rmtree(self.folder)


TestTwoOwners = TwoOwners.TestCase
TestTwoOwners.settings = settings(
    max_examples=60,
    stateful_step_count=25,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
