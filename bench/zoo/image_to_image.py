"""U-Net and sub-pixel super-resolution."""

from torch import nn

from zoo.layers import Branches, conv_bn

UNET_WIDTH = 32
UNET_LEVELS = 4


def double_conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(conv_bn(inputs, outputs, 3), conv_bn(outputs, outputs, 3))


def unet_level(inputs: int, width: int, below: int, bilinear: bool) -> nn.Module:
    if below == 0:
        return double_conv(inputs, width)
    if bilinear:
        resize = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
        up = nn.Sequential(nn.Conv2d(2 * width, width, 1), resize)
    else:
        up = nn.ConvTranspose2d(2 * width, width, 2, 2)
    deeper = nn.Sequential(nn.MaxPool2d(2), unet_level(width, 2 * width, below - 1, bilinear), up)
    joined = Branches(nn.Identity(), deeper)
    return nn.Sequential(double_conv(inputs, width), joined, double_conv(2 * width, width))


def unet(bilinear: bool) -> nn.Module:
    levels = unet_level(3, UNET_WIDTH, UNET_LEVELS, bilinear)
    return nn.Sequential(levels, nn.Conv2d(UNET_WIDTH, 2, 1))


def super_resolution() -> nn.Module:
    """Enlarges a luminance plane three times."""
    layers = []
    for inputs, outputs, kernel in ((1, 64, 5), (64, 64, 3), (64, 32, 3)):
        layers += [nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2), nn.ReLU()]
    return nn.Sequential(*layers, nn.Conv2d(32, 9, 3, padding=1), nn.PixelShuffle(3))
