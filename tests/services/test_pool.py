"""Whom the pool blames for crashes. Faults are injected in place of Ray's actors."""

import asyncio
from types import SimpleNamespace

import pytest
import ray
from ray.exceptions import RayError

from personrec.errors import Failure, SetupError
from personrec.library.extraction import Request
from personrec.models.bundle import Bundle
from personrec_services.extraction.pool import Pool, PoolPlan
from personrec_services.settings import PipelineSettings
from tests.library.world import Camera


@pytest.fixture(autouse=True)
def _actors_that_crash_on_bad_photos(monkeypatch):
    async def load(*_):
        return 2, 1

    async def read(requests):
        await asyncio.sleep(0)
        if any(request.photo_id.startswith("bad") for request in requests):
            raise RayError("CUDA error: an illegal memory access was encountered")
        return Camera()(requests), {}

    actor = SimpleNamespace(load=SimpleNamespace(remote=load), read=SimpleNamespace(remote=read))
    maker = SimpleNamespace(options=lambda **_: maker, remote=lambda: actor)
    monkeypatch.setattr(ray, "remote", lambda _: maker)
    monkeypatch.setattr(ray, "kill", lambda _: None)
    monkeypatch.setattr("personrec_services.extraction.pool.start_logging", lambda _: None)


def blamed(*rounds, crashed_before=False):
    """Each round is some callers at once, each with its photos. Returns those set aside, and any stop."""

    async def run():
        pool, failed = Pool(PipelineSettings(store="none"), PoolPlan(object, Bundle("face"), 1, 0, 1)), []

        async def call(photo_ids):
            results = await pool.read(
                [Request(key.partition("/")[2], key, "anna", "", (), crashed_before) for key in photo_ids]
            )
            failed.extend(
                key for key, result in zip(photo_ids, results, strict=True) if isinstance(result, Failure)
            )

        for callers in rounds:
            calls = asyncio.gather(*map(call, callers))
            while not calls.done():
                await asyncio.sleep(0.001)
                try:
                    await pool.health()
                except SetupError as error:
                    return failed, str(error)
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


def test_a_run_of_bad_files_is_set_aside_while_other_photos_can_be_read():
    assert blamed([photos("bad", 30), photos("good", 200)]) == (photos("bad", 30), None)


def test_trying_known_bad_files_again_stops_nothing():
    assert blamed([photos("bad", 9)], crashed_before=True) == (photos("bad", 9), None)
