"""The module that plays each role."""

from collections.abc import Callable

from torch import nn

from personrec.models.networks.appearance import Appearance
from personrec.models.networks.detr import Detr
from personrec.models.networks.sface import SFace
from personrec.models.networks.weights import Weights
from personrec.models.networks.yunet import YuNet
from personrec.models.specs import NetworkRole

_MODULES: dict[NetworkRole, Callable[[Weights], nn.Module]] = {
    "people": Detr,
    "faces": YuNet,
    "face cue": SFace,
    "appearance cues": Appearance,
}


def build(role: NetworkRole, weights: Weights) -> nn.Module:
    return _MODULES[role](weights).eval().requires_grad_(False)
