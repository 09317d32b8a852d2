"""A shard's side of extraction: batches its users' photos, and sends them straight to the extractors."""

import asyncio
import uuid
from collections import Counter, deque
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import ceil
from typing import Any

from ray.exceptions import RayActorError, RayError

from personrec.library.extraction import Request, Result
from personrec_services.extraction.heartbeat import (
    BATCH_TIMEOUT_S,
    HEARTBEAT_S,
    ExtractorHandle,
    Reply,
    Report,
    cause_of,
)


@dataclass(frozen=True, slots=True)
class _Job:
    request: Request
    result: asyncio.Future[Result]


class ExtractionClient:
    """Its methods run on one event loop. Only the photos of a crashed batch go through the pool."""

    def __init__(self, pool: Any) -> None:
        self._pool = pool
        self._id = uuid.uuid4().hex
        self._callers: deque[deque[_Job]] = deque()
        self._extractors: dict[str, ExtractorHandle] = {}
        self._in_flight: Counter[str] = Counter()
        self._busy_shards = 1
        self._report = Report()
        self._reporting = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()

    async def read(self, requests: Sequence[Request]) -> list[Result]:
        jobs = [_Job(request, asyncio.get_running_loop().create_future()) for request in requests]
        self._enqueue(jobs)
        return await asyncio.gather(*(job.result for job in jobs))

    async def send_heartbeats(self) -> None:
        while True:
            await self._heartbeat()
            is_starved = self._callers and not self._extractors
            await asyncio.sleep(HEARTBEAT_S / 4 if is_starved else HEARTBEAT_S)

    async def _heartbeat(self) -> None:
        async with self._reporting:
            report, self._report = self._report, Report()
            report.queued_photos = sum(map(len, self._callers))
            report.known = set(self._extractors)
            report.used.update(self._in_flight)
            with suppress(RayError):  # Ray restarts the pool, and the pipeline reports it as not ready.
                self._follow(await self._pool.heartbeat.remote(self._id, report))

    def _follow(self, reply: Reply) -> None:
        usable = reply.available - self._report.lost.keys()
        self._extractors = {
            key: each for key, each in (self._extractors | reply.new).items() if key in usable
        }
        self._busy_shards = max(reply.busy_shards, 1)
        if reply.wants_probe and self._callers:
            self._spawn(self._read_alone(self._next_batch(1)[0], is_probe=True))
        self._dispatch()

    def _enqueue(self, jobs: Sequence[_Job]) -> None:
        if jobs:
            self._callers.appendleft(deque(jobs))
        self._dispatch()

    def _dispatch(self) -> None:
        while self._callers and (free := list(filter(self._has_free_slot, self._extractors))):
            key = min(free, key=self._in_flight.__getitem__)
            extractor = self._extractors[key]
            self._in_flight[key] += 1
            self._spawn(self._read_batch(key, extractor, self._next_batch(extractor.batch_size)))

    def _has_free_slot(self, key: str) -> bool:
        return self._in_flight[key] < ceil(self._extractors[key].slots / self._busy_shards)

    def _next_batch(self, size: int) -> list[_Job]:
        """Takes photos from the callers round robin."""
        batch: list[_Job] = []
        while self._callers and len(batch) < size:
            jobs = self._callers.popleft()
            batch.append(jobs.popleft())
            if jobs:
                self._callers.append(jobs)
        return batch

    async def _read_batch(self, key: str, extractor: ExtractorHandle, batch: list[_Job]) -> None:
        try:
            call = extractor.actor.read.remote([job.request for job in batch])
            timed = await asyncio.wait_for(call, BATCH_TIMEOUT_S)
        except (RayError, TimeoutError) as error:
            self._extractors.pop(key, None)
            self._report.lost.setdefault(key, cause_of(error))
            await self._heartbeat()  # First, so that the pool tries no photo on the faulty extractor.
            for job in batch:
                self._spawn(self._read_alone(job, is_probe=False))
        else:
            if timed is None:  # The pool has drained it.
                self._extractors.pop(key, None)
                self._enqueue(batch)
            else:
                self._report.add_batch(timed)
                for job, result in zip(batch, timed[0], strict=True):
                    job.result.set_result(result)
        self._report.used.add(key)
        self._in_flight -= Counter([key])
        self._dispatch()

    async def _read_alone(self, job: _Job, *, is_probe: bool) -> None:
        try:
            job.result.set_result(await self._pool.read_alone.remote(job.request, is_probe))
        except RayActorError:
            self._enqueue([job])
        except RayError as error:
            job.result.set_exception(error)

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
