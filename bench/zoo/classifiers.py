"""Classifiers and embeddings that torchvision and timm lack."""

import timm
import torch
from torch import Tensor, nn

from zoo.layers import Branches, ChannelsLastInput, Residual, classifier, conv_bn

SHUFFLE_GROUPS = 3


class ChannelShuffle(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = map(int, x.shape)
        grouped = x.reshape(batch, SHUFFLE_GROUPS, -1, height, width)
        return grouped.transpose(1, 2).reshape(batch, channels, height, width)


def shuffle_unit(inputs: int, outputs: int, first_groups: int = SHUFFLE_GROUPS) -> nn.Module:
    reduces, middle = inputs != outputs, outputs // 4
    branch = nn.Sequential(
        conv_bn(inputs, middle, groups=first_groups),
        ChannelShuffle(),
        conv_bn(middle, middle, 3, 2 if reduces else 1, middle, nn.Identity),
        conv_bn(
            middle, outputs - inputs if reduces else outputs, 1, 1, SHUFFLE_GROUPS, nn.Identity
        ),
    )
    joined = Branches(branch, nn.AvgPool2d(3, 2, 1)) if reduces else Residual(branch)
    return nn.Sequential(joined, nn.ReLU())


def shufflenet_v1() -> nn.Module:
    layers = [conv_bn(3, 24, 3, 2), nn.MaxPool2d(3, 2, 1), shuffle_unit(24, 240, first_groups=1)]
    widths = [240] * 4 + [480] * 8 + [960] * 4
    layers += map(shuffle_unit, widths, widths[1:])
    return nn.Sequential(*layers, classifier(960), nn.Softmax(1))


def efficientnet_lite4() -> nn.Module:
    return nn.Sequential(
        ChannelsLastInput(), timm.create_model("efficientnet_lite4"), nn.Softmax(1)
    )


def arcface_unit(inputs: int, outputs: int, stride: int) -> nn.Module:
    last = conv_bn(outputs, outputs, 3, stride, act=nn.Identity)
    torch.nn.init.zeros_(last[1].weight)
    return Residual(
        nn.BatchNorm2d(inputs),
        conv_bn(inputs, outputs, 3, act=lambda: nn.PReLU(outputs)),
        last,
        shortcut=conv_bn(inputs, outputs, 1, stride, act=nn.Identity) if stride > 1 else None,
    )


def arcface() -> nn.Module:
    """iResNet-100, for 112x112 faces."""
    layers = [conv_bn(3, 64, 3, act=lambda: nn.PReLU(64))]
    for inputs, outputs, units in ((64, 64, 3), (64, 128, 13), (128, 256, 30), (256, 512, 3)):
        layers.append(arcface_unit(inputs, outputs, 2))
        layers += [arcface_unit(outputs, outputs, 1) for _ in range(units - 1)]
    embedding = [nn.BatchNorm2d(512), nn.Flatten(), nn.Linear(512 * 49, 512), nn.BatchNorm1d(512)]
    return nn.Sequential(*layers, *embedding)
