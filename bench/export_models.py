"""Writes a suite's models as NAME.onnx, and their inputs as NAME.npz. Those there are kept."""

import argparse
from pathlib import Path

from zoo.export import export_missing
from zoo.suites import suites


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--suite", choices=suites(1, None), default="eight")
    parser.add_argument("--models", nargs="+", help="from any suite, in place of --suite")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--image", type=int, help="height and width (default: each model's own)")
    args = parser.parse_args()
    by_suite = suites(args.batch, args.image)
    recipes = {name: recipe for suite in by_suite.values() for name, recipe in suite.items()}
    names = args.models or list(by_suite[args.suite])
    if unknown := set(names) - set(recipes):
        parser.error(f"cannot export {', '.join(sorted(unknown))}. Use {', '.join(recipes)}")
    export_missing({name: recipes[name] for name in names}, args.folder)


if __name__ == "__main__":
    main()
