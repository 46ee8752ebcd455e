"""Photographs that ship with scikit-image, as inputs for trained classifiers."""

from itertools import cycle, islice

import numpy as np
import skimage.data
import skimage.transform
import torch

NAMES = ["chelsea", "coffee", "astronaut", "rocket"]


def photograph(name: str, size: int) -> torch.Tensor:
    """Crops and normalises a photograph as ImageNet classifiers expect."""
    pixels = getattr(skimage.data, name)()
    side = min(pixels.shape[:2])
    top, left = ((extent - side) // 2 for extent in pixels.shape[:2])
    square = pixels[top : top + side, left : left + side]
    scaled = skimage.transform.resize(square, (size, size))
    normal = (scaled - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return torch.from_numpy(normal.transpose(2, 0, 1).astype(np.float32))


def photographs(batch: int, size: int) -> torch.Tensor:
    return torch.stack([photograph(name, size) for name in islice(cycle(NAMES), batch)])
