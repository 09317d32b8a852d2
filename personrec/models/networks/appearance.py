"""Texture and colour, band by band down a crop."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, layer_norm

from personrec.models.networks.dino import PATCH_PX, Dino
from personrec.models.networks.weights import Weights

_CROP_COLUMNS = 112
_CELL = (2, 4)
_BAND_ROWS = PATCH_PX // _CELL[0]
_BINS = 5
_CHROMA_RANGE = 0.18


class Appearance(nn.Module):
    """Takes crops 112 wide whose middle half is the subject; the quarters beside it are its surroundings.

    Returns (n, rows / 14, 384 + 125 + 125): for each band, DINOv2's mean token of the subject, the subject's
    colour histogram, and that of the surroundings.
    """

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        patches_across = _CROP_COLUMNS // 2 // PATCH_PX
        self.dino = Dino(weights, patches_across)
        self.token_weights = nn.Buffer(_bell(patches_across, 0.25))
        quarter = _CROP_COLUMNS // _CELL[1] // 4
        self.subject = nn.Buffer(
            nn.functional.pad(_bell(2 * quarter, 0.2), (quarter, quarter)).repeat(_BAND_ROWS)
        )
        self.beside = nn.Buffer((self.subject == 0) / (2 * quarter))
        self.bins = nn.Buffer(torch.arange(_BINS, dtype=torch.float32)[:, None])

    def forward(self, pixels: Tensor) -> Tensor:
        tokens = self.dino(pixels[:, :, _CROP_COLUMNS // 4 : -_CROP_COLUMNS // 4])
        tokens = torch.unflatten(layer_norm(tokens, tokens.shape[2:]), 1, (-1, len(self.token_weights)))
        texture = (tokens * self.token_weights[:, None]).sum(2)
        return torch.cat([texture, self._colours(pixels)], dim=2)

    def _colours(self, pixels: Tensor) -> Tensor:
        """Each band's cells stay on the last axis, the only one that processors take several at a time."""
        cells = avg_pool2d(pixels.permute(0, 3, 1, 2), _CELL).flatten(2)
        red, green, blue = torch.unflatten(cells, 2, (-1, 1, len(self.subject))).unbind(1)
        grey = (red + green + blue) / 3
        # Colour is taken relative to brightness, so that shade changes it little.
        reach = (grey + 20) * (4 * _CHROMA_RANGE)
        light = self._spread(((grey / 255).sqrt() - 0.15) / 0.8)
        redness = self._spread((red - green) / reach + 0.5)
        yellowness = self._spread(((red + green) / 2 - blue) / reach + 0.5)
        hues = (redness[:, :, :, None] * yellowness[:, :, None]).flatten(2, 3)
        # What lies beyond the photo is pure black, and is no surroundings.
        counted = torch.cat([light * self.subject, light * (self.beside * grey.clamp(max=1))], dim=2)
        return (counted @ hues.transpose(2, 3)).flatten(2) / _BAND_ROWS

    def _spread(self, values: Tensor) -> Tensor:
        """Values from 0 to 1, each shared between its two nearest bins."""
        return torch.relu(1 - (values.clamp(0, 1) * (_BINS - 1) - self.bins).abs())


def _bell(count: int, spread: float) -> Tensor:
    """Weights across a box. Its edges are mostly background."""
    return (-(((torch.arange(count) + 0.5) / count - 0.5) ** 2) / (2 * spread**2)).softmax(0)
