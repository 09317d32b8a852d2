"""DETR on ResNet-50, as a detector of people."""

import math

import torch
from torch import Tensor, nn

from personrec.models.networks.layers import Attention, ImageNetInput
from personrec.models.networks.weights import (
    Weights,
    batch_norm_line,
    convolution,
    layer_norm,
    linear,
    under,
)

_PERSON = 1
_ANIMALS = slice(16, 26)
"""COCO's classes from bird to giraffe."""
_STAGE_DEPTHS = (3, 4, 6, 3)
# Every decoder layer was trained to answer, and the last two add nothing that we could measure.
_DECODER_DEPTH = 4
# Inputs far smaller than in training push the boxes down; raising the rows' positions undoes that.
_ROW_OFFSET = 0.15


class Detr(nn.Module):
    """Returns (n, 100, 6): the chances of a person and an animal, then centre and size as input fractions."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        resnet = under(weights, "model.backbone.conv_encoder.model.")
        self.backbone = nn.Sequential(
            ImageNetInput(),
            _folded(resnet, "conv1", "bn1", stride=2),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, 1),
            *(
                Bottleneck(under(resnet, f"layer{stage + 1}.{block}."), 2 if stage and not block else 1)
                for stage, depth in enumerate(_STAGE_DEPTHS)
                for block in range(depth)
            ),
            convolution(**under(weights, "model.input_projection."), stride=1),
        )
        self.encoder = nn.ModuleList(_Layer(under(weights, f"model.encoder.layers.{i}.")) for i in range(6))
        self.decoder = nn.ModuleList(
            _Layer(under(weights, f"model.decoder.layers.{i}.")) for i in range(_DECODER_DEPTH)
        )
        self.queries = nn.Buffer(weights["model.query_position_embeddings.weight"][None])
        self.norm = layer_norm(**under(weights, "model.decoder.layernorm."), eps=1e-5)
        self.classify = linear(**under(weights, "class_labels_classifier."))
        first, second, third = (linear(**under(weights, f"bbox_predictor.layers.{i}.")) for i in range(3))
        self.locate = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), third, nn.Sigmoid())

    def forward(self, pixels: Tensor) -> Tensor:
        grid = self.backbone(pixels)
        places = _sine_places(grid).to(grid.dtype)
        memory = grid.flatten(2).transpose(1, 2)
        for layer in self.encoder:
            memory = layer(memory, places)
        found = torch.zeros_like(self.queries).expand(pixels.shape[0], -1, -1)
        keys = memory + places
        for layer in self.decoder:
            found = layer(found, self.queries, keys, memory)
        found = self.norm(found)
        chances = self.classify(found).softmax(2)
        person, animal = chances[..., _PERSON : _PERSON + 1], chances[..., _ANIMALS].sum(2, keepdim=True)
        return torch.cat([person, animal, self.locate(found)], dim=2)


def _sine_places(grid: Tensor) -> Tensor:
    """The position code of each cell, shape (1, cells, 256)."""
    ones = torch.ones_like(grid[0, 0], dtype=torch.float32)
    rows, columns = ones.cumsum(0), ones.cumsum(1)
    turns = torch.stack([(rows - _ROW_OFFSET) / rows[-1:], columns / columns[:, -1:]], dim=2)
    periods = (torch.arange(64, device=grid.device) * (math.log(10_000) / 64)).exp()
    angles = 2 * math.pi * turns[..., None] / periods
    return torch.stack([angles.sin(), angles.cos()], dim=4).reshape(1, -1, 256)


def _folded(weights: Weights, kernel: str, norm: str, stride: int = 1) -> nn.Conv2d:
    gain, bias, mean, variance = (
        weights[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
    )
    slope, offset = batch_norm_line(gain, bias, mean, variance, 1e-5)
    return convolution(weights[f"{kernel}.weight"] * slope.view(-1, 1, 1, 1), offset, stride)


class Bottleneck(nn.Module):
    def __init__(self, weights: Weights, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            _folded(weights, "conv1", "bn1"),
            nn.ReLU(),
            _folded(weights, "conv2", "bn2", stride),
            nn.ReLU(),
            _folded(weights, "conv3", "bn3"),
        )
        widens = "downsample.0.weight" in weights
        self.shortcut: nn.Module = (
            _folded(weights, "downsample.0", "downsample.1", stride) if widens else nn.Identity()
        )

    def forward(self, grid: Tensor) -> Tensor:
        return torch.relu(self.branch(grid) + self.shortcut(grid))


class _Layer(nn.Module):
    """An encoder layer or, where its weights attend to the encoder, a decoder layer."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()

        def attention(name: str) -> tuple[Attention, nn.LayerNorm]:
            query, key, value, out = (
                linear(**under(weights, f"{name}.{part}_proj.")) for part in ("q", "k", "v", "out")
            )
            norm = layer_norm(**under(weights, f"{name}_layer_norm."), eps=1e-5)
            return Attention(query, key, value, out, heads=8), norm

        self.inward, self.inward_norm = attention("self_attn")
        if "encoder_attn.q_proj.weight" in weights:
            self.across, self.across_norm = attention("encoder_attn")
        self.mlp = nn.Sequential(
            linear(**under(weights, "fc1.")), nn.ReLU(), linear(**under(weights, "fc2."))
        )
        self.mlp_norm = layer_norm(**under(weights, "final_layer_norm."), eps=1e-5)

    def forward(
        self, tokens: Tensor, places: Tensor, keys: Tensor | None = None, memory: Tensor | None = None
    ) -> Tensor:
        placed = tokens + places
        tokens = self.inward_norm(tokens + self.inward(placed, placed, tokens))
        if memory is not None:
            tokens = self.across_norm(tokens + self.across(tokens + places, keys, memory))
        result: Tensor = self.mlp_norm(tokens + self.mlp(tokens))
        return result
