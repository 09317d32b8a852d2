"""Rival writers and readers of one user's commits."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from personrec.store.blobs import DiskBlobs
from personrec.store.history import ConflictError, History
from personrec.store.marks import Marks
from tests.store.interleaving import MemoryBlobs, Process, Stepped


def write(blobs, key, text="", **how):
    while True:
        history = History(blobs, "user")
        state = history.load()
        state.groups[key] = text
        with suppress(ConflictError):
            return history.append(state, **how)


def keys(blobs):
    return set(History(blobs, "user").load().groups)


def test_a_commit_survives_the_compaction_of_the_one_built_on_it():
    blobs = Stepped(memory := MemoryBlobs())
    write(blobs, "base", os.urandom(50_000).hex())
    first = Process(partial(write, blobs, "ours", os.urandom(20_000).hex()))
    while len(memory.files) < 2:
        first.step()
    write(blobs, "next")
    first.step()  # It lists the third commit, which is then compacted away.
    while "users/user/000000000003.parquet" in memory.files:
        write(blobs, "more", os.urandom(8).hex())
    first.finish()

    assert keys(blobs) == {"base", "ours", "next", "more"}


def test_under_any_schedule_what_was_written_or_read_is_never_lost():
    for seed in range(110, 190):
        run_schedule(random.Random(seed))


def run_schedule(chance):
    blobs, known = Stepped(MemoryBlobs()), set()

    def writer(name):
        for number in range(6):
            text = chance.randbytes(chance.choice([0, 0, 0, 9_000])).hex()
            write(blobs, f"{name}{number}", text, rewrite=chance.random() < 0.25)
            known.add(f"{name}{number}")

    def reader():
        for _ in range(20):
            before = set(known)
            seen = keys(blobs)
            assert seen >= before
            known.update(seen)

    processes = [*(Process(partial(writer, name)) for name in "abc"), Process(reader)]
    while running := [each for each in processes if not each.done]:
        process = chance.choice(running)
        process.step(chance.choice([1, 1, 1, 2, 3, 8, 25]))
        if chance.random() < 0.02:
            process.kill()
        assert keys(blobs) >= known


def test_a_reader_is_not_misled_by_a_stale_writers_file():
    blobs = Stepped(memory := MemoryBlobs())
    history, seen = History(blobs, "user"), []
    (state := history.load()).groups["never"] = ""
    stale = Process(partial(history.append, state))
    write(blobs, "first")
    reader = Process(lambda: seen.append(keys(blobs)))
    reader.step()
    write(blobs, "second", rewrite=True)
    while len(memory.files) < 2:
        stale.step()
    stale.kill()
    reader.finish()

    assert seen == [{"first", "second"}]


def test_on_a_disk_rivals_neither_fail_nor_find_the_user_empty(tmp_path):
    blobs = DiskBlobs(tmp_path)
    write(blobs, "base")

    def work(name):
        for number in range(60):
            Marks(blobs).add("user", number + 1)
            write(blobs, f"{name}{number}", rewrite=True)
            Marks(blobs).clear("user", 100, erased=True)
            assert all(History(blobs, "user").head() for _ in range(20))

    with ThreadPoolExecutor() as threads:
        list(threads.map(work, "abc"))
    assert len(keys(blobs)) == 181
