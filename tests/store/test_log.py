"""Rival writers and readers of one user's commits."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from personrec.library.state import State
from personrec.store import compaction
from personrec.store.blobs import DiskBlobs
from personrec.store.store import Store
from personrec.users import writer
from personrec.users.writer import Writer
from tests.library.world import USER
from tests.store.interleaving import MemoryBlobs, Process, Stepped


@pytest.fixture(autouse=True)
def _small_commits(monkeypatch):
    monkeypatch.setattr(compaction, "MAX_RECENT_BYTES", 5_000)
    monkeypatch.setattr(writer, "MAX_YIELD_S", 0)


def write(blobs, key, text="", purge=False):
    Writer(Store("", blobs)).change(
        USER, lambda library: library.state.groups.update({key: text}), purge=purge
    )


def keys(blobs):
    return Writer(Store("", blobs)).query(USER, lambda library: set(library.state.groups))


def test_a_commit_that_was_built_on_before_its_writer_looked_keeps_its_segments():
    blobs = Stepped(memory := MemoryBlobs())
    write(blobs, "base")
    first = Process(partial(write, blobs, "ours", os.urandom(20_000).hex()))
    while not any(path.endswith("2.parquet") and path.startswith("users") for path in memory.files):
        first.step()
    write(blobs, "next")
    first.finish()

    assert keys(blobs) == {"base", "ours", "next"}


def test_under_any_schedule_what_was_written_or_read_is_never_lost():
    for seed in range(110, 140):
        run_schedule(random.Random(seed))


def run_schedule(chance):
    blobs, known = Stepped(MemoryBlobs()), set()

    def keep_writing(name):
        for number in range(6):
            text = chance.randbytes(chance.choice([0, 0, 0, 9_000])).hex()
            write(blobs, f"{name}{number}", text, purge=chance.random() < 0.25)
            known.add(f"{name}{number}")

    def reader():
        for _ in range(20):
            before = set(known)
            seen = keys(blobs)
            assert seen >= before
            known.update(seen)

    processes = [*(Process(partial(keep_writing, name)) for name in "abc"), Process(reader)]
    while running := [each for each in processes if not each.done]:
        process = chance.choice(running)
        process.step(chance.choice([1, 1, 1, 2, 3, 8, 25]))
        if chance.random() < 0.02:
            process.kill()
        assert keys(blobs) >= known


def test_a_reader_is_not_misled_by_a_stale_writers_file():
    blobs = Stepped(memory := MemoryBlobs())
    log, seen = Store("", blobs).log(USER), []
    (state := State(snapshot := log.latest())).groups["never"] = ""
    stale = Process(partial(log.append, snapshot, state))
    write(blobs, "first")
    reader = Process(lambda: seen.append(keys(blobs)))
    reader.step()
    write(blobs, "second", purge=True)
    while sum(path.startswith("users") for path in memory.files) < 2:
        stale.step()
    stale.kill()
    reader.finish()

    assert seen == [{"first", "second"}]


def test_on_a_disk_rivals_neither_fail_nor_find_the_user_empty(tmp_path):
    store = Store("", blobs := DiskBlobs(tmp_path))
    write(blobs, "base")

    def work(name):
        for number in range(60):
            store.outbox.add(USER, number + 1, None)
            write(blobs, f"{name}{number}", purge=True)
            store.outbox.clear(store.outbox.of_user(USER, None), 100)
            assert all(store.log(USER).head() for _ in range(20))

    with ThreadPoolExecutor() as threads:
        list(threads.map(work, "abc"))
    assert len(keys(blobs)) == 181
