"""SFace, which describes an aligned face."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from personrec.models.networks.weights import Weights, batch_norm_line, convolution

_HALVING_LAYERS = (3, 7, 11, 23)
_BLOCK_PARTS = ("depthwise", "depthwise_activation", "pointwise", "pointwise_activation")


class SFace(nn.Module):
    """Takes 112 by 112 faces on the ArcFace template. Returns (n, 129): the vector, then a sharpness."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()

        def line(name: str, eps: float) -> tuple[Tensor, Tensor]:
            gain, bias, mean, variance = (
                weights[f"{name}_{part}"] for part in ("gamma", "beta", "moving_mean", "moving_var")
            )
            return batch_norm_line(gain, bias, mean, variance, eps)

        def layer(index: int, name: str) -> tuple[nn.Conv2d, nn.PReLU]:
            slope, offset = line(f"{name}_batchnorm", 1e-3)
            kernel = weights[f"conv{index}.weight"] * slope.view(-1, 1, 1, 1)
            activation = nn.PReLU(len(kernel))
            activation.load_state_dict({"weight": weights[f"{name}_relu_gamma"].flatten()})
            return convolution(kernel, offset, 2 if index in _HALVING_LAYERS else 1), activation

        self.trunk = nn.Sequential(*layer(0, "conv_1"))
        for block in range(2, 15):
            parts = (*layer(2 * block - 3, f"conv_{block}_dw"), *layer(2 * block - 2, f"conv_{block}"))
            self.trunk.append(nn.Sequential(OrderedDict(zip(_BLOCK_PARTS, parts, strict=True))))

        slope_in, offset_in = (part.repeat_interleave(7 * 7) for part in line("bn1", 2e-5))
        slope_out, offset_out = line("fc1", 2e-5)
        matrix = weights["pre_fc1_weight"]
        self.project = convolution(
            (slope_out[:, None] * matrix * slope_in).view(-1, 1024, 7, 7),
            slope_out * (matrix @ offset_in + weights["pre_fc1_bias"]) + offset_out,
        )
        self.project.padding = (0, 0)

    def forward(self, pixels: Tensor) -> Tensor:
        faces = (pixels.permute(0, 3, 1, 2) - 127.5) / 128
        vectors = self.project(self.trunk(faces)).flatten(1)
        return torch.cat([vectors, _sharpness(faces[:, 1])], dim=1)


def _sharpness(faces: Tensor) -> Tensor:
    """Fine detail between brow and mouth, relative to the contrast there: 0 blurred, 1 sharp."""
    inner = faces[:, 40:100, 32:80]
    around = inner[:, :-4, 2:-2] + inner[:, 4:, 2:-2] + inner[:, 2:-2, :-4] + inner[:, 2:-2, 4:]
    detail = (4 * inner[:, 2:-2, 2:-2] - around).abs().mean((1, 2))
    contrast = (inner - inner.mean((1, 2), keepdim=True)).abs().mean((1, 2))
    return (detail / (contrast + 0.02)).clamp(max=1)[:, None]
