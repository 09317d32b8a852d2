"""The `personrec` command."""

import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from personrec.errors import InputError, SetupError
from personrec.photos.redact import redact
from personrec.store.blobs import StoreUnavailableError
from personrec_services.commands.bridge import bridge
from personrec_services.commands.evaluate import evaluate
from personrec_services.commands.export import export
from personrec_services.commands.inspect import inspect
from personrec_services.commands.kafka import kafka
from personrec_services.commands.models import models
from personrec_services.commands.replay import replay
from personrec_services.commands.review import review
from personrec_services.commands.serve import serve
from personrec_services.commands.tag import tag
from personrec_services.commands.train import train
from personrec_services.options import with_settings

# Plain tracebacks: the pretty ones can show local variables, which hold secrets and embeddings.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (tag, review, serve, bridge, replay, inspect, export, evaluate, train, models, kafka):
    app.command()(with_settings(command))


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(version("personrec"))
        raise typer.Exit


@app.callback()
def personrec(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Says who is in each photo, even when a face is hidden. Start with `personrec tag`."""


def main() -> None:
    try:
        app(prog_name=os.environ.get("PERSONREC_PROGRAM", "personrec"))
    except (SetupError, InputError) as error:
        sys.exit(f"personrec: {redact(str(error))}")
    except StoreUnavailableError as error:
        sys.exit(f"personrec: The store cannot be reached ({error}); check --store.")
    except OSError as error:
        if error.filename is None:
            raise
        sys.exit(f"personrec: Cannot use {error.filename}: {error.strerror}.")


if __name__ == "__main__":
    main()
