"""The extractor pool: batches across users, isolates photos that kill a worker, and follows the backlog."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from personrec.errors import Failure, SetupError
from personrec.library.extraction import WORKER_CRASH, Extraction, Request, Result
from personrec.models.bundle import Bundle
from personrec.store.history import user_key
from personrec_services.health import Health
from personrec_services.logs import start_logging
from personrec_services.metrics import PoolMetrics
from personrec_services.settings import PipelineSettings

log = logging.getLogger(__name__)

_CRASHES_BEFORE_SETTING_ASIDE = 4  # The first may be a neighbour's; the others happen alone.
_FAILED_LOADS_BEFORE_GIVING_UP = 5
# When the photos of so many users, or so many photos, have crashed alone and none was read since, the fault
# is ours. While there are others to try, more may fail first: one album can hold several bad files.
_UNEXPLAINED_USERS = 3
_UNEXPLAINED_PHOTOS = 4
_MOST_UNEXPLAINED_PHOTOS = 8
_BATCH_TIMEOUT_S = 600.0
_TICK_S = 0.5
_GROW_AFTER_S = 3.0
_SPARE_BATCHES = 2  # Being fetched and decoded while the models work on others.
_POISON = Failure(WORKER_CRASH, "The photo crashed its extractor repeatedly; the log says how.", True)


@dataclass(frozen=True, slots=True)
class PoolPlan:
    actor: type
    bundle: Bundle
    cpus: int
    gpus: float
    most: int


@dataclass(eq=False, slots=True)
class _Job:
    request: Request
    result: asyncio.Future[Result]
    crashes: int = 0
    crashed_alone: bool = False


@dataclass(eq=False, slots=True)
class _Worker:
    actor: Any
    batch_size: int = 0
    slots: int = 0
    """Zero until the models are loaded."""
    batches: int = 0
    isolating: bool = False
    active_s: float = field(default_factory=time.monotonic)


class Pool:
    """An asynchronous actor."""

    def __init__(self, settings: PipelineSettings, plan: PoolPlan) -> None:
        start_logging(settings.log_level)
        self._settings = settings
        self._plan = plan
        self._metrics = PoolMetrics()
        self._callers: deque[deque[_Job]] = deque()
        self._suspects: deque[_Job] = deque()
        self._unexplained: list[tuple[str, str]] = []
        """The user's key and the id of each photo that has crashed alone since one was last read."""
        self._workers: list[_Worker] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._failed_loads = 0
        self._fatal: SetupError | None = None
        self._kept_up_s = time.monotonic()
        self._spawn(self._resize_forever())

    async def read(self, requests: Sequence[Request]) -> list[Result]:
        loop = asyncio.get_running_loop()
        jobs = [_Job(each, loop.create_future(), crashed_alone=each.crashed_before) for each in requests]
        if jobs:
            self._callers.appendleft(deque(jobs))
        self._dispatch()
        return await asyncio.gather(*(job.result for job in jobs))

    async def health(self) -> Health:
        if self._fatal:
            raise self._fatal
        loaded = sum(worker.slots > 0 for worker in self._workers)
        self._metrics.extractors.labels("ready").set(loaded)
        self._metrics.extractors.labels("starting").set(len(self._workers) - loaded)
        self._metrics.queued.set(len(self._suspects) + sum(map(len, self._callers)))
        return Health(True, loaded > 0 or not self._settings.min_extractors, self._metrics.collect())

    def _spawn(self, work: Any) -> None:
        task = asyncio.get_event_loop().create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _dispatch(self) -> None:
        if self._fatal:
            return
        if not self._workers and (self._callers or self._suspects):
            self._add_worker()
        loaded = [worker for worker in self._workers if worker.slots and not worker.isolating]
        if self._suspects and loaded:
            # One worker takes nothing new until it is empty, and then each suspect alone.
            cell = loaded.pop()
            if not cell.batches:
                cell.isolating = True
                self._begin(cell, [self._suspects.popleft()])
        while self._callers and (free := [worker for worker in loaded if worker.batches < worker.slots]):
            worker = min(free, key=lambda worker: worker.batches)
            self._begin(worker, self._next_batch(worker.batch_size))

    def _next_batch(self, size: int) -> list[_Job]:
        """A photo from each caller in turn."""
        batch: list[_Job] = []
        while self._callers and len(batch) < size:
            jobs = self._callers.popleft()
            batch.append(jobs.popleft())
            if jobs:
                self._callers.append(jobs)
        return batch

    def _begin(self, worker: _Worker, batch: list[_Job]) -> None:
        worker.batches += 1
        self._spawn(self._work(worker, batch))

    async def _work(self, worker: _Worker, batch: list[_Job]) -> None:
        try:
            call = worker.actor.read.remote([job.request for job in batch])
            results, seconds = await asyncio.wait_for(call, _BATCH_TIMEOUT_S)
        except (RayError, TimeoutError) as error:
            if worker in self._workers:
                self._metrics.crashes.inc()
                log.error("An extractor was lost", extra={"cause": str(error) or "no answer in time"})
                self._remove(worker)
            self._suspect(batch, worker.isolating)
        else:
            if any(isinstance(result, Extraction) for result in results):
                self._unexplained.clear()
            self._metrics.batches.observe(len(batch))
            for stage, spent_s in seconds.items():
                self._metrics.stages.labels(stage).observe(spent_s)
            for job, result in zip(batch, results, strict=True):
                job.result.set_result(result)
        worker.batches -= 1
        worker.isolating, worker.active_s = False, time.monotonic()
        self._dispatch()

    def _suspect(self, batch: list[_Job], alone: bool) -> None:
        """Try these photos again, or set them aside, or stop because it is not the photos that fail."""
        for job in batch:
            job.crashes += 1
            if alone and not job.crashed_alone:
                job.crashed_alone = True
                self._unexplained.append((user_key(job.request.user_id), job.request.photo_id[:100]))
        if self._is_our_fault():
            photos = ", ".join(f"{photo_id!r} of {key}" for key, photo_id in self._unexplained)
            self._fatal = SetupError(
                f"The extractors crash on one photo after another ({photos}), so nothing is committed past "
                "these. The log above has the cause; mend it, or take those files away, and start again."
            )
            return
        for job in batch:
            if job.crashes < _CRASHES_BEFORE_SETTING_ASIDE:
                self._suspects.append(job)
            else:
                job.result.set_result(_POISON)
        if self._unexplained and self._callers:
            # Somebody else's photo goes next, to show whether extractors work.
            self._suspects.extendleft(self._next_batch(1))

    def _is_our_fault(self) -> bool:
        photos, users = len(self._unexplained), len(dict(self._unexplained))
        if self._callers or not all(job.crashed_alone for job in self._suspects):
            return photos >= _MOST_UNEXPLAINED_PHOTOS
        return photos >= _UNEXPLAINED_PHOTOS or users >= _UNEXPLAINED_USERS

    def _add_worker(self) -> None:
        plan = self._plan
        options = {"num_cpus": plan.cpus, "num_gpus": plan.gpus, "max_concurrency": 64}
        worker = _Worker(ray.remote(plan.actor).options(**options).remote())
        self._workers.append(worker)
        self._spawn(self._load(worker))

    async def _load(self, worker: _Worker) -> None:
        try:
            worker.batch_size, at_once = await worker.actor.load.remote(
                self._settings, self._plan.bundle, self._plan.cpus
            )
        except RayError as error:
            if worker not in self._workers:
                return
            log.error("An extractor did not start", extra={"cause": str(error)})
            self._failed_loads += 1
            if isinstance(error, RayTaskError) and isinstance(error.cause, SetupError):
                self._fatal = error.cause
            elif self._failed_loads >= _FAILED_LOADS_BEFORE_GIVING_UP:
                self._fatal = SetupError("The extractors keep failing to start; the log above says why.")
            self._remove(worker)
        else:
            log.info("An extractor is ready")
            worker.slots, worker.active_s, self._failed_loads = at_once + _SPARE_BATCHES, time.monotonic(), 0
        self._dispatch()

    def _remove(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        ray.kill(worker.actor)

    async def _resize_forever(self) -> None:
        """A worker that cannot be placed stays pending, which is what makes Ray's autoscaler add a node."""
        while True:
            now_s, least = time.monotonic(), min(self._settings.min_extractors, self._plan.most)
            if not (self._callers or self._suspects):
                self._kept_up_s = now_s
                idle = [
                    worker
                    for worker in self._workers
                    if not worker.batches and now_s - worker.active_s > self._settings.extractor_idle_s
                ]
                if idle and len(self._workers) > least:
                    self._remove(idle[-1])
            loaded = sum(worker.slots > 0 for worker in self._workers)
            wanted = 2 * loaded if now_s - self._kept_up_s > _GROW_AFTER_S else 0
            for _ in range(min(max(wanted, least), self._plan.most) - len(self._workers)):
                self._add_worker()
            await asyncio.sleep(_TICK_S)
