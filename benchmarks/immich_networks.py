"""Networks of the shape of Immich's defaults, with random weights: time does not depend on weights."""

from torch import Tensor, nn
from torch.nn.functional import interpolate


def _unit(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Conv2d:
    """A convolution with its batch normalisation folded in, as an exported model has it."""
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2)
    # The default start lets activations dwindle to denormal numbers, which are slow.
    nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    return layer


class _Residual(nn.Module):
    def __init__(self, branch: nn.Module, shortcut: nn.Module, after: nn.Module) -> None:
        super().__init__()
        self.branch, self.shortcut, self.after = branch, shortcut, after

    def forward(self, grid: Tensor) -> Tensor:
        return self.after(self.branch(grid) + self.shortcut(grid))


class Scrfd(nn.Module):
    """SCRFD-10G: 4.23 M parameters, and 10.0 GMAC at 640 by 480."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            _unit(3, 28, stride=2),
            nn.ReLU(),
            _unit(28, 28),
            nn.ReLU(),
            _unit(28, 56),
            nn.ReLU(),
            nn.MaxPool2d(2),
        )
        self.stages = nn.ModuleList()
        inputs = 56
        for stage, (depth, width) in enumerate(zip((3, 4, 2, 3), (56, 88, 88, 224), strict=True)):
            blocks = nn.Sequential()
            for block in range(depth):
                halves = stage > 0 and block == 0
                branch = nn.Sequential(
                    _unit(inputs, width, stride=2 if halves else 1), nn.ReLU(), _unit(width, width)
                )
                shortcut = (
                    nn.Sequential(nn.AvgPool2d(2), _unit(inputs, width, 1)) if halves else nn.Identity()
                )
                blocks.append(_Residual(branch, shortcut, nn.ReLU()))
                inputs = width
            self.stages.append(blocks)
        self.lateral = nn.ModuleList(_unit(width, 56, 1) for width in (88, 88, 224))
        self.smooth = nn.ModuleList(_unit(56, 56) for _ in range(3))
        self.down = nn.ModuleList(_unit(56, 56, stride=2) for _ in range(2))
        self.merge = nn.ModuleList(_unit(56, 56) for _ in range(2))
        self.heads = nn.ModuleList(
            nn.Sequential(
                _unit(56, 80), nn.ReLU(), _unit(80, 80), nn.ReLU(), _unit(80, 80), nn.ReLU(), _unit(80, 30)
            )
            for _ in range(3)
        )

    def forward(self, pixels: Tensor) -> list[Tensor]:
        grids = [self.stem(pixels)]
        for stage in self.stages:
            grids.append(stage(grids[-1]))
        levels = [lateral(grid) for lateral, grid in zip(self.lateral, grids[2:], strict=True)]
        for level in (1, 0):
            levels[level] = levels[level] + interpolate(levels[level + 1], scale_factor=2.0)
        levels = [smooth(level) for smooth, level in zip(self.smooth, levels, strict=True)]
        for level in (0, 1):
            levels[level + 1] = levels[level + 1] + self.down[level](levels[level])
        levels[1:] = [merge(level) for merge, level in zip(self.merge, levels[1:], strict=True)]
        return [head(level) for head, level in zip(self.heads, levels, strict=True)]


def iresnet50() -> nn.Module:
    """IResNet-50: 43.6 M parameters, and 6.3 GMAC for a face."""
    layers = nn.Sequential(_unit(3, 64), nn.PReLU(64))
    inputs = 64
    for depth, width in zip((3, 4, 14, 3), (64, 128, 256, 512), strict=True):
        for block in range(depth):
            stride = 1 if block else 2
            branch = nn.Sequential(
                nn.BatchNorm2d(inputs),
                _unit(inputs, width),
                nn.PReLU(width),
                _unit(width, width, stride=stride),
            )
            shortcut = nn.Identity() if block else _unit(inputs, width, 1, stride)
            layers.append(_Residual(branch, shortcut, nn.Identity()))
            inputs = width
    return layers.extend([nn.BatchNorm2d(512), nn.Flatten(), nn.Linear(512 * 7 * 7, 512)])
