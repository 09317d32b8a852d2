"""How shards share extractors, and whom the pool blames for crashes. Faults are injected in place of Ray."""

import asyncio
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import ray
from ray.exceptions import RayError

from personrec.errors import Failure, SetupError
from personrec.library.extraction import Request
from personrec.models.bundle import Bundle
from personrec_services.extraction.actor import ExtractorActor
from personrec_services.extraction.client import ExtractionClient
from personrec_services.extraction.pool import Pool, PoolPlan
from personrec_services.settings import PipelineSettings
from tests.library.world import Camera
from tests.services.harness import eventually


class Handle:
    """Calls an object as Ray calls an actor."""

    def __init__(self, target):
        self.target, self.killed = target, False

    def __getattr__(self, name):
        async def remote(*arguments):
            await asyncio.sleep(0)
            if self.killed:
                raise RayError("The actor was killed.")
            result = getattr(self.target, name)(*arguments)
            return await result if asyncio.iscoroutine(result) else result

        return SimpleNamespace(remote=remote)


class CrashingExtractor(ExtractorActor):
    def _load(self, *_):
        return 2, 1

    async def watch(self):
        await asyncio.Event().wait()

    def _read(self, requests):
        if any(request.photo_id.startswith("bad") for request in requests):
            raise RayError("CUDA error: an illegal memory access was encountered")
        return Camera()(requests), {}


@pytest.fixture(autouse=True)
def _actors_in_this_process(monkeypatch):
    def remote(actor):
        return SimpleNamespace(options=lambda **_: SimpleNamespace(remote=lambda: Handle(actor())))

    monkeypatch.setattr(ray, "remote", remote)
    monkeypatch.setattr(ray, "kill", lambda handle: setattr(handle, "killed", True))
    monkeypatch.setattr("personrec_services.extraction.pool.start_logging", lambda _: None)
    for module in ("pool", "client"):
        monkeypatch.setattr(f"personrec_services.extraction.{module}.HEARTBEAT_S", 0.002)


def blamed(*rounds, crashed_before=False, shards=1, actor=CrashingExtractor):
    """Each round is some callers at once, each with its photos. Returns those set aside, and any stop."""

    async def run():
        pool, failed = Pool(PipelineSettings(store="none"), PoolPlan(actor, Bundle("face"), 1, 0, 1)), []
        clients = [ExtractionClient(Handle(pool)) for _ in range(shards)]
        _heartbeats = [asyncio.create_task(client.send_heartbeats()) for client in clients]

        async def call(number, photo_ids):
            results = await clients[number % shards].read(
                [Request(key.partition("/")[2], key, "anna", "", (), crashed_before) for key in photo_ids]
            )
            failed.extend(
                key for key, result in zip(photo_ids, results, strict=True) if isinstance(result, Failure)
            )

        for callers in rounds:
            calls = asyncio.gather(*(call(*numbered) for numbered in enumerate(callers)))
            while not calls.done():
                await asyncio.sleep(0.001)
                try:
                    await pool.health()
                except SetupError as error:
                    return failed, str(error)
            calls.result()
        return failed, None

    return asyncio.run(run())


def photos(kind, count):
    return [f"{kind}{number}" for number in range(count)]


@pytest.mark.parametrize("callers", [[photos("bad", 4)], [[key] for key in photos("bad", 40)]])
def test_when_every_photo_crashes_none_is_blamed(callers):
    failed, stop = blamed([["good"]], callers)
    assert not failed
    assert "nothing is committed" in stop


def test_unrelated_photos_that_crash_one_at_a_time_stop_the_pool_at_the_third():
    failed, stop = blamed(*([[f"bad/{user}"]] for user in "abcdef"))
    assert (failed, bool(stop)) == (["bad/a", "bad/b"], True)


def test_a_few_bad_files_at_the_end_of_one_album_are_set_aside():
    assert blamed([[*photos("good", 20), *photos("bad", 3)]]) == (photos("bad", 3), None)


@pytest.mark.parametrize("shards", [1, 2])
def test_a_run_of_bad_files_is_set_aside_while_other_photos_can_be_read(shards):
    assert blamed([photos("bad", 30), photos("good", 200)], shards=shards) == (photos("bad", 30), None)


def test_trying_known_bad_files_again_stops_nothing():
    assert blamed([photos("bad", 9)], crashed_before=True) == (photos("bad", 9), None)


def test_a_crash_during_a_drain_is_blamed_on_nobody():
    calls = Counter()

    class Extractor(CrashingExtractor):
        def read(self, requests):
            raise RayError("Another shard's photo killed it.")

        def drain(self):
            calls["drain"] += 1
            if calls["drain"] < 10:
                raise RayError("Another shard's photo killed it.")

    assert blamed([["good"]], actor=Extractor) == ([], None)
    assert calls["drain"] == 10


def test_callers_share_each_batch_and_a_refused_one_is_sent_again():
    batches = []

    class Extractor(CrashingExtractor):
        def read(self, requests):
            batches.append({request.photo_id for request in requests})
            return super().read(requests) if len(batches) > 1 else None

    assert blamed([photos("import", 50), ["single"]], actor=Extractor) == ([], None)
    assert batches[0] == {"import0", "single"}
    assert sum(map(len, batches[1:])) == 51


def test_an_extractor_bounds_its_batches_and_a_drain_waits_for_them_and_refuses_the_rest():
    started, may_end = [], threading.Event()

    class Extractor(CrashingExtractor):
        def _read(self, requests):
            started.append(requests)
            may_end.wait(60)
            return [], {}

    extractor = Extractor()
    _, slots = extractor.load(None, None, None)
    with ThreadPoolExecutor(slots + 3) as threads:
        reads = [threads.submit(extractor.read, []) for _ in range(slots + 2)]
        eventually(lambda: len(started) >= slots)
        drain = threads.submit(extractor.drain)
        eventually(lambda: extractor._drained)
        assert not drain.done()
        may_end.set()
    assert [read.result() for read in reads].count(None) == 2
    extractor.resume()
    assert extractor.read([]) == ([], {})
