"""YuNet, the face detector."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from personrec.models.networks.weights import Weights, convolution, under


class YuNet(nn.Module):
    """Sides must be multiples of 32. Returns (n, 15, cells) for the cells of strides 8, 16 and 32 in turn.

    A cell holds the square of its score, then the face's centre, log size and five landmarks, in strides.
    """

    def __init__(self, weights: Weights) -> None:
        super().__init__()

        def layer(index: int) -> nn.Conv2d:
            return convolution(**under(weights, f"conv{index}."), stride=1)

        def units(first: int, count: int) -> list[nn.Module]:
            starts = range(first, first + 2 * count, 2)
            return [nn.Sequential(layer(start), layer(start + 1), nn.ReLU()) for start in starts]

        def head(level: int) -> nn.Sequential:
            """The class, object, box and landmark heads side by side, as one pair of convolutions."""
            starts = [first + 2 * level for first in (29, 41, 35, 47)]
            return nn.Sequential(
                *(
                    convolution(
                        torch.cat([weights[f"conv{start + step}.weight"] for start in starts]),
                        torch.cat([weights[f"conv{start + step}.bias"] for start in starts]),
                    )
                    for step in (0, 1)
                )
            )

        # It was trained on BGR.
        stem = convolution(weights["conv0.weight"].flip(1), weights["conv0.bias"], stride=2)
        self.to_8 = nn.Sequential(
            stem, nn.ReLU(), *units(1, 1), nn.MaxPool2d(2), *units(3, 4), nn.MaxPool2d(2), *units(11, 2)
        )
        self.to_16 = nn.Sequential(nn.MaxPool2d(2), *units(15, 2))
        self.to_32 = nn.Sequential(nn.MaxPool2d(2), *units(19, 3))
        self.back_to_16, self.back_to_8 = units(25, 2)
        self.heads = nn.ModuleList(head(level) for level in range(3))

    def forward(self, pixels: Tensor) -> Tensor:
        fine = self.to_8(pixels.permute(0, 3, 1, 2))
        middle = self.to_16(fine)
        coarse = self.to_32(middle)
        middle = self.back_to_16(middle + interpolate(coarse, scale_factor=2.0))
        fine = self.back_to_8(fine + interpolate(middle, scale_factor=2.0))
        levels = zip(self.heads, (fine, middle, coarse), strict=True)
        cells = torch.cat([head(level).flatten(2) for head, level in levels], dim=2)
        return torch.cat([cells[:, :1].sigmoid() * cells[:, 1:2].sigmoid(), cells[:, 2:]], dim=1)
