"""Tiny YOLOv2, YOLOv2 and YOLOv4, for 416x416 images."""

from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from zoo.layers import Activation, Branches, ChannelsLastInput, Residual, conv_bn

leaky = partial(conv_bn, act=partial(nn.LeakyReLU, 0.1))


def alternating(inputs: int, widths: list[int]) -> nn.Sequential:
    """Darknet's rhythm: the wide layers are 3x3, and the narrow ones between them are 1x1."""
    pairs = pairwise([inputs, *widths])
    return nn.Sequential(*(leaky(a, b, 3 if b == max(widths) else 1) for a, b in pairs))


def tiny_yolov2() -> nn.Module:
    layers = []
    for inputs, outputs in pairwise([3, 16, 32, 64, 128, 256]):
        layers += [leaky(inputs, outputs, 3), nn.MaxPool2d(2)]
    layers += [leaky(256, 512, 3), nn.ZeroPad2d((0, 1, 0, 1)), nn.MaxPool2d(2, 1)]
    return nn.Sequential(*layers, alternating(512, [1024, 1024]), nn.Conv2d(1024, 125, 1))


class Reorg(nn.Module):
    """Moves each 2x2 patch into channels."""

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = map(int, x.shape)
        patches = x.reshape(batch, channels, height // 2, 2, width // 2, 2)
        return patches.permute(0, 3, 5, 1, 2, 4).reshape(batch, -1, height // 2, width // 2)


def yolov2() -> nn.Module:
    layers = [leaky(3, 32, 3)]
    for width, pairs in ((64, 0), (128, 1), (256, 1), (512, 2)):
        layers += [nn.MaxPool2d(2), alternating(width // 2, [width, *[width // 2, width] * pairs])]
    fine = nn.Sequential(leaky(512, 64), Reorg())
    coarse = nn.Sequential(nn.MaxPool2d(2), alternating(512, [1024, 512] * 2 + [1024] * 3))
    head = [Branches(fine, coarse), leaky(1280, 1024, 3), nn.Conv2d(1024, 425, 1)]
    return nn.Sequential(*layers, *head)


class SpelledOutMish(nn.Module):
    """Mish as Keras models wrote it before it was a layer."""

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.tanh(torch.log(1 + torch.exp(x)))


def cross_stage(width: int, units: int, mish: Activation) -> nn.Module:
    conv = partial(conv_bn, act=mish)
    part = width if units == 1 else width // 2
    deep = [Residual(conv(part, width // 2), conv(width // 2, part, 3)) for _ in range(units)]
    return nn.Sequential(
        conv(width // 2, width, 3, 2),
        Branches(nn.Sequential(conv(width, part), *deep, conv(part, part)), conv(width, part)),
        conv(2 * part, width),
    )


class YoloV4(nn.Module):
    """Takes NHWC, and gives [1, rows, columns, anchors, 85] for each of three scales."""

    def __init__(self, mish: Activation) -> None:
        super().__init__()
        stem = [ChannelsLastInput(), conv_bn(3, 32, 3, act=mish)]
        stages = [cross_stage(64 << i, units, mish) for i, units in enumerate((1, 2, 8, 8, 4))]
        pyramid = Branches(*(nn.MaxPool2d(k, 1, k // 2) for k in (13, 9, 5)), nn.Identity())
        top = [stages[4], self.mix(1024, 512, 1), pyramid, self.mix(2048, 512, 1)]
        self.backbone = nn.ModuleList(
            [nn.Sequential(*stem, *stages[:3]), stages[3], nn.Sequential(*top)]
        )
        self.lateral = nn.ModuleList(leaky(2 * c, c) for c in (128, 256))
        self.up = nn.ModuleList(
            nn.Sequential(leaky(2 * c, c), nn.Upsample(scale_factor=2)) for c in (128, 256)
        )
        self.mix_up = nn.ModuleList(self.mix(2 * c, c, 2) for c in (128, 256))
        self.down = nn.ModuleList(leaky(c // 2, c, 3, 2) for c in (256, 512))
        self.mix_down = nn.ModuleList(self.mix(2 * c, c, 2) for c in (256, 512))
        self.heads = nn.ModuleList(
            nn.Sequential(leaky(c, 2 * c, 3), nn.Conv2d(2 * c, 255, 1)) for c in (128, 256, 512)
        )

    @staticmethod
    def mix(inputs: int, width: int, pairs: int) -> nn.Module:
        return alternating(inputs, [width, *[2 * width, width] * pairs])

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = [x := stage(x) for stage in self.backbone]
        for i in (1, 0):
            joined = torch.cat([self.lateral[i](maps[i]), self.up[i](maps[i + 1])], 1)
            maps[i] = self.mix_up[i](joined)
        for i in (0, 1):
            maps[i + 1] = self.mix_down[i](torch.cat([self.down[i](maps[i]), maps[i + 1]], 1))
        return [self.decode(head(map_)) for head, map_ in zip(self.heads, maps, strict=True)]

    @staticmethod
    def decode(x: Tensor) -> Tensor:
        anchors = x.permute(0, 2, 3, 1).reshape(1, x.shape[2], x.shape[3], 3, 85)
        box, objectness, classes = anchors.split([4, 1, 80], -1)
        return torch.cat([box, objectness.sigmoid(), classes.sigmoid()], -1)
