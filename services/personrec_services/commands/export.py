"""`export`: one user's data, and their confirmed names as XMP sidecars."""

from pathlib import Path
from typing import Annotated

import typer

from personrec.errors import SetupError
from personrec.library.library import Library, Policy
from personrec.sidecars import write_sidecars
from personrec.store.export import export_user
from personrec.store.store import Store, unknown_user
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
    library = Library(user, store.history(user).load(), Policy(tuning=store.tuning))
    if not library.state.revision:
        raise unknown_user(user)
    if out:
        export_user(library, out, with_cues=with_cues)
        typer.echo(f"Exported {len(library.state.uploads)} photos to {out}.")
    if sidecars:
        written, problems = write_sidecars(library, settings.photo_root)
        typer.echo("\n".join([*problems, f"Wrote {written} sidecars."]))
        raise typer.Exit(bool(problems))
