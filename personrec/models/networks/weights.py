"""Reading weights files as plain tensors."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

Weights = dict[str, Tensor]


def read_weights(path: Path) -> Weights:
    return _read_onnx(path) if path.suffix == ".onnx" else load_file(path)


def _read_onnx(path: Path) -> Weights:
    """Dequantised initialisers. Convolutions, whose names say little, become `conv0`, `conv1` and so on."""
    import onnx  # GPU machines that are given plain tensors need not have it

    graph = onnx.load(path).graph
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "DequantizeLinear":
            steps, scales, zeros = (arrays.pop(name).astype(np.float32) for name in node.input)
            block = next(attribute.i for attribute in node.attribute if attribute.name == "block_size")
            blocks = np.arange(steps.shape[-1]) // block
            arrays[node.output[0]] = (steps - zeros[..., blocks]) * scales[..., blocks]
        elif node.op_type == "Reshape" and node.input[0] in arrays:
            arrays[node.output[0]] = arrays.pop(node.input[0]).reshape(arrays.pop(node.input[1]))
    for index, node in enumerate(node for node in graph.node if node.op_type == "Conv"):
        for kind, name in zip(("weight", "bias"), node.input[1:], strict=False):
            arrays[f"conv{index}.{kind}"] = arrays.pop(name)
    return {name.removesuffix("_dequantized"): torch.tensor(array) for name, array in arrays.items()}


def under(weights: Weights, prefix: str) -> Weights:
    return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}


def linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight), device="meta")
    layer.load_state_dict({"weight": weight, "bias": bias}, assign=True)
    return layer


def convolution(weight: Tensor, bias: Tensor, stride: int = 1) -> nn.Conv2d:
    """Odd kernels are padded to keep the size, and a kernel of one input channel is depthwise."""
    outputs, inputs, size, _ = weight.shape
    groups = outputs if inputs == 1 else 1
    padding = size // 2 if size % 2 else 0
    layer = nn.Conv2d(inputs * groups, outputs, size, stride, padding, groups=groups, device="meta")
    layer.load_state_dict({"weight": weight, "bias": bias}, assign=True)
    return layer


def layer_norm(weight: Tensor, bias: Tensor, eps: float = 1e-5) -> nn.LayerNorm:
    layer = nn.LayerNorm(len(weight), eps)
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer


def batch_norm_line(
    gain: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, eps: float
) -> tuple[Tensor, Tensor]:
    """The slope and offset that a trained batch normalisation amounts to."""
    slope = gain / (variance + eps).sqrt()
    return slope, bias - mean * slope
