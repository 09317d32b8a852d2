"""A run over a finite source, with a progress bar."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from personrec.errors import SetupError
from personrec_services.health import Health
from personrec_services.metrics import totals
from personrec_services.replay.stream import BoundedStream, FileSink, Share, Source

if TYPE_CHECKING:  # It imports Ray, which must wait for its session.
    from personrec_services.pipeline import Pipeline

_PLAIN_REPORT_EVERY_S = 30


@dataclass(frozen=True, slots=True)
class Summary:
    events: int
    photos: int
    records: int
    dead_letters: dict[str, int]
    dropped: dict[str, int]
    upgraded_users: dict[str, int]
    upgraded_photos: dict[str, int]

    @classmethod
    def of(cls, health: Health) -> "Summary":
        by = partial(totals, health.metrics)
        events, photos, records = (sum(by(name).values()) for name in ("events", "photos", "records"))
        return cls(
            events,
            photos,
            records,
            dead_letters=by("dead_letters", "reason"),
            dropped=by("dropped_events", "reason"),
            upgraded_users=by("upgrade_users", "outcome"),
            upgraded_photos=by("upgrade_photos", "original"),
        )


def run_bounded(
    pipeline: "Pipeline",
    source: Source,
    sink: FileSink,
    title: str,
    users: Sequence[str] = (),
    rate_per_s: float | None = None,
) -> Summary:
    """Runs the source through the pipeline. The summary also counts the pipeline's earlier runs."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    before, report_s = Summary.of(pipeline.health()).events, time.monotonic() + _PLAIN_REPORT_EVERY_S
    with Progress(*columns, console=console, speed_estimate_period=120) as progress:
        task = progress.add_task(title, total=None)

        def count() -> None:
            with suppress(SetupError):  # The shards meet the same error, and report it.
                share = Share(users=users)
                progress.update(task, total=sum(share.includes(message.user_id) for message in source()))

        def watch(health: Health) -> None:
            nonlocal report_s
            progress.update(task, completed=Summary.of(health).events - before)
            if not console.is_terminal and time.monotonic() > report_s:
                now, report_s = progress.tasks[0], time.monotonic() + _PLAIN_REPORT_EVERY_S
                left = "" if now.time_remaining is None else f", {timedelta(seconds=now.time_remaining)} left"
                console.print(f"{title}: {now.completed:.0f} of {now.total or '?'}{left}", highlight=False)

        threading.Thread(target=count, daemon=True).start()
        shares = [Share(index, pipeline.shards, users, rate_per_s) for index in range(pipeline.shards)]
        pipeline.run(_streams(pipeline, source, sink, shares), watch)
    if pipeline.stopping:
        raise SetupError("Stopped before the end; run again to go on.")
    return Summary.of(pipeline.health())


def _streams(
    pipeline: "Pipeline", source: Source, sink: FileSink, shares: Sequence[Share]
) -> list[Callable[[], BoundedStream]]:
    """A single shard reads the source itself; several share a router."""
    if len(shares) == 1:
        return [partial(BoundedStream, source, sink, shares[0])]
    from personrec_services.replay.router import Router, read_routed

    read = partial(read_routed, pipeline.start_local_actor(Router, source, shares[0]))
    return [partial(BoundedStream, source, sink, share, read) for share in shares]
