"""The module that plays each role."""

from collections.abc import Callable

from torch import nn

from personrec.vision.networks.appearance import Appearance
from personrec.vision.networks.detr import Detr
from personrec.vision.networks.sface import SFace
from personrec.vision.networks.weights import Weights
from personrec.vision.networks.yunet import YuNet
from personrec.vision.specs import Role

_MODULES: dict[Role, Callable[[Weights], nn.Module]] = {
    "people": Detr,
    "faces": YuNet,
    "face cue": SFace,
    "appearance cues": Appearance,
}


def build(role: Role, weights: Weights) -> nn.Module:
    return _MODULES[role](weights).eval().requires_grad_(False)
