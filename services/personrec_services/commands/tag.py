"""`tag`: the quick start."""

import os
import shlex
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

import typer
from platformdirs import user_data_path

from personrec.errors import SetupError
from personrec.library.library import Library
from personrec.library.state import digest
from personrec.models.bundle import Bundle, CueSet
from personrec.models.specs import FacesRefusedError
from personrec.store.store import Store
from personrec.users import jobs
from personrec.users.writer import Writer
from personrec_services.cluster import ray_session
from personrec_services.folders.changes import example_tags, photo_events, scan, scan_examples
from personrec_services.folders.report import printable, report
from personrec_services.folders.sample import make_sample
from personrec_services.opening import fetch_models, open_store, remember_models
from personrec_services.replay.listings import read_events
from personrec_services.replay.run import Summary, run_bounded
from personrec_services.replay.stream import FileSink, Source
from personrec_services.replay.upgrade import run_upgrade
from personrec_services.settings import PipelineSettings, TagSettings

_MADE_UP = (
    "This is a made-up album: public-domain portraits pasted onto backgrounds, with invented capture times.\n"
    "One photo hides a face, and one person is a stranger."
)
_FACELESS = "Going on without face models, so names will mostly carry within one occasion only."


def tag(
    settings: TagSettings,
    folder: Annotated[
        Path | None, typer.Argument(help="Your photos. Without it, a small sample album.")
    ] = None,
) -> None:
    """Say who is in each photo of a folder. Needs no broker, and a second run does only what is new."""
    known = settings.known
    if is_sample := folder is None:
        typer.echo(_MADE_UP, err=True)
    if folder is None:
        folder, known = make_sample(settings.cache_dir / "sample")
    folder, known = folder.expanduser().resolve(), known and known.resolve()
    for path in filter(None, (folder, known)):
        if not path.is_dir():
            raise SetupError(f"There is no folder {path}.")
    user_id = settings.user or printable(str(folder))
    location = settings.store or str(user_data_path("personrec") / "folders" / digest(str(folder)))
    roots = tuple(path.as_uri() for path in filter(None, (folder, known)))
    chosen = {
        "store": location,
        "photo_root": roots,
        "cues": _choose_cues(settings, location),
        "ray_address": None,
    }
    run_settings = PipelineSettings(**{**dict(settings), **chosen, "min_extractors": 1})
    with ExitStack() as ray:  # It takes seconds to stop, so the report comes first.
        query = _catch_up(run_settings, user_id, folder, known, FileSink(settings.out), ray)
        typer.echo("\n".join(query(report)))

    program = os.environ.get("PERSONREC_PROGRAM", "personrec")
    places = [("store", location), ("photo-root", folder), ("photo-root", known), ("models", settings.models)]
    review = shlex.join(["review", *(f"--{option}={path}" for option, path in places if path)])
    typer.echo(f"\nTo see the photos, and name or correct people:\n  {program} {review}")
    if is_sample:
        typer.echo("For a folder of your own, with a few photos of each person in KNOWN/<name>/:")
        typer.echo(f"  {program} tag FOLDER --known KNOWN")


def _choose_cues(settings: TagSettings, location: str) -> CueSet:
    """Only a store without face cues may do without the face models, and it gains them when they come."""
    store = Store(location)
    store.check()
    stored = (config := store.config()) and config.cues
    if settings.cues or stored not in (None, "faceless"):
        return settings.cues or stored or "all"
    try:
        fetch_models(settings, "face")
    except SetupError as error:
        if not (stored or isinstance(error, FacesRefusedError)):
            raise
        typer.echo(f"{_FACELESS}\n{error}", err=True)
        return "faceless"
    return "all"


def _catch_up(
    settings: PipelineSettings,
    user_id: str,
    folder: Path,
    known: Path | None,
    sink: FileSink,
    stack: ExitStack,
) -> Callable[[Callable[[Library], Any]], Any]:
    """Returns the way to query the user."""
    bundle, store = open_store(settings, may_change_models=True), Store(settings.store)
    files = scan(folder, leave_out=known if known != folder else None)
    if not files:
        raise SetupError(f"There are no photos in {folder}.")
    examples = scan_examples(known) if known else None

    writer, run, is_new = Writer(store), _runner(settings, bundle, sink, stack), False
    query: Callable[[Callable[[Library], Any]], Any] = partial(writer.query, user_id)
    if examples and (events := query(partial(photo_events, files=examples, examples=True))):
        run(partial(read_events, events), "Examples")
        is_new = True
    tags, problems = query(example_tags)
    for problem in problems:
        typer.echo(printable(problem), err=True)
    events = tags + query(partial(photo_events, files=files, examples=False))
    if (
        events
        or store.outbox.of_user(user_id, None)
        or query(lambda each: each.wants_purge or each.wants_retrain(True))
    ):
        run(partial(read_events, events), "Photos")
        is_new = True
    # Only now does the store know which photos have moved or gone.
    if jobs.status(writer, user_id, thorough=True).user.cue_versions not in ({}, bundle.cue_versions):
        run_upgrade(run, settings.store, [user_id])
        is_new = True
    remember_models(settings, bundle)
    if not is_new:
        typer.echo("Nothing is new since the last run.", err=True)
    return query


def _runner(
    settings: PipelineSettings, bundle: Bundle, sink: FileSink, stack: ExitStack
) -> Callable[[Source, str], Summary]:
    """Ray starts with the first piece of work, if there is any."""

    @cache
    def start() -> Any:
        stack.enter_context(ray_session(None))
        from personrec_services.pipeline import Pipeline

        served = Store(settings.store).is_served()
        return partial(run_bounded, Pipeline(settings, bundle, live=False, publisher=not served))

    return lambda source, title: start()(source, sink, title)
