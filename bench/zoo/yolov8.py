"""A detector in the style of YOLOv8n, for 640x640 images, with its box decoding."""

from functools import partial

import torch
from torch import Tensor, nn

from zoo.layers import Branches, Residual, conv_bn

SIZE = 640
STRIDES = (8, 16, 32)
CLASSES = 80
# Each side of a box is a distribution over this many distances.
BINS = 16

conv = partial(conv_bn, act=nn.SiLU)


class C2f(nn.Module):
    def __init__(self, inputs: int, outputs: int, units: int = 1, residual: bool = False) -> None:
        super().__init__()
        self.part = outputs // 2
        unit = Residual if residual else nn.Sequential
        self.first = conv(inputs, outputs)
        self.units = nn.ModuleList(
            unit(conv(self.part, self.part, 3), conv(self.part, self.part, 3)) for _ in range(units)
        )
        self.last = conv((2 + units) * self.part, outputs)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).split([self.part, self.part], 1))
        for unit in self.units:
            parts.append(unit(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Sppf(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = conv(width, width // 2)
        self.pool = nn.MaxPool2d(5, 1, 2)
        self.last = conv(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.first(x)]
        for _ in range(3):
            parts.append(self.pool(parts[-1]))
        return self.last(torch.cat(parts, 1))


def stage(width: int, units: int) -> nn.Module:
    return nn.Sequential(conv(width // 2, width, 3, 2), C2f(width, width, units, residual=True))


def tower(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(conv(inputs, width, 3), conv(width, width, 3), nn.Conv2d(width, width, 1))


class Decode(nn.Module):
    """From each scale's logits to [1, 4 + classes, cells]: centre, size and scores."""

    def __init__(self) -> None:
        super().__init__()
        axes = [torch.arange(SIZE // stride) + 0.5 for stride in STRIDES]
        grids = [torch.cartesian_prod(axis, axis).flip(1) for axis in axes]
        strides = [torch.full((len(grid),), s) for grid, s in zip(grids, STRIDES, strict=True)]
        self.register_buffer("centres", torch.cat(grids).T[None].contiguous())
        self.register_buffer("strides", torch.cat(strides)[None].float())
        self.register_buffer("distances", torch.arange(BINS).float().reshape(1, BINS, 1, 1))

    def forward(self, maps: list[Tensor]) -> Tensor:
        cells = torch.cat([x.reshape(x.shape[0], 4 * BINS + CLASSES, -1) for x in maps], 2)
        sides, classes = cells.split([4 * BINS, CLASSES], 1)
        weights = sides.reshape(1, 4, BINS, -1).transpose(1, 2).softmax(1)
        before, after = torch.conv2d(weights, self.distances).reshape(1, 4, -1).chunk(2, 1)
        low, high = self.centres - before, self.centres + after
        boxes = torch.cat([(low + high) / 2, high - low], 1) * self.strides
        return torch.cat([boxes, classes.sigmoid()], 1)


class YoloV8(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        bottom = nn.Sequential(conv(3, 16, 3, 2), stage(32, 1), stage(64, 2))
        top = nn.Sequential(stage(256, 1), Sppf(256))
        self.backbone = nn.ModuleList([bottom, stage(128, 2), top])
        self.up = nn.Upsample(scale_factor=2)
        self.mix_up = nn.ModuleList(C2f(3 * c, c) for c in (64, 128))
        self.down = nn.ModuleList(conv(c, c, 3, 2) for c in (64, 128))
        self.mix_down = nn.ModuleList(C2f(3 * c, 2 * c) for c in (64, 128))
        self.heads = nn.ModuleList(
            Branches(tower(c, 4 * BINS), tower(c, CLASSES)) for c in (64, 128, 256)
        )
        self.decode = Decode()

    def forward(self, x: Tensor) -> Tensor:
        maps = [x := layers(x) for layers in self.backbone]
        for i in (1, 0):
            maps[i] = self.mix_up[i](torch.cat([self.up(maps[i + 1]), maps[i]], 1))
        for i in (0, 1):
            maps[i + 1] = self.mix_down[i](torch.cat([self.down[i](maps[i]), maps[i + 1]], 1))
        return self.decode([head(map_) for head, map_ in zip(self.heads, maps, strict=True)])
