"""`models`: the weights, their licences, and a folder of them for machines without the hub."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Column, Table

from personrec.models.bundle import Bundle
from personrec.models.specs import download as download_weights
from personrec_services.settings import ModelSettings


def models(
    settings: ModelSettings,
    download: Annotated[
        Path | None, typer.Option(help="Fill this folder, for use as --models.", metavar="DIR")
    ] = None,
) -> None:
    """List the models with their licences, or download them into a folder."""
    specs = Bundle(settings.cues or "all").specs
    table = Table(
        "role", Column("repository", overflow="fold"), Column("file", overflow="fold"), "licence", box=None
    )
    for spec in specs:
        table.add_row(spec.role, spec.repo, spec.file_name, spec.licence)
    Console(width=None if sys.stdout.isatty() else 200).print(table)
    if download:
        download.mkdir(parents=True, exist_ok=True)
        download_weights(download, specs, settings.models)
        typer.echo(f"The weights are in {download}; pass it as --models.")
