"""A replay with several shards: one reading of the source, and what follows a death."""

import subprocess
import sys
import time
from functools import partial

import pytest

from personrec.errors import SetupError
from personrec_services.replay.listings import read_events
from personrec_services.replay.router import Router
from personrec_services.replay.stream import Share
from tests.library.world import upload
from tests.services.harness import read_jsonl

USERS = [f"user-{number}" for number in range(40)]
UPLOADS = [upload("p", "", user_id=user) for user in USERS]
# Its source notes who reads it, and shard 0 dies once, with messages taken and not finished.
REPLAY = """
import os, sys
from pathlib import Path
from personrec.contract.parsing import new_event
from personrec.models.bundle import Bundle
from personrec.store.store import Store, StoreConfig
from personrec_services.cluster import ray_session
from personrec_services.replay.listings import read_events
from personrec_services.replay.run import run_bounded
from personrec_services.replay.stream import FileSink, Share
from personrec_services.settings import PipelineSettings

folder, users, driver = Path(sys.argv[1]), sys.argv[2:], os.getpid()
events = [new_event("user.erased", user_id=user) for user in users]

def source():
    if os.getpid() != driver:
        with (folder / "readers").open("a") as readers:
            readers.write("read\\n")
    return read_events(events)

class DyingSink(FileSink):
    def send(self, outputs):
        if Share(0, 2).includes(outputs[0].data.user_id) and not (folder / "died").exists():
            (folder / "died").touch()
            os._exit(1)
        super().send(outputs)

settings = PipelineSettings(store=str(folder / "store"), shards=2, extractor_cpus=1)
Store(settings.store).remember(StoreConfig())
with ray_session(None):
    from personrec_services.pipeline import Pipeline

    pipeline = Pipeline(settings, Bundle("face"), live=False, publisher=True)
    run_bounded(pipeline, source, DyingSink(folder / "out"), "Replaying", users[1:])
"""


def test_shards_share_one_reading_of_the_source_and_one_that_dies_loses_nothing(tmp_path):
    subprocess.run([sys.executable, "-c", REPLAY, tmp_path, *USERS], check=True, timeout=300)

    assert (tmp_path / "died").exists()
    assert {receipt["data"]["user_id"] for receipt in read_jsonl(tmp_path / "out")} == set(USERS[1:])
    assert (tmp_path / "readers").read_text().count("read") == 2  # The router, and the restarted shard.


def test_a_slow_shard_holds_the_reading_back_until_it_takes_its_messages_or_restarts(monkeypatch):
    monkeypatch.setattr("personrec_services.replay.router._MAX_BUFFERED_BYTES", 1)
    unread = iter(UPLOADS)
    router = Router(partial(read_events, unread), Share(count=2))
    assert router.subscribe(0) and router.subscribe(1)

    taken = [message for _ in USERS for message in router.take(0)]
    assert (router.take(0), unread.__length_hint__()) == ([], len(USERS) - len(taken) - 1)

    assert not router.subscribe(1)
    taken += [message for messages in iter(partial(router.take, 0), None) for message in messages]
    assert [message.user_id for message in taken] == list(filter(Share(0, 2).includes, USERS))


def test_no_shard_takes_a_failed_source_for_a_finished_one():
    def source():
        yield from read_events(UPLOADS)
        raise SetupError("Cannot read on.")

    router = Router(source, Share(count=2))
    for index in range(2):
        with pytest.raises(SetupError, match="Cannot read on"):
            router.take(index)


def test_the_rate_is_that_of_all_shards_together(monkeypatch):
    now_s = 0
    monkeypatch.setattr(time, "monotonic", lambda: now_s)
    router = Router(partial(read_events, UPLOADS), Share(count=2, rate_per_s=8))
    first = len(router.take(0) + router.take(1))
    now_s = 1
    assert (first, len(router.take(0) + router.take(1))) == (1, 8)
