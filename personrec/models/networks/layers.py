"""What the two transformers have in common."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention


class ImageNetInput(nn.Module):
    """Pixels to the channels-first, standardised input of networks trained on ImageNet."""

    def __init__(self) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor([123.675, 116.28, 103.53]).view(1, 3, 1, 1))
        self.gain = nn.Buffer(1 / torch.tensor([58.395, 57.12, 57.375]).view(1, 3, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels.permute(0, 3, 1, 2) - self.mean) * self.gain


class Attention(nn.Module):
    def __init__(
        self, query: nn.Linear, key: nn.Linear, value: nn.Linear, out: nn.Linear, heads: int
    ) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = query, key, value, out
        self.head_shape = (heads, query.out_features // heads)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        query, key, value = (
            tokens.unflatten(2, self.head_shape).transpose(1, 2)
            for tokens in (self.query(queries), self.key(keys), self.value(values))
        )
        mixed: Tensor = self.out(scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))
        return mixed
