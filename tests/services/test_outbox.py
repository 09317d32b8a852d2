"""Finding the work that others have left, on a real broker."""

import shutil
import threading

import pytest
from kafka.partitioner import murmur2

from personrec.store.outbox import Outbox, kafka_hash
from personrec.store.store import Store
from personrec.users.applying import Applier
from personrec.users.writer import Writer
from tests.library.world import USER, Camera, all_entries, event, upload
from tests.services.harness import Topics
from tests.services.harness import event as sent
from tests.services.live_shard import LiveShard
from tests.store.interleaving import MemoryBlobs
from tests.store.test_format import FORMAT_1

USERS = [f"{'ü' * (number % 7)}{number}" for number in range(300)]


def test_the_hash_is_kafkas():
    assert [kafka_hash(user) for user in USERS] == [murmur2(user.encode()) & 0x7FFFFFFF for user in USERS]


@pytest.mark.parametrize(("partitions", "most_share"), [(32, 0.1), (7, 1)])
def test_a_partitions_owner_finds_its_users_among_few_others(partitions, most_share):
    outbox = Outbox(MemoryBlobs())
    for user in USERS:
        outbox.add(user, 1, None)
    listed = [
        entry for queue in outbox.queues() if queue.may_hold(3, partitions) for entry in outbox.entries(queue)
    ]
    own = [entry for entry in listed if entry.partition(partitions) == 3]
    assert 0 < len(own) == sum(kafka_hash(user) % partitions == 3 for user in USERS)
    assert len(listed) <= most_share * len(USERS)


def test_a_backfill_delays_neither_an_upload_nor_another_writers_erasure(broker, tmp_path, monkeypatch):
    store, release, entries = Store(str(tmp_path)), threading.Event(), Outbox.entries
    Applier(Writer(store, is_backfill=True), Camera()).apply("old", [upload("a", "anna", user_id="old")])
    Applier(Writer(store), Camera()).apply("gone", [event("user.erased", user_id="gone")])

    def endless(outbox, queue, key=""):
        assert key or not queue.is_backfill or release.wait(120)
        return entries(outbox, queue, key)

    monkeypatch.setattr(Outbox, "entries", endless)
    with Topics(broker) as topics, LiveShard(topics, tmp_path) as shard:
        try:
            topics.send(sent("photo.uploaded", "live", photo_id="b", uri="ben"))
            shard.eventually(lambda: topics.photos() and topics.receipts.values())
            assert list(topics.photos()) == [("live", "b")]
        finally:
            release.set()
        shard.eventually(lambda: ("old", "a") in topics.photos())


def test_a_store_of_format_1_that_was_never_served_is_published_whole(broker, tmp_path):
    shutil.copytree(FORMAT_1 / "store", tmp_path, dirs_exist_ok=True)
    store = Store(str(tmp_path))
    with Topics(broker) as topics, LiveShard(topics, tmp_path, served=False, retrain_delay_s=0.2) as shard:
        shard.eventually(lambda: store.config().served and topics.photos() and not all_entries(store))
        shown = Writer(store).query(
            USER, lambda library: {(USER, each.photo_id) for each in library.photos()}
        )
        shard.eventually(lambda: {key for key, record in topics.photos().items() if record} == shown)
    assert shown and not list(tmp_path.glob("owed/*"))
