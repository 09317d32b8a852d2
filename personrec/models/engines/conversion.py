"""Turns torch modules into OpenVINO's form. The CPU engine runs this with `ROLE WEIGHTS FOLDER` for each."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import openvino
import skimage.data
import torch
from openvino.preprocess import PrePostProcessor
from PIL import Image, ImageEnhance, ImageFilter
from torch import Tensor

from personrec.models.engines.int8 import mark_int8
from personrec.models.networks.catalogue import build
from personrec.models.networks.weights import read_weights
from personrec.models.specs import NetworkRole


@dataclass(frozen=True, slots=True)
class _Recipe:
    shape: tuple[int, ...]
    """Of the input, with -1 where it varies."""
    example_size: tuple[int, int]
    int8_layers: str | None = None
    example_shares: tuple[float, ...] = (1.0,)
    """How much of a calibration photo's side an example shows."""


# The face cue keeps its first blocks in full precision: those would cause most of the rounding error.
_RECIPES: dict[NetworkRole, _Recipe] = {
    "people": _Recipe((1, -1, -1, 3), (384, 288), r"backbone\.\d+|.*\.mlp"),
    "faces": _Recipe((1, -1, -1, 3), (128, 96)),
    "face cue": _Recipe(
        (1, 112, 112, 3), (112, 112), r"trunk\.([4-9]|1\d)\.pointwise|project", (0.2, 0.3, 1.3)
    ),
    "appearance cues": _Recipe(
        (-1, -1, 112, 3), (112, 140), r".*\d\.(mlp|attention\.(query|key|value|out))", (0.2, 0.4, 0.7, 1.3)
    ),
}
# Freely licensed photos inside scikit-image's wheel, each with the place of its subject.
_CALIBRATION = {
    "astronaut.png": (0.44, 0.23),
    "camera.png": (0.44, 0.27),
    "chelsea.png": (0.55, 0.5),
    "coffee.png": (0.5, 0.5),
    "motorcycle_left.png": (0.5, 0.5),
    "rocket.jpg": (0.5, 0.6),
}


def convert(role: NetworkRole, weights: Path, folder: Path) -> None:
    recipe = _RECIPES[role]
    module = build(role, read_weights(weights))
    examples = _examples(recipe)
    if recipe.int8_layers:
        mark_int8(module, recipe.int8_layers, examples)
    traced = torch.jit.trace(module.eval(), examples[0], check_trace=False)  # type: ignore[no-untyped-call]
    steps = PrePostProcessor(
        openvino.convert_model(traced, example_input=examples[0], input=[list(recipe.shape)])
    )
    steps.input().tensor().set_element_type(openvino.Type.u8)
    _save(steps.build(), folder)


def _examples(recipe: _Recipe) -> list[Tensor]:
    """Crops come dim and blurred too, as those of distant people are."""
    examples = []
    for name, (across, down) in _CALIBRATION.items():
        photo = Image.open(Path(skimage.data.data_dir) / name).convert("RGB")
        x, y = across * photo.width, down * photo.height
        for share in recipe.example_shares:
            reach = share * photo.height / 2
            crop = photo if share == 1 else photo.crop((x - reach, y - reach, x + reach, y + reach))
            sharp = crop.resize(recipe.example_size)
            examples.append(sharp)
            if share != 1:
                examples.append(
                    ImageEnhance.Brightness(sharp.filter(ImageFilter.GaussianBlur(3))).enhance(0.6)
                )
    return [torch.tensor(np.asarray(example), dtype=torch.float32)[None] for example in examples]


def _save(model: openvino.Model, folder: Path) -> None:
    """The folder appears whole or not at all."""
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    openvino.save_model(model, partial / "network.xml", compress_to_fp16=False)
    for path in partial.iterdir():
        with path.open("rb+") as file:
            os.fsync(file.fileno())
    partial.rename(folder)


if __name__ == "__main__":
    for start in range(1, len(sys.argv), 3):
        convert(cast(NetworkRole, sys.argv[start]), Path(sys.argv[start + 1]), Path(sys.argv[start + 2]))
