"""`replay`: a bounded run over past events."""

from collections import Counter
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from personrec.errors import SetupError
from personrec.photos.redact import redact
from personrec.store.store import Store
from personrec_services.cluster import ray_session
from personrec_services.opening import open_store, remember_models
from personrec_services.replay.files import read_file
from personrec_services.replay.listings import read_prefix, read_users
from personrec_services.replay.run import Summary, run_bounded
from personrec_services.replay.stream import FileSink, Share, Source
from personrec_services.replay.upgrade import run_upgrade
from personrec_services.settings import ReplaySettings
from personrec_services.shard.messages import Unusable

_SOURCES = (
    "A JSONL file of events or dead letters; a JSONL, CSV or Parquet manifest; "
    "a folder or s3:// prefix; kafka:TOPIC; or the word 'store'."
)


def replay(settings: ReplaySettings, source: Annotated[str, typer.Argument(help=_SOURCES)]) -> None:
    """Apply past events to a store, retrain, and end. Running it again goes on where it stopped."""
    messages = _open(settings, source)
    next(iter(messages()), None)  # A source that cannot be read fails now, before anything starts.
    if settings.dry_run:
        _describe(messages, Share(users=settings.user))
        return
    sink = FileSink(settings.out, settings.dead_letters)
    sink.check()
    store, upgrades = Store(settings.store), source == "store" and not settings.emit
    store.check()
    is_new = store.config() is None
    bundle = open_store(settings, may_change_models=source == "store")
    if is_new:
        typer.echo(f"Made a new store at {redact(settings.store)}.", err=True)
    with ray_session(settings.ray_address):
        from personrec_services.pipeline import Pipeline

        pipeline = Pipeline(settings, bundle, live=False, publisher=not store.is_served())

        def run(source: Source, title: str) -> Summary:
            return run_bounded(pipeline, source, sink, title, settings.user, settings.rate)

        summary = run_upgrade(run, settings.store, settings.user) if upgrades else run(messages, "Replaying")
    if upgrades and not settings.user:
        remember_models(settings, bundle)
    typer.echo(f"{summary.events} events, {summary.photos} photos extracted, {summary.records} records.")
    if summary.dead_letters:
        where = (
            f"in {settings.dead_letters}" if settings.dead_letters else "not kept; add --dead-letters FILE"
        )
        typer.echo(f"Dead letters ({where}): {_listed(Counter(summary.dead_letters))}.")
    if summary.dropped:
        typer.echo(f"Dropped: {_listed(Counter(summary.dropped))}.")
    if "before_erasure" in summary.dropped:
        typer.echo(
            "To index a user who has opted in again, list their photos, and add --user and --listed-at."
        )
    if store.is_served():
        typer.echo("The service publishes these changes, and finishes any deletions, when it next runs.")


def _open(settings: ReplaySettings, source: str) -> Source:
    ranged = (settings.since, settings.until, settings.from_offset, settings.to_offset, settings.partition)
    if settings.emit and source != "store":
        raise SetupError("--emit sends the store's records again, so it needs the source 'store'.")
    if settings.listed_at:
        _check_listed_at(settings, settings.listed_at, source)
    if source.startswith("kafka:"):
        from personrec_services.replay.ranges import find_ranges, read_ranges

        topic = source.removeprefix("kafka:").lstrip("/")
        return partial(read_ranges, settings, topic, find_ranges(settings, topic))
    if any(bound is not None for bound in ranged):
        raise SetupError(
            "--since, --until, --partition and the offsets need a source of the form kafka:TOPIC."
        )
    if source == "store":
        Store(settings.store).existing_config()
        return partial(read_users, settings.store, "emit" if settings.emit else "upgrade", settings.user)
    path = Path(source).expanduser().absolute()
    if path.is_file():
        if path in (settings.out, settings.dead_letters):
            raise SetupError(f"{source} cannot be both the source and an output; name another file.")
        return partial(read_file, path, settings.listed_at)
    if path.is_dir() or source.startswith("s3://"):
        return partial(
            read_prefix, str(path) if path.is_dir() else source, settings.owner, settings.listed_at
        )
    raise SetupError(f"There is no file or folder {redact(source)}. The source is one of: {_SOURCES}")


def _check_listed_at(settings: ReplaySettings, listed_at: datetime, source: str) -> None:
    if source == "store" or source.startswith("kafka:"):
        raise SetupError("--listed-at needs a manifest, a folder or an s3:// prefix as the source.")
    if not settings.user:
        raise SetupError("--listed-at brings back erased users' photos, so say whose with --user.")
    if listed_at > datetime.now(UTC):
        raise SetupError("--listed-at is in the future; give its offset, or the time in UTC.")


def _describe(source: Source, share: Share) -> None:
    kinds: Counter[str] = Counter()
    users = set()
    for message in (message for message in source() if share.includes(message.user_id)):
        content = message.content
        kinds[f"unusable ({content.failure.reason})" if isinstance(content, Unusable) else message.kind] += 1
        users.add(message.user_id)
    users.discard("")
    typer.echo(f"Would replay {kinds.total()} events of {len(users)} users: {_listed(kinds) or 'nothing'}.")


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())
