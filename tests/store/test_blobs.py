"""One conformance suite, on a disk and on a real S3 server."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from personrec.errors import SetupError
from personrec.library.state import State
from personrec.store.blobs import StoreUnavailableError, open_blobs
from personrec.store.log import ConflictError
from personrec.store.store import Store
from tests.library.world import USER, World, event, tag, upload


@pytest.fixture(params=["disk", "s3"])
def location(request, tmp_path, monkeypatch):
    if request.param == "disk":
        return str(tmp_path)
    s3 = request.getfixturevalue("s3")
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    return f"s3://{s3.bucket}/stores/{uuid.uuid4().hex}"


def test_blobs_are_written_listed_and_deleted(location):
    blobs = open_blobs(location)
    assert blobs.get("a/b/one") is None
    assert blobs.create("a/b/one", b"1")
    assert not blobs.create("a/b/one", b"2")
    blobs.put("a/c/two", b"old")
    blobs.put("a/c/two", b"22")
    blobs.put("ab/other", b"")

    assert (blobs.get("a/b/one"), blobs.get("a/c/two")) == (b"1", b"22")
    assert sorted((blob.name, blob.size_bytes) for blob in blobs.list("a")) == [("b/one", 1), ("c/two", 2)]
    assert sorted(blobs.folders("a")) == ["b", "c"]
    blobs.delete(["a/b/one", "a/b/never"])
    assert blobs.list("a/b") == blobs.list("nowhere") == []


def test_of_writers_that_race_exactly_one_creates(location):
    blobs = open_blobs(location)
    with ThreadPoolExecutor(8) as threads:
        outcomes = list(threads.map(lambda number: blobs.create("race/1", bytes([number])), range(8)))
    assert outcomes.count(True) == 1
    assert blobs.get("race/1") == bytes([outcomes.index(True)])


def test_compaction_keeps_few_commits_and_loses_nothing(location):
    world, commits = World(location), 30
    world.send(upload("first", "anna"), tag("first", "Anna"))
    most = 0
    for number in range(commits):
        world.send(upload(f"p{number}", "anna" if number % 10 == 0 else ""))
        most = max(most, len(world.store.blobs.list("users")))

    assert most <= 2
    fresh = World(location)
    fresh.publish()
    assert fresh.names() == world.names()
    assert len(fresh.names()) == commits + 1


def test_a_stale_writer_whose_number_was_freed_by_a_compaction_loses(location):
    world = World(location)
    world.send(upload("a", "anna", 1))
    stale = State(snapshot := (log := world.store.log(USER)).latest())
    world.send(event("user.erased", 2))
    world.settle()
    stale.groups["written"] = "late"

    with pytest.raises(ConflictError):
        log.append(snapshot, stale)

    assert [blob.name[-20:] for blob in world.store.blobs.list("users")] == ["000000000004.parquet"]


def test_a_store_without_create_if_absent_is_refused(location):
    store = Store(location)
    store.blobs.create = lambda path, content: store.blobs.put(path, content) is None
    with pytest.raises(SetupError, match="create-if-absent"):
        store.check()


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_a_disk_that_has_gone_is_a_fault_and_not_an_empty_store(tmp_path, leaves_mount_point):
    world = World(tmp_path / "store")
    world.send(upload("a", "anna"))
    (tmp_path / "store").rename(tmp_path / "away")
    if leaves_mount_point:
        (tmp_path / "store").mkdir()

    with pytest.raises(StoreUnavailableError):
        world.send(upload("b", "anna"))
    with pytest.raises(StoreUnavailableError):
        world.store.outbox.add(USER, 1, None)
