"""`models`: the weights, their licences, and a folder of them for machines without the hub."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Column, Table

from personrec.vision.specs import download as download_weights
from personrec.vision.specs import specs_for
from personrec_services.settings import ModelSettings


def models(
    settings: ModelSettings,
    download: Annotated[
        Path | None, typer.Option(help="Fill this folder, for use as --models.", metavar="DIR")
    ] = None,
) -> None:
    """List the models with their licences, or download them into a folder."""
    cues = settings.cues or "all"
    table = Table(
        "role", Column("repository", overflow="fold"), Column("file", overflow="fold"), "licence", box=None
    )
    for spec in specs_for(cues):
        table.add_row(spec.role, spec.repo, spec.file_name, spec.licence)
    Console(width=None if sys.stdout.isatty() else 200).print(table)
    if download:
        download.mkdir(parents=True, exist_ok=True)
        download_weights(download, cues, settings.models)
        typer.echo(f"The weights are in {download}; pass it as --models.")
