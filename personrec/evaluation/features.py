"""The cache of what the models see in labelled photos: one small file for each photo and question."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import astuple
from hashlib import sha256
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from personrec.models.bundle import Bundle
from personrec.models.specs import code_digest
from personrec.vision.instances import Instances, UserBox

_CODE = ("vision/*.py", "vision/*.npz", "models/crops.py", "models/*/*.py")


def cache_path(
    content: bytes, kind: str, bundle: Bundle, user_boxes: Sequence[UserBox], cache_dir: Path
) -> Path:
    """Named after everything that the instances depend on."""
    question = json.dumps([kind, bundle.cue_versions, code_digest(*_CODE), list(map(astuple, user_boxes))])
    return cache_dir / "features" / f"{sha256(question.encode() + content).hexdigest()[:32]}.safetensors"


def save(instances: Instances, path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    arrays: dict[str, NDArray[Any]] = {"xyxy": instances.xyxy, "quality": instances.quality, **instances.cues}
    save_file({name: array.copy() for name, array in arrays.items()}, partial)
    partial.replace(path)


def load(path: Path) -> Instances | None:
    """None for a file that is missing or damaged."""
    try:
        arrays = load_file(path)
    except (FileNotFoundError, SafetensorError):
        return None
    return Instances(arrays.pop("xyxy"), arrays.pop("quality"), arrays)
