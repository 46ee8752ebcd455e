"""Turns a recipe into a model file and a file of inputs."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from zoo.seeding import seed_weights

Inputs = Callable[[], dict[str, Tensor]]
# Up to this version every initialiser is listed as an input, and is a constant all the same.
MODEL_ZOO_IR_VERSION = 3


class Form(Enum):
    # PyTorch's default exporter, which puts the weights in a second file.
    DYNAMO = auto()
    # Its older exporter.
    TRACED = auto()
    # As in the old model zoo: batch norms unfolded, and initialisers listed as inputs.
    MODEL_ZOO = auto()


@dataclass(frozen=True)
class Recipe:
    build: Callable[[], nn.Module]
    inputs: Inputs
    form: Form
    opset: int
    edit: Callable[[onnx.ModelProto], None] | None = None
    trained: bool = False
    seed: int = 0


def export(recipe: Recipe, model_path: Path, inputs_path: Path) -> None:
    torch.manual_seed(recipe.seed)
    module = recipe.build().eval()
    if not recipe.trained:
        seed_weights(module, tuple(recipe.inputs().values()))
    inputs = recipe.inputs()
    old = recipe.form is Form.MODEL_ZOO
    with torch.no_grad():
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            model_path,
            input_names=list(inputs),
            opset_version=recipe.opset,
            dynamo=recipe.form is Form.DYNAMO,
            do_constant_folding=not old,
            keep_initializers_as_inputs=old,
            verbose=False,
        )
    if old or recipe.edit:
        model = onnx.load(model_path)
        if recipe.edit:
            recipe.edit(model)
        if old:
            model.ir_version = MODEL_ZOO_IR_VERSION
        onnx.save(model, model_path)
    onnx.checker.check_model(model_path)
    np.savez(inputs_path, **{name: value.numpy() for name, value in inputs.items()})


def export_missing(recipes: dict[str, Recipe], folder: Path) -> None:
    """Writes NAME.onnx and NAME.npz. Those that are there are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, recipe in recipes.items():
        # The inputs are written last, so an interrupted export is done again.
        model, inputs = folder / f"{name}.onnx", folder / f"{name}.npz"
        if not (model.exists() and inputs.exists()):
            print(f"Exporting {name}", file=sys.stderr)
            export(recipe, model, inputs)
