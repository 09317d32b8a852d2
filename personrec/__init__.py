"""Who is in each photo: the library, without Ray or Kafka."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from personrec.errors import InputError, SetupError

if TYPE_CHECKING:
    from personrec.api import Found, Libraries, Models, PhotoLibrary, find_people

__all__ = ["Found", "InputError", "Libraries", "Models", "PhotoLibrary", "SetupError", "find_people"]

# These libraries report usage unless told otherwise before they are imported.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")


def __getattr__(name: str) -> object:
    """The API loads on first use, so that `personrec.vision` imports where its dependencies are missing."""
    if name not in __all__:
        raise AttributeError(f"module 'personrec' has no attribute {name!r}")
    return getattr(import_module("personrec.api"), name)
