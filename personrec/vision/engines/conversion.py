"""Turns one torch module into OpenVINO's form. The CPU engine runs this as `ROLE WEIGHTS FOLDER`."""

import os
import shutil
import sys
from pathlib import Path
from typing import cast

import nncf
import numpy as np
import openvino
import skimage.data
import torch
from openvino.preprocess import PrePostProcessor
from PIL import Image

from personrec.vision.networks.catalogue import build
from personrec.vision.networks.weights import read_weights
from personrec.vision.specs import Role

# An example input, and the input's shape with -1 where it varies.
_SHAPES: dict[Role, tuple[tuple[int, ...], tuple[int, ...]]] = {
    "people": ((1, 288, 384, 3), (1, -1, -1, 3)),
    "faces": ((1, 96, 128, 3), (1, -1, -1, 3)),
    "face cue": ((1, 112, 112, 3), (1, 112, 112, 3)),
    "appearance cues": ((2, 112, 112, 3), (-1, -1, 112, 3)),
}
# Public-domain and CC0 photos inside scikit-image's wheel.
_CALIBRATION = (
    "astronaut.png",
    "camera.png",
    "chelsea.png",
    "coffee.png",
    "motorcycle_left.png",
    "rocket.jpg",
)


def convert(role: Role, weights: Path, folder: Path) -> None:
    example, shape = _SHAPES[role]
    module = build(role, read_weights(weights))
    model = openvino.convert_model(module, example_input=torch.zeros(example), input=[list(shape)])
    if role == "people":
        model = _to_int8(model, (example[2], example[1]))
    steps = PrePostProcessor(model)
    steps.input().tensor().set_element_type(openvino.Type.u8)
    _save(steps.build(), folder)


def _to_int8(model: openvino.Model, size: tuple[int, int]) -> openvino.Model:
    photos = [Image.open(Path(skimage.data.data_dir) / name).convert("RGB") for name in _CALIBRATION]
    inputs = [np.asarray(photo.resize(size), dtype=np.float32)[None] for photo in photos]
    # Weights get seven bits: with eight, sums overflow on processors without VNNI.
    parameters = nncf.AdvancedQuantizationParameters(
        overflow_fix=nncf.OverflowFix.ENABLE, disable_bias_correction=True
    )
    return nncf.quantize(
        model,
        nncf.Dataset(inputs),
        preset=nncf.QuantizationPreset.MIXED,
        subset_size=len(inputs),
        advanced_parameters=parameters,
    )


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
    convert(cast(Role, sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]))
