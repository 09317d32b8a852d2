"""`evaluate`: how well the product, and the paper's methods, do on labelled photos."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.progress import track
from rich.table import Column, Table
from rich.text import Text

from personrec.errors import SetupError
from personrec.models.bundle import CueSet
from personrec_services.folders.report import printable
from personrec_services.opening import given_tuning
from personrec_services.settings import EvaluateSettings, LabelledSettings

if TYPE_CHECKING:
    from personrec.evaluation.extracted import Extracted
    from personrec.evaluation.figures import Results
    from personrec.evaluation.report import tables

_PATHS = "A folder with a folder for each person, a labels.csv, an LFW pair file, or PIPA's split files."


def evaluate(settings: EvaluateSettings, path: Annotated[Path, typer.Argument(help=_PATHS)]) -> None:
    """Measure accuracy on labelled photos, beside the paper's methods. No store is read or changed."""
    from personrec.evaluation.evaluate import evaluate_pairs, evaluate_set
    from personrec.evaluation.report.tables import breakdown_tables, evaluation_tables
    from personrec.evaluation.sets.layouts import open_pairs, open_set
    from personrec.models.bundle import cue_set_of

    check_paths([path, settings.photos], [settings.json, settings.html])
    tuning, pairs = given_tuning(settings), open_pairs(path, settings.photos)
    cues = settings.cues or (cue_set_of(tuning.base_versions) if tuning else "face" if pairs else "all")
    extracted = open_extracted(settings, cues)
    if pairs:
        root, results = pairs.root, evaluate_pairs(pairs, extracted, tuning, settings.strict_pairs)
    else:
        labelled = open_set(path, settings.photos, extracted)
        root = labelled.root
        results = evaluate_set(labelled, extracted, tuning, settings.target_precision, settings.draws)
    results = {"path": str(path), "cues": cues, "tuning": tuning and tuning.id, **results}
    show(settings, results, [*evaluation_tables(results), *breakdown_tables(results)])
    if settings.html:
        from personrec.evaluation.report.page import to_html

        settings.html.write_text(to_html(results, root), encoding="utf-8", errors="replace")


def check_paths(inputs: Iterable[Path | None], outputs: Iterable[Path | None]) -> None:
    """Before the work, which may take hours."""
    for path in filter(None, inputs):
        if not path.exists():
            raise SetupError(f"There is no file or folder {path}.")
    for path in filter(None, outputs):
        if path.is_dir() or not path.parent.is_dir():
            raise SetupError(f"Cannot write {path}; name a file in a folder that exists.")


def open_extracted(settings: LabelledSettings, cues: CueSet) -> "Extracted":
    from personrec.evaluation.extracted import Extracted

    console = Console(stderr=True)
    return Extracted(
        cues,
        settings.cache_dir,
        settings.models,
        settings.device,
        lambda results, total, title: track(results, title, total, console=console),
    )


def show(settings: LabelledSettings, results: "Results", shown: Iterable["tables.Table"]) -> None:
    from personrec.evaluation.report.document import to_json

    console = Console(width=None if sys.stdout.isatty() else 160, markup=False, emoji=False, highlight=False)
    console.print("Brackets hold 95% intervals, by bootstrap over people.")
    for note in results["notes"]:
        console.print(printable(note))
    for title, note, columns, rows in shown:
        console.print(Text(f"\n{title}", "bold"))
        if note:
            console.print(note)
        table = Table(*(Column(printable(column), overflow="fold") for column in columns), box=None)
        for row in rows:
            table.add_row(*map(printable, row))
        console.print(table)
    if settings.json:
        settings.json.write_text(to_json(results))
