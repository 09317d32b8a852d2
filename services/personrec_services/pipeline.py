"""Places the pool and the shards on Ray, and restarts a shard that dies."""

import asyncio
import gc
import logging
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayActorError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from personrec.errors import SetupError
from personrec.library.extraction import Read
from personrec.models.bundle import Bundle
from personrec.users import jobs
from personrec.users.writer import Writer
from personrec_services.extraction.actor import ExtractorActor
from personrec_services.extraction.client import ExtractionClient
from personrec_services.extraction.pool import Pool, PoolPlan
from personrec_services.extraction.resources import plan_resources
from personrec_services.health import Health
from personrec_services.logs import start_logging
from personrec_services.metrics import merged
from personrec_services.opening import open_writer
from personrec_services.settings import PipelineSettings
from personrec_services.shard.assignment import WorkerLostError
from personrec_services.shard.messages import Stream
from personrec_services.shard.processor import RunMode
from personrec_services.shard.shard import Shard

log = logging.getLogger(__name__)

_WATCH_EVERY_S = 0.25
_HEALTH_TIMEOUT_S = 5.0
_BOUNDED_RESTARTS = 5
_POOL_CALLS = 100_000  # Each suspect photo is a call that waits, and heartbeats must still get through.
# Ray ends an idle worker within seconds, and starting one costs more than retraining this many photos.
_MAX_RETRAINED_HERE = 10_000


@ray.remote(num_cpus=0, max_retries=2)
def _retrain_in_task(settings: PipelineSettings, live: bool, user_id: str, thorough: bool) -> bool:
    """It reads and commits by itself, as any writer does."""
    return jobs.retrain(open_writer(settings, live), user_id, thorough)


def _retrain(settings: PipelineSettings, live: bool, writer: Writer, user_id: str, thorough: bool) -> bool:
    if jobs.status(writer, user_id, thorough).user.photos <= _MAX_RETRAINED_HERE:
        return jobs.retrain(writer, user_id, thorough)
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    try:
        return bool(
            ray.get(
                _retrain_in_task.options(scheduling_strategy=here).remote(settings, live, user_id, thorough)
            )
        )
    except RayTaskError as error:
        raise error.cause from error
    except RayError as error:
        raise WorkerLostError(str(error).partition("\n")[0]) from None


def _start_extraction_client(pool: Any) -> Read:
    """Runs a client on a thread of its own. Returns a blocking `read` that any thread may call."""
    client, loop = ExtractionClient(pool), asyncio.new_event_loop()
    threading.Thread(target=loop.run_until_complete, args=[client.send_heartbeats()], daemon=True).start()
    return lambda requests: asyncio.run_coroutine_threadsafe(client.read(requests), loop).result()


class ShardActor:
    def __init__(self, settings: PipelineSettings, mode: RunMode, pool: Any) -> None:
        start_logging(settings.log_level)
        self._shard = Shard(
            settings, mode, _start_extraction_client(pool), partial(_retrain, settings, mode.live)
        )
        gc.freeze()  # Or each full collection walks all that was imported.

    def run(self, open_stream: Callable[[], Stream]) -> None:
        self._shard.run(open_stream)

    def stop(self) -> None:
        self._shard.stop()

    def health(self) -> Health:
        return self._shard.health()


def _live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]


class Pipeline:
    """Needs a Ray session. Shards, pool and retraining reserve no cores: the extractors get them all."""

    def __init__(self, settings: PipelineSettings, bundle: Bundle, *, live: bool, publisher: bool) -> None:
        self._settings = settings
        self._mode = RunMode(live, publisher, bundle.cue_versions)
        # Beside this process, they outlive any worker node and see the same files.
        self._here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        resources = plan_resources(settings, [node["Resources"] for node in _live_nodes()])
        plan = PoolPlan(ExtractorActor, bundle, *resources)
        self._pool = self.start_local_actor(
            Pool, settings, plan, max_restarts=-1, max_concurrency=_POOL_CALLS
        )
        self._shards = [self._new_shard(index) for index in range(settings.shards)]
        self._healths: dict[str, Health] = {}
        self._watched_s = time.monotonic()
        self.stopping = False
        self.shards = settings.shards

    def start_local_actor(self, actor: type, *arguments: object, **options: Any) -> Any:
        """Returns the handle of a new actor on this process's node. It ends with its last handle."""
        placed: Any = ray.remote(actor).options(num_cpus=0, scheduling_strategy=self._here, **options)
        return placed.remote(*arguments)

    def health(self) -> Health:
        healths = dict(self._healths)
        live = (
            all(each.live for each in healths.values())
            and time.monotonic() - self._watched_s < 12 * _HEALTH_TIMEOUT_S
        )
        ready = len(healths) > len(self._shards) and all(each.ready for each in healths.values())
        return Health(
            live, ready and not self.stopping, merged({name: each.metrics for name, each in healths.items()})
        )

    def run(
        self, streams: Sequence[Callable[[], Stream]], watch: Callable[[Health], None] = lambda _: None
    ) -> None:
        """One stream for each shard. Returns when all have ended, or have drained after SIGTERM or Ctrl-C."""
        handlers = {number: signal.signal(number, self._stop) for number in (signal.SIGTERM, signal.SIGINT)}
        try:
            self._supervise(streams, watch)
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def _stop(self, number: int, _: object) -> None:
        self.stopping = True
        signal.signal(number, signal.SIG_DFL)  # A second one ends the process at once.

    def _supervise(self, streams: Sequence[Callable[[], Stream]], watch: Callable[[Health], None]) -> None:
        runs = {shard.run.remote(streams[index]): index for index, shard in enumerate(self._shards)}
        restarts = 0
        while runs:
            if self.stopping:
                for shard in self._shards:
                    shard.stop.remote()
            for run in ray.wait(list(runs), timeout=_WATCH_EVERY_S)[0]:
                index = runs.pop(run)
                try:
                    ray.get(run)
                except RayError as error:
                    _raise_setup_error(error)
                    log.error("A shard died", extra={"shard": index, "cause": str(error)})
                    restarts += 1
                    if not self._mode.live and restarts > _BOUNDED_RESTARTS:
                        raise SetupError("A shard keeps dying; the log above says why.") from None
                    if not self.stopping:
                        ray.kill(self._shards[index])
                        self._shards[index] = self._new_shard(index)
                        runs[self._shards[index].run.remote(streams[index])] = index
            self._gather_health()
            watch(self.health())

    def _new_shard(self, index: int) -> Any:
        # A shard on a GPU node would keep the autoscaler from removing it.
        hosts = [node["NodeID"] for node in _live_nodes() if not node["Resources"].get("GPU")]
        placement = self._here
        if self._mode.live and hosts:
            placement = NodeAffinitySchedulingStrategy(sorted(hosts)[index % len(hosts)], soft=True)
        actor = ray.remote(ShardActor).options(num_cpus=0, max_concurrency=4, scheduling_strategy=placement)
        return actor.remote(self._settings, self._mode, self._pool)

    def _gather_health(self) -> None:
        actors = {"pool": self._pool, **{f"shard-{index}": shard for index, shard in enumerate(self._shards)}}
        calls = {name: actor.health.remote() for name, actor in actors.items()}
        ray.wait(list(calls.values()), num_returns=len(calls), timeout=_HEALTH_TIMEOUT_S)
        for name, call in calls.items():
            last = self._healths.get(name, Health())
            health = Health(last.live, False, last.metrics)
            with suppress(GetTimeoutError, RayActorError, ray.exceptions.ActorUnavailableError):
                try:
                    health = ray.get(call, timeout=0)
                except RayTaskError as error:
                    _raise_setup_error(error)
                    raise
            self._healths[name] = health
        self._watched_s = time.monotonic()


def _raise_setup_error(error: RayError) -> None:
    if isinstance(error, RayTaskError) and isinstance(error.cause, SetupError):
        raise error.cause from None
