"""A change costs what it touches, and nobody's work waits for ever on another's."""

import gc
import threading
import time
import tracemalloc
from functools import partial
from itertools import count

import pyarrow as pa
import pytest

from personrec.contract.parsing import new_event
from personrec.library import effects
from personrec.library.library import Library
from personrec.store import compaction
from personrec.users import jobs
from personrec.users.publisher import MAX_RECORDS_PER_SEND, Offsets, Publisher
from tests.library import synthetic
from tests.library.world import USER, World, all_entries, event, say, tag, upload
from tests.store.interleaving import MemoryBlobs

PHOTOS = 1_550


@pytest.fixture(scope="module")
def filled():
    """Everything lies in segments, as in a larger library."""
    patch = pytest.MonkeyPatch()
    patch.setattr(compaction, "MAX_RECENT_BYTES", 0)
    world = World(None, synthetic.read, MemoryBlobs())
    synthetic.fill(world.applier, USER, PHOTOS)
    jobs.retrain(world.writer, USER, thorough=True)
    jobs.finish(world.writer, USER, True, lambda _: world.state().revision, lambda _: None)
    patch.undo()
    return world.store.blobs.files


@pytest.fixture
def large(filled):
    """A writer that has nothing in memory, on a store that counts its requests."""
    blobs = MemoryBlobs()
    blobs.files = dict(filled)
    world = World(None, synthetic.read, synthetic.Counted(blobs))
    world.store.raise_format()
    world.sent, world.store.blobs.calls = world.state().revision, []
    return world


def families(paths):
    return sorted(path.rpartition("/")[2].partition("-")[0] for path in paths if path.startswith("segments/"))


def read_by(world):
    return families(path for call, path in world.store.blobs.calls if call == "get")


def test_a_cold_upload_reads_the_index_and_its_own_occasion_and_needs_no_outbox_entry(large):
    outcome = Publisher(large.applier).apply(USER, [synthetic.upload(USER, PHOTOS)], Offsets(0, 0, 0))

    assert read_by(large) == ["catalogue", "cues", "index"]
    assert len(large.store.blobs.calls) <= 8 and len(large.store.blobs.written) == 2  # With the probe.
    assert not outcome.is_pending and not all_entries(large.store)


def test_cold_uploads_are_named_at_once(large):
    named = []
    for number in range(PHOTOS, PHOTOS + 8):
        large.restart()
        large.applier.apply(USER, [synthetic.upload(USER, number)])
        people = large.writer.query(USER, partial(Library.photos, photo_ids=[synthetic.photo_id(number)]))[
            0
        ].people
        pairs = zip(people, synthetic.who_is_in(number), strict=True)
        named += [person.person_id == who for person, who in pairs if person.person_id]
    assert len(named) >= 8 and all(named)


def test_an_upload_that_comes_again_is_sent_again_and_the_next_is_not(large):
    def sent(offset):
        large.restart()
        events = [synthetic.upload(USER, PHOTOS + offset)] if offset else first
        return {
            each.photo_id
            for each in Publisher(large.applier).apply(USER, events, Offsets(0, offset, offset)).records
        }

    first = [synthetic.upload(USER, PHOTOS)]
    assert synthetic.photo_id(PHOTOS) in sent(0) == sent(0)
    assert synthetic.photo_id(PHOTOS) not in sent(100)


def test_a_tag_is_settled_without_the_cues_of_other_occasions(large):
    large.send(synthetic.tag(USER, 250, 0))
    large.restart()
    large.store.blobs.calls.clear()

    large.settle()

    assert "cues" not in read_by(large)


def test_stored_links_give_the_names_that_fresh_ones_do(large):
    def names():
        photos = large.writer.query(USER, Library.photos)
        return [(person.person_id, person.group_id) for record in photos for person in record.people]

    def forget_links(library):
        for table in library.state.links:
            table.clear()
        library.predictor.adopt(library.predictor.retrain())

    large.send(
        synthetic.tag(USER, 250, 0),
        new_event("photo.deleted", user_id=USER, photo_id=synthetic.photo_id(700)),
    )
    large.settle()
    before = names()
    large.writer.change(USER, forget_links)
    assert names() == before


def test_a_deletion_rewrites_one_segment_of_each_family_and_leaves_nothing(large):
    gone = large.state().index[photo_id := synthetic.photo_id(700)].checksum
    large.send(new_event("photo.deleted", user_id=USER, photo_id=photo_id))
    jobs.finish(large.writer, USER, True, large.publish, lambda _: None)

    assert families(large.store.blobs.written) == ["catalogue", "cues", "index", "links", "photos"]
    state = large.state()
    assert not any(photo_id in list(table) for table in state.tables.values())
    assert not state.links[0].keys_holding("photos", [gone])


def test_an_erasure_reads_no_cues(large):
    assert len(large.send(new_event("user.erased", user_id=USER)).records) == PHOTOS
    large.settle()
    assert not {"cues", "photos", "links"} & set(read_by(large))
    assert len(large.store.log(USER).files()) == 1


def test_a_writer_that_is_behind_reads_only_the_new_commit(large):
    large.send(synthetic.upload(USER, PHOTOS))
    World(None, synthetic.read, large.store.blobs).send(synthetic.upload(USER, PHOTOS + 1))
    large.store.blobs.calls.clear()
    large.applier.apply(USER, [synthetic.upload(USER, PHOTOS + 2)])
    assert not read_by(large)


def test_a_slow_writer_is_not_starved_by_a_busy_one(tmp_path):
    slow, busy, is_done, tries = World(tmp_path), World(tmp_path), threading.Event(), count(1)

    def keep_adding():
        while not is_done.is_set():
            busy.send(upload(str(busy.sent), ""))

    def edit(library):
        """It ends once the other has committed, or has plainly stopped."""
        deadline_s = time.monotonic() + 1
        while slow.store.log(USER).head() == library.state.revision and time.monotonic() < deadline_s:
            time.sleep(0.01)
        assert next(tries) < 10
        library.state.groups["slow"] = "done"

    (thread := threading.Thread(target=keep_adding)).start()
    try:
        slow.writer.change(USER, edit)
    finally:
        is_done.set()
        thread.join()
    assert slow.state().groups["slow"] == "done"


def test_one_retraining_settles_a_user_who_is_evicted_meanwhile(large_world, monkeypatch):
    world = large_world
    world.send(upload("a", "anna"), upload("b", "anna"), tag("a", "Anna"))
    change = world.writer.change
    monkeypatch.setattr(
        world.writer, "change", lambda *given: world.writer.forget_everybody() or change(*given)
    )
    assert jobs.retrain(world.writer, USER, thorough=True)
    assert not world.wants_retrain()


def test_the_cache_counts_the_memory_that_it_holds(large):
    def held():
        gc.collect()
        return tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes()

    tracemalloc.start()
    try:
        large.applier.apply(USER, [synthetic.upload(USER, PHOTOS)])
        counted, before = large.writer._cache.get(USER).nbytes, held()
        large.writer.forget_everybody()
        freed = before - held()
    finally:
        tracemalloc.stop()
    assert 0.95 * freed < counted < 1.5 * freed


def test_a_reloaded_library_names_as_one_in_memory_does(large):
    other = MemoryBlobs()
    large.send(synthetic.upload(USER, PHOTOS))
    other.files = dict(large.store.blobs._blobs.files)
    sent = synthetic.upload(USER, PHOTOS + 100)
    assert large.send(sent).records == World(None, synthetic.read, other).send(sent).records


def test_many_records_go_out_in_bounded_sends(large):
    sizes = []
    Publisher(large.applier).publish(USER, lambda records: sizes.append(len(records)), 0)
    assert sizes == [MAX_RECORDS_PER_SEND, PHOTOS - MAX_RECORDS_PER_SEND]


def test_old_digests_expire_and_their_events_still_change_nothing(world, monkeypatch):
    monkeypatch.setattr(effects, "RECENT_EVENTS", 5)
    history = [
        upload("gone", "ben"),
        event("photo.deleted", photo_id="gone"),
        upload("a", "anna", 1),
        tag("a", "Ann", 2),
        say("person.untagged", "a", 2),
    ]
    world.send(*history)
    for minute in range(3, 40):
        world.send(event("photo.restored", minute, photo_id="a"))
    assert len(world.state().events) < 15

    assert not world.send(*history[:-1]).records
    assert world.names() == {"a": "?"}


def test_a_small_library_is_settled_in_the_same_commit():
    world = World(None, blobs=MemoryBlobs())
    events = [upload("a", "anna"), upload("b", "anna"), tag("a", "Anna")]
    outcome = Publisher(world.applier).apply(USER, events, Offsets(0, 0, 2))
    assert not (outcome.is_pending or world.wants_retrain() or all_entries(world.store))
    assert outcome.records[1].people[0].person_id == "Anna"
