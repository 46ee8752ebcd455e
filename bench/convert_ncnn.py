"""Converts a model with pnnx, and leaves it in a folder for run_ncnn.py."""

import argparse
import importlib.metadata
import json
import subprocess
from pathlib import Path

import numpy as np
import onnx

from timing_loop import reserve_standard_output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--inputs", required=True, help="for their shapes")
    args = parser.parse_args()
    report = reserve_standard_output()
    arrays = np.load(args.inputs)
    graph = onnx.load(args.model, load_external_data=False).graph
    names = [info.name for info in graph.input if info.name in arrays]
    shapes = ",".join(str(list(arrays[name].shape)).replace(" ", "") for name in names)

    # pnnx writes beside its input. Its Python wrapper would import PyTorch, so run the program.
    (args.folder / "model.onnx").symlink_to(args.model.resolve())
    pnnx = str(importlib.metadata.distribution("pnnx").locate_file("pnnx/pnnx"))
    command = [pnnx, "model.onnx", "fp16=0", f"inputshape={shapes}"]
    subprocess.run(command, cwd=args.folder, check=True)
    for path in args.folder.iterdir():
        if not path.name.startswith("model.ncnn."):
            path.unlink()
    (args.folder / "inputs.json").write_text(json.dumps(names))
    report({})


if __name__ == "__main__":
    main()
