"""Writes the benchmark's models and images into a folder. Files that are there are kept."""

import argparse
import subprocess
from pathlib import Path

import numpy as np
import skimage.data
import skimage.transform
import timm
import torch

TRAINED = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}
# Photographs that ship with scikit-image.
IMAGES = {"cat": "chelsea", "coffee": "coffee", "astronaut": "astronaut", "rocket": "rocket"}
SIZE = 224


def write_image(name: str, path: Path) -> None:
    """Crops and normalises a photograph as ImageNet classifiers expect."""
    pixels = getattr(skimage.data, name)()
    side = min(pixels.shape[:2])
    top, left = ((extent - side) // 2 for extent in pixels.shape[:2])
    square = pixels[top : top + side, left : left + side]
    scaled = skimage.transform.resize(square, (SIZE, SIZE))
    normal = (scaled - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    np.savez(path, data=normal.transpose(2, 0, 1)[None].astype(np.float32))


def export_trained(repository: str, path: Path) -> None:
    """Exports with PyTorch's defaults, which put the weights in a second file."""
    model = timm.create_model(f"hf_hub:{repository}", pretrained=True).eval()
    example = (torch.zeros(1, 3, SIZE, SIZE),)
    torch.onnx.export(model, example, path, input_names=["data"], verbose=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder with make-resnet")
    parser.add_argument("--folder", type=Path, required=True)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for key, name in IMAGES.items():
        write_image(name, args.folder / f"{key}.npz")
    for name, repository in TRAINED.items():
        if not (args.folder / f"{name}.onnx").exists():
            export_trained(repository, args.folder / f"{name}.onnx")
    subprocess.run([args.bin / "make-resnet", "50-v2", args.folder / "resnet50v2.onnx"], check=True)


if __name__ == "__main__":
    main()
