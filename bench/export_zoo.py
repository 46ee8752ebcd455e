"""Writes each model of the zoo as NAME.onnx, and its inputs as NAME.npz. Those there are kept."""

import argparse
from pathlib import Path

from zoo.catalogue import RECIPES
from zoo.export import export


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--models", nargs="+", choices=RECIPES, default=list(RECIPES))
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.models:
        # The inputs are written last, so an interrupted export is done again.
        model, inputs = args.folder / f"{name}.onnx", args.folder / f"{name}.npz"
        if not (model.exists() and inputs.exists()):
            print(f"Exporting {name}", flush=True)
            export(RECIPES[name], model, inputs)


if __name__ == "__main__":
    main()
