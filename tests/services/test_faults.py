"""Each fault of docs/guarantees.md, against real Kafka, Ray and face models."""

import subprocess
import threading
import time
from contextlib import ExitStack, suppress

import psutil
import pytest

from personrec.store.log import user_key
from tests.library.world import state_of
from tests.services.storm import USERS, VICTIMS, Storm
from tests.skipping import skip_unless_ci


@pytest.fixture(scope="module")
def storm(tmp_path_factory, broker, face_models):
    """One service lives through all the faults; `check` then covers the whole of its life."""
    with ExitStack() as stack:
        folder = tmp_path_factory.mktemp("storm")
        (disk := folder / "disk").mkdir()
        if (
            subprocess.run(
                ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], capture_output=True
            ).returncode
            == 0
        ):
            stack.callback(subprocess.run, ["umount", "--lazy", disk], check=True)
        yield Storm(stack, folder, broker, face_models, store=disk / "store", shards=2, session_timeout_s=4)


def recovers(storm):
    """The topic ends up holding just what the store does."""
    storm.wait_until_settled()
    stored = {
        (user, photo_id): row.revision
        for user in USERS
        for photo_id, row in state_of(storm.store, user).predictions.items()
        if row.checksum is not None
    }
    storm.service.eventually(
        lambda: (
            {key: record["revision"] for key, record in storm.topics.photos().items() if record} == stored
        ),
        30,
    )
    assert not storm.topics.dead_letters.values()


def test_a_kill_loses_nothing(storm):
    """A short soak, which ends in the comparison with an undisturbed run."""
    storm.soak([*VICTIMS, "ShardActor"])
    recovers(storm)


def test_an_extractor_that_dies_while_idle_is_replaced(storm):
    storm.service.wait_until_ready()
    storm.wait_until_settled()
    [idle] = storm.service.eventually(lambda: storm.service.processes("ray::ExtractorActor"))
    idle.kill()
    storm.service.eventually(lambda: set(storm.service.processes("ray::ExtractorActor")) - {idle}, 60)


def test_photos_are_read_while_the_pool_is_paused(storm):
    def upload(photo_id):
        uri = f"{storm.photos.url}/Grace/0"
        storm.send(storm.event("photo.uploaded", "ann", photo_id=photo_id, uri=uri))
        storm.service.eventually(storm.topics.is_consumed, 60)

    storm.service.wait_until_ready()
    upload("before-the-pause")
    [pool] = storm.service.processes("ray::Pool")
    pool.suspend()
    try:
        upload("during-the-pause")
    finally:
        pool.resume()
    assert storm.topics.photos()["ann", "during-the-pause"]["people"]


def test_a_broker_restart_loses_nothing(storm):
    storm.send_some()
    storm.broker.kill()
    storm.broker.start()
    storm.send_some()
    recovers(storm)


def test_a_consumer_joins_and_on_sigterm_drains_and_leaves(storm):
    with storm.new_service() as second:
        while second.get("/readyz").status_code != 200:
            storm.send_some(4)
            second.eventually(storm.topics.is_consumed)
        storm.send_some()
        assert second.stop() == 0
    storm.send_some()
    recovers(storm)


def test_a_paused_former_owner_cannot_undo_a_deletion(storm):
    asked, paused = threading.Event(), threading.Event()

    def hold(path):
        if path.endswith("?held"):
            asked.set()
            paused.wait(60)

    storm.photos.on_request = hold
    storm.service.wait_until_ready()
    [sent] = storm.topics.send(
        upload := storm.event(
            "photo.uploaded", "ann", photo_id="held", uri=f"{storm.photos.url}/Grace/0?held"
        )
    )
    storm.events.append(upload)
    assert asked.wait(120)
    assignments = [line for line in storm.service.log_lines() if sent.partition in line.get("partitions", ())]
    owner = psutil.Process(assignments[-1]["pid"])
    owner.suspend()
    try:
        paused.set()
        storm.send(storm.event("photo.deleted", "ann", photo_id="held"))
        storm.wait_until_settled()
        files = storm.store.blobs.list(f"users/{user_key('ann')}")
    finally:
        owner.resume()
    storm.service.eventually(lambda: storm.service.log_lines()[-1]["message"] == "Partitions assigned")
    storm.service.wait_until_ready()

    recovers(storm)
    assert storm.topics.photos()["ann", "held"] is None
    assert storm.store.blobs.list(f"users/{user_key('ann')}") == files


def stalls(storm):
    """New events are retried, and no offset passes them."""
    faults = storm.service.metric("faults_total")
    storm.send_some()
    storm.service.eventually(lambda: storm.service.metric("faults_total") > faults + 4)
    assert not storm.topics.is_consumed()
    storm.service.eventually(lambda: storm.service.get("/readyz").status_code == 503)
    assert storm.service.get("/healthz").status_code == 200


def test_a_full_disk_is_waited_out(storm):
    if not (disk := storm.folder / "disk").is_mount():
        skip_unless_ci("Filling a disk needs the right to mount a small one.")
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(17 * 2**20))
    try:
        stalls(storm)
    finally:
        (disk / "filler").unlink()
    recovers(storm)


def test_a_missing_store_is_waited_out(storm):
    store = storm.folder / "disk" / "store"
    away = store.rename(store.with_name("away"))
    try:
        stalls(storm)
    finally:
        away.rename(store)
    recovers(storm)


def test_a_failing_photo_source_is_waited_out(storm):
    refused = []
    storm.photos.on_request = lambda path: refused.append(path) or 503
    storm.send_some()
    storm.service.eventually(lambda: len(refused) > 20)
    assert not storm.topics.is_consumed()
    storm.photos.on_request = lambda path: None
    recovers(storm)


def test_after_all_that_facts_and_names_are_those_of_an_undisturbed_run(storm):
    storm.send_some(40)
    storm.check()


def test_sigterm_finishes_the_batch_in_hand_and_commits_it(storm):
    asked = threading.Event()
    storm.photos.on_request = lambda path: asked.set() or time.sleep(2)
    storm.service.wait_until_ready()
    storm.send(storm.event("photo.uploaded", "ann", photo_id="last", uri=f"{storm.photos.url}/Grace/0"))
    assert asked.wait(120)

    assert storm.service.stop() == 0

    assert storm.topics.is_consumed()
    assert storm.topics.photos()["ann", "last"]["people"]
