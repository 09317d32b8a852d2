"""`export`: one user's data, and their confirmed names as XMP sidecars."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from personrec.errors import SetupError
from personrec.store.store import Store, unknown_user
from personrec.users.export import export_user
from personrec.users.sidecars import write_sidecars
from personrec.users.writer import Writer
from personrec_services.settings import ReadingSettings


def export(
    settings: ReadingSettings,
    user: Annotated[str, typer.Argument(help="The user's id.")],
    out: Annotated[
        Path | None, typer.Option(help="A folder for the Parquet and JSON files.", metavar="DIR")
    ] = None,
    with_cues: Annotated[bool, typer.Option("--with-cues", help="Include the biometric vectors.")] = False,
    sidecars: Annotated[
        bool, typer.Option("--sidecars", help="Write confirmed names beside local photos, as XMP.")
    ] = False,
) -> None:
    """Write one user's data as plain Parquet and JSON, or their confirmed names as XMP sidecars."""
    if not (out or sidecars):
        raise SetupError("Say what to export: --out DIR, --sidecars, or both.")
    store = Store(settings.store)
    store.existing_config()
    writer = Writer(store)
    if not store.log(user).head():
        raise unknown_user(user)
    if out:
        photos = writer.query(user, partial(export_user, folder=out, with_cues=with_cues))
        typer.echo(f"Exported {photos} photos to {out}.")
    if sidecars:
        written, problems = writer.query(user, partial(write_sidecars, roots=settings.photo_root))
        typer.echo("\n".join([*problems, f"Wrote {written} sidecars."]))
        raise typer.Exit(bool(problems))
