"""The pool actor: starts, stops and replaces extractors, and runs the photos of crashed batches alone."""

import asyncio
import logging
import time
import uuid
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

import ray
from cachetools import TTLCache
from ray.exceptions import RayError, RayTaskError

from personrec.errors import SetupError
from personrec.library.extraction import Request, Result
from personrec.models.bundle import Bundle
from personrec_services.extraction.heartbeat import (
    BATCH_TIMEOUT_S,
    HEARTBEAT_S,
    ExtractorHandle,
    Reply,
    Report,
    cause_of,
)
from personrec_services.extraction.suspects import Suspect, Suspects
from personrec_services.health import Health
from personrec_services.logs import start_logging
from personrec_services.metrics import PoolMetrics
from personrec_services.settings import PipelineSettings

log = logging.getLogger(__name__)

_FAILED_LOADS_BEFORE_GIVING_UP = 5
_RESIZE_EVERY_S = 0.5
_GROW_AFTER_S = 3.0
_FORGET_SHARD_AFTER_S = 10.0


@dataclass(frozen=True, slots=True)
class PoolPlan:
    actor: type
    bundle: Bundle
    cpus: int
    gpus: float
    most: int


@dataclass(slots=True)
class _Worker:
    actor: Any
    handle: ExtractorHandle | None = None
    """None until the models are loaded."""
    used_s: float = field(default_factory=time.monotonic)


class Pool:
    """An asynchronous actor."""

    def __init__(self, settings: PipelineSettings, plan: PoolPlan) -> None:
        start_logging(settings.log_level)
        self._settings = settings
        self._plan = plan
        self._metrics = PoolMetrics()
        self._workers: dict[str, _Worker] = {}
        self._reports: TTLCache[str, Report] = TTLCache(float("inf"), _FORGET_SHARD_AFTER_S)
        self._suspects = Suspects()
        self._isolating: str | None = None
        """The extractor that is kept from the shards, to run suspects."""
        self._probe_from: str | None = None
        """The shard that is to send a probe."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._failed_loads = 0
        self._fatal: SetupError | None = None
        self._spawn(self._resize_forever())

    async def heartbeat(self, shard_id: str, report: Report) -> Reply:
        """Returns the extractors that the shard may call."""
        self._reports[shard_id] = report
        self._record(report)
        if report.queued_photos and not (self._workers or self._fatal):
            self._add_worker()
        if wants_probe := shard_id == self._probe_from:
            self._probe_from = None
        available = {} if self._fatal else self._ready()
        if self._isolating and available:
            # While a lost one is replaced, another is kept free for the next suspect.
            del available[self._isolating if self._isolating in available else next(iter(available))]
        return Reply(
            available=set(available),
            new={key: handle for key, handle in available.items() if key not in report.known},
            busy_shards=sum(bool(each.queued_photos or each.used) for each in self._reports.values()),
            wants_probe=wants_probe,
        )

    async def read_alone(self, request: Request, is_probe: bool) -> Result:
        """Reads a photo on a drained extractor. One that keeps crashing there gets a Failure."""
        result = self._suspects.add(request, is_probe)
        self._start_isolating()
        return await result

    async def health(self) -> Health:
        if self._fatal:
            raise self._fatal
        ready = len(self._ready())
        self._metrics.extractors.labels("ready").set(ready)
        self._metrics.extractors.labels("starting").set(len(self._workers) - ready)
        self._metrics.queued.set(len(self._suspects.queue) + self._queued_in_shards())
        return Health(True, ready > 0 or not self._settings.min_extractors, self._metrics.collect())

    def _ready(self) -> dict[str, ExtractorHandle]:
        return {key: worker.handle for key, worker in self._workers.items() if worker.handle}

    def _queued_in_shards(self) -> int:
        return sum(report.queued_photos for report in self._reports.values())

    def _record(self, report: Report) -> None:
        for key in report.used & self._workers.keys():
            self._workers[key].used_s = time.monotonic()
        for key, cause in report.lost.items():
            self._lose(key, cause)
        for photos, seconds in report.batches:
            self._metrics.batches.observe(photos)
            for stage, spent_s in seconds.items():
                self._metrics.stages.labels(stage).observe(spent_s)
        if report.extracted:
            self._suspects.unexplained.clear()
            self._probe_from = None

    def _start_isolating(self) -> None:
        if self._suspects.queue and not (self._isolating or self._fatal) and (ready := self._ready()):
            self._isolating = next(iter(ready))
            self._spawn(self._isolate(self._isolating, ready[self._isolating].actor))

    async def _isolate(self, key: str, actor: Any) -> None:
        """Drains the extractor and runs suspects on it, until none is left or it crashes.

        A crash during the drain is some batch's, and counts against no suspect.
        """
        suspect = None
        try:
            await asyncio.wait_for(actor.drain.remote(), BATCH_TIMEOUT_S)
            while self._suspects.queue:
                suspect = self._suspects.queue.popleft()
                timed = await asyncio.wait_for(actor.read_alone.remote(suspect.request), BATCH_TIMEOUT_S)
                report = Report(used={key})
                report.add_batch(timed)
                self._record(report)
                suspect.result.set_result(timed[0][0])
                suspect = None
            await asyncio.wait_for(actor.resume.remote(), BATCH_TIMEOUT_S)
        except (RayError, TimeoutError) as error:
            self._lose(key, cause_of(error))
            if suspect:
                await self._judge(suspect)
        self._isolating = None
        self._start_isolating()

    async def _judge(self, suspect: Suspect) -> None:
        self._suspects.count_crash(suspect)
        waiting = sorted(shard_id for shard_id, report in self._reports.items() if report.queued_photos)
        if waiting and (photos := len(self._suspects.unexplained)):
            self._probe_from = waiting[photos % len(waiting)]  # One shard may hold nothing but bad files.
        await asyncio.sleep(2 * HEARTBEAT_S)  # For the shards to report, and to send the probe.
        try:
            self._suspects.judge(suspect, others_wait=self._queued_in_shards() > 0)
        except SetupError as error:
            self._fatal = error

    def _add_worker(self) -> None:
        plan, key = self._plan, uuid.uuid4().hex
        options = {"num_cpus": plan.cpus, "num_gpus": plan.gpus, "max_concurrency": 64}
        worker = self._workers[key] = _Worker(ray.remote(plan.actor).options(**options).remote())
        self._spawn(self._load(key, worker))

    async def _load(self, key: str, worker: _Worker) -> None:
        try:
            capacity = await worker.actor.load.remote(self._settings, self._plan.bundle, self._plan.cpus)
        except RayError as error:
            if key not in self._workers:
                return
            log.error("An extractor did not start", extra={"cause": str(error)})
            self._failed_loads += 1
            if isinstance(error, RayTaskError) and isinstance(error.cause, SetupError):
                self._fatal = error.cause
            elif self._failed_loads >= _FAILED_LOADS_BEFORE_GIVING_UP:
                self._fatal = SetupError("The extractors keep failing to start; the log above says why.")
            self._remove(key)
        else:
            log.info("An extractor is ready")
            worker.handle, worker.used_s = ExtractorHandle(worker.actor, *capacity), time.monotonic()
            self._failed_loads = 0
            self._start_isolating()
            try:
                await worker.actor.watch.remote()
            except RayError as error:
                self._lose(key, cause_of(error))

    def _lose(self, key: str, cause: str) -> None:
        if key in self._workers:
            self._metrics.crashes.inc()
            log.error("An extractor was lost", extra={"cause": cause})
            self._remove(key)
            if not self._workers:
                self._add_worker()

    def _remove(self, key: str) -> None:
        ray.kill(self._workers.pop(key).actor)

    async def _resize_forever(self) -> None:
        """A worker that cannot be placed stays pending, which is what makes Ray's autoscaler add a node."""
        kept_up_s = time.monotonic()
        while not self._fatal:
            now_s, least = time.monotonic(), min(self._settings.min_extractors, self._plan.most)
            if self._queued_in_shards() or self._suspects.queue or self._isolating:
                least = max(least, 1)
            else:
                kept_up_s, idle_s = now_s, self._settings.extractor_idle_s
                in_use = {key for report in self._reports.values() for key in report.used}
                idle = [
                    key
                    for key, worker in self._workers.items()
                    if key not in in_use and now_s - worker.used_s > idle_s
                ]
                if idle and len(self._workers) > least:
                    self._remove(idle[-1])
            wanted = 2 * len(self._ready()) if now_s - kept_up_s > _GROW_AFTER_S else 0
            for _ in range(min(max(wanted, least), self._plan.most) - len(self._workers)):
                self._add_worker()
            await asyncio.sleep(_RESIZE_EVERY_S)

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.get_event_loop().create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
