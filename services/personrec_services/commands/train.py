"""`train`: tune the cues and the calibration on an operator's own labelled photos."""

from pathlib import Path
from typing import Annotated

import typer

from personrec.errors import SetupError
from personrec_services.commands.evaluate import check_paths, open_extracted, show
from personrec_services.settings import TrainSettings

_PATHS = "Labelled sets, as for `evaluate` but not pair files. Each is one user's, and none shares people."


def train(settings: TrainSettings, paths: Annotated[list[Path], typer.Argument(help=_PATHS)]) -> None:
    """Learn a file for --tuning, and say whether it helps on people that it was not trained on."""
    from personrec.evaluation.report.tables import training_tables
    from personrec.evaluation.sets.layouts import open_set
    from personrec.evaluation.study import Study
    from personrec.evaluation.training.attributes import read_attributes
    from personrec.evaluation.training.train import train as learn

    inputs = [*paths, settings.photos, settings.attributes, settings.attribute_photos]
    check_paths(inputs, [settings.out, settings.json])
    if settings.out.suffix != ".safetensors":
        raise SetupError(f"{settings.out} would be overwritten; give --out a name that ends in .safetensors.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise SetupError(
            "A set is named twice, so its people would be both trained and tested on; name it once."
        )
    extracted = open_extracted(settings, settings.cues or "all")
    attributes = None
    if settings.attributes:
        photos = settings.attribute_photos or settings.attributes.parent
        attributes = read_attributes(settings.attributes, photos, extracted)
    studies = [Study(open_set(path, settings.photos, extracted), extracted) for path in paths]
    tuning, results = learn(studies, attributes, settings.target_precision)
    settings.out.write_bytes(tuning.to_bytes())
    show(settings, results, training_tables(results))
    advice = (
        "It takes effect with `replay store --tuning FILE`."
        if results["test"]["verdict"] == "better"
        else "It was not shown to be better than the default."
    )
    typer.echo(f"\nWrote the tuning {tuning.id} to {settings.out}. {advice}")
