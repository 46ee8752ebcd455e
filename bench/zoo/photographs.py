"""Photographs that ship with scikit-image, as inputs for trained classifiers."""

from itertools import cycle, islice

import numpy as np
import skimage.data
import skimage.transform
import torch

NAMES = ["chelsea", "coffee", "astronaut", "rocket"]


def prepared(square: np.ndarray, size: int) -> np.ndarray:
    """Scales and normalises pixels as ImageNet classifiers expect."""
    scaled = skimage.transform.resize(square, (size, size))
    normal = (scaled - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(normal.transpose(2, 0, 1), np.float32)


def photograph(name: str, size: int) -> torch.Tensor:
    pixels = getattr(skimage.data, name)()
    side = min(pixels.shape[:2])
    top, left = ((extent - side) // 2 for extent in pixels.shape[:2])
    return torch.from_numpy(prepared(pixels[top : top + side, left : left + side], size))


def crops(count: int, size: int, seed: int) -> np.ndarray:
    """Random squares of the photographs, half of them mirrored."""
    random = np.random.default_rng(seed)
    squares = []
    for name in islice(cycle(NAMES), count):
        pixels = getattr(skimage.data, name)()[:, :: random.choice([1, -1])]
        side = int(min(pixels.shape[:2]) * random.uniform(0.5, 1))
        top, left = (random.integers(extent - side + 1) for extent in pixels.shape[:2])
        squares.append(prepared(pixels[top : top + side, left : left + side], size))
    return np.stack(squares)


def photographs(batch: int, size: int) -> torch.Tensor:
    return torch.stack([photograph(name, size) for name in islice(cycle(NAMES), batch)])
