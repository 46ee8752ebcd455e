"""Writes each model of the zoo as NAME.onnx, and its inputs as NAME.npz. Those there are kept."""

import argparse
from pathlib import Path

from zoo.catalogue import RECIPES
from zoo.export import export_missing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--models", nargs="+", choices=RECIPES, default=list(RECIPES))
    args = parser.parse_args()
    export_missing({name: RECIPES[name] for name in args.models}, args.folder)


if __name__ == "__main__":
    main()
