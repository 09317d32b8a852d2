"""The first blocks of DINOv2-S, whose patch tokens describe clothes and hair."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from personrec.models.networks.layers import Attention, ImageNetInput
from personrec.models.networks.weights import Weights, convolution, layer_norm, linear, under

PATCH_PX = 14
_DEPTH = 6


class Dino(nn.Module):
    """Sides must be multiples of 14. Returns each patch's token, (n, patches, 384), row by row."""

    def __init__(self, weights: Weights, columns: int) -> None:
        """For inputs that many patches wide."""
        super().__init__()
        patches = convolution(**under(weights, "embeddings.patch_embeddings.projection."), stride=PATCH_PX)
        self.embed = nn.Sequential(ImageNetInput(), patches)
        places = weights["embeddings.position_embeddings"]
        self.first = nn.Buffer(weights["embeddings.cls_token"] + places[:, :1])
        trained = places[:, 1:].reshape(1, 37, 37, -1).permute(0, 3, 1, 2)
        self.places = nn.Buffer(interpolate(trained, size=(37, columns), mode="bicubic"))
        self.blocks = nn.Sequential(*(_Block(under(weights, f"encoder.layer.{i}.")) for i in range(_DEPTH)))

    def forward(self, pixels: Tensor) -> Tensor:
        grid = self.embed(pixels)
        grid = grid + interpolate(self.places, size=grid.shape[2:], mode="bicubic")
        tokens = torch.cat([self.first.expand(grid.shape[0], -1, -1), grid.flatten(2).transpose(1, 2)], dim=1)
        result: Tensor = self.blocks(tokens)
        return result[:, 1:]


class _Block(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()

        def scaled(name: str, scale: str) -> nn.Linear:
            gain = weights[f"{scale}.lambda1"]
            return linear(weights[f"{name}.weight"] * gain[:, None], weights[f"{name}.bias"] * gain)

        query, key, value = (
            linear(**under(weights, f"attention.attention.{part}.")) for part in ("query", "key", "value")
        )
        self.norm = layer_norm(**under(weights, "norm1."), eps=1e-6)
        self.attention = Attention(
            query, key, value, scaled("attention.output.dense", "layer_scale1"), heads=6
        )
        self.mlp_norm = layer_norm(**under(weights, "norm2."), eps=1e-6)
        self.mlp = nn.Sequential(
            linear(**under(weights, "mlp.fc1.")),
            nn.GELU(),
            scaled("mlp.fc2", "layer_scale2"),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm(tokens)
        tokens = tokens + self.attention(normed, normed, normed)
        result: Tensor = tokens + self.mlp(self.mlp_norm(tokens))
        return result
