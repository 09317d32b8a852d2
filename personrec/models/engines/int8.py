"""Marks the heavy layers of a torch module for eight-bit arithmetic, which OpenVINO then carries out.

One step for all of a layer's input, as NNCF gives it, leaves some of SFace's vectors at a cosine of 0.85
from the true ones. Here each channel has its own step, which is folded into the weights.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

from personrec.models.networks.detr import Bottleneck
from personrec.models.networks.weights import convolution

# Weights get seven bits: with eight, sums overflow on processors without VNNI.
_WEIGHT_STEPS = 63
_INPUT_STEPS = 255
# How far a channel's step follows its input's range rather than its weights'.
_BALANCE = 0.7
_HEADROOM = 1.3
# A channel that the examples left quiet may be loud in another photo: it gets this share of the mean range.
_QUIET = 0.8


@dataclass(frozen=True, slots=True)
class _Range:
    """Of each channel of a layer's input."""

    low: Tensor
    mean: Tensor
    high: Tensor


@torch.no_grad()
def mark_int8(module: nn.Module, pattern: str, examples: Iterable[Tensor]) -> None:
    """Replace the convolutions, residual blocks, linear layers and perceptrons whose names match."""
    ranges = _observe(module, examples)
    for name, layer in list(module.named_modules()):
        if re.fullmatch(pattern, name):
            module.set_submodule(name, _marked(layer, ranges))


def _marked(layer: nn.Module, ranges: Mapping[nn.Module, _Range]) -> nn.Module:
    if isinstance(layer, nn.Conv2d):
        return _balanced(layer, ranges[layer])
    if isinstance(layer, nn.Linear | nn.Sequential):
        parts = layer if isinstance(layer, nn.Sequential) else [layer]
        return _TokensAsPixels(*(_pointwise(part, ranges) for part in parts))
    if isinstance(layer, Bottleneck):
        # Branch and shortcut share one rounded input, so that it stays in eight bits between blocks.
        first, *rest = layer.branch
        seen = ranges[first]
        layer.branch = nn.Sequential(_weights_only(first, seen), *(_marked(part, ranges) for part in rest))
        layer.shortcut = _weights_only(layer.shortcut, seen)
        return nn.Sequential(_Rounding(float(seen.high.max()) / _INPUT_STEPS), layer)
    return layer


def _pointwise(layer: nn.Module, ranges: Mapping[nn.Module, _Range]) -> nn.Module:
    if not isinstance(layer, nn.Linear):
        return layer
    return _balanced(convolution(layer.weight[..., None, None], layer.bias), ranges[layer])


def _observe(module: nn.Module, examples: Iterable[Tensor]) -> dict[nn.Module, _Range]:
    seen: dict[nn.Module, list[Tensor]] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        values = inputs[0].movedim(-1 if isinstance(layer, nn.Linear) else 1, 0).flatten(1)
        seen.setdefault(layer, []).append(torch.stack([values.amin(1), values.mean(1), values.amax(1)]))

    layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    for example in examples:
        module(example)
    for hook in hooks:
        hook.remove()
    stacked = {layer: torch.stack(notes, dim=1) for layer, notes in seen.items()}
    return {
        layer: _Range(low.amin(0), mean.mean(0), high.amax(0)) for layer, (low, mean, high) in stacked.items()
    }


def _balanced(layer: nn.Conv2d, seen: _Range) -> nn.Module:
    low = seen.low.clamp(max=seen.low.mean() * _QUIET).clamp(max=0)
    spans = seen.high.clamp(min=seen.high.mean() * _QUIET) - low
    reach = layer.weight.abs().amax((0, 2, 3))
    steps = spans**_BALANCE / reach.clamp(min=reach.mean() / 10) ** (1 - _BALANCE)
    steps *= (spans / steps).max() * _HEADROOM / _INPUT_STEPS
    offsets = (_INPUT_STEPS * (-low / spans).clamp(0, 1)).round()
    rounded = _Convolution(layer, seen, steps, offsets)
    stages = nn.Sequential(_Affine(1 / steps, offsets), _Rounding(1.0), rounded)
    if layer.padding != (0, 0) and offsets.any():
        # Zero is no longer step 0, so the padding has to come first.
        rounded.padding = (0, 0)
        stages.insert(0, nn.ZeroPad2d(layer.kernel_size[0] // 2))
    return stages


def _weights_only(layer: nn.Module, seen: _Range) -> nn.Module:
    if not isinstance(layer, nn.Conv2d):
        return layer
    return _Convolution(layer, seen, torch.ones_like(seen.mean), torch.zeros_like(seen.mean))


class _Affine(nn.Module):
    def __init__(self, gains: Tensor, offsets: Tensor) -> None:
        super().__init__()
        self.gains, self.offsets = nn.Buffer(gains.view(1, -1, 1, 1)), nn.Buffer(offsets.view(1, -1, 1, 1))

    def forward(self, grid: Tensor) -> Tensor:
        return grid * self.gains + self.offsets


class _Rounding(nn.Module):
    def __init__(self, step: float) -> None:
        super().__init__()
        self.step = step

    def forward(self, grid: Tensor) -> Tensor:
        return torch.fake_quantize_per_tensor_affine(grid, self.step, 0, 0, _INPUT_STEPS)


class _Convolution(nn.Module):
    """`layer` with rounded weights, for an input that was divided by `steps` and raised by `offsets`."""

    def __init__(self, layer: nn.Conv2d, seen: _Range, steps: Tensor, offsets: Tensor) -> None:
        super().__init__()
        self.stride, self.padding = layer.stride, layer.padding
        self.weight = nn.Buffer(layer.weight * steps.view(1, -1, 1, 1))
        self.weight_steps = nn.Buffer(self.weight.abs().amax((1, 2, 3)).clamp(min=1e-12) / _WEIGHT_STEPS)
        self.zeros = nn.Buffer(torch.zeros(len(self.weight), dtype=torch.int32))
        # The bias makes the answer to the mean input exact.
        assert layer.bias is not None
        exact = layer.weight.sum((2, 3)) @ seen.mean + layer.bias
        self.bias = nn.Buffer(exact - self._rounded().sum((2, 3)) @ (seen.mean / steps + offsets))

    def _rounded(self) -> Tensor:
        return torch.fake_quantize_per_channel_affine(
            self.weight, self.weight_steps, self.zeros, 0, -128, 127
        )

    def forward(self, grid: Tensor) -> Tensor:
        return conv2d(grid, self._rounded(), self.bias, self.stride, self.padding)


class _TokensAsPixels(nn.Module):
    """On AVX2, OpenVINO's eight-bit convolutions are twice as fast as its eight-bit matrix products."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, tokens: Tensor) -> Tensor:
        grid: Tensor = self.layers(tokens.transpose(1, 2)[:, :, None])
        return grid.flatten(2).transpose(1, 2)
