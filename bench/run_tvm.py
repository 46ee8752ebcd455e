"""Runs what convert_tvm.py tuned, with the flags and the JSON of `hone run`."""

import argparse
import json
import os

import tvm
from tvm import relax

from timing_loop import Arrays, Forward, run_side


def load(args: argparse.Namespace, inputs: Arrays) -> Forward:
    os.environ["TVM_NUM_THREADS"] = str(args.threads)
    names = json.loads((args.model / "inputs.json").read_text())
    library = tvm.runtime.load_module(str(args.model / "model.so"))
    main = relax.VirtualMachine(library, tvm.cpu())["main"]
    tensors = [tvm.runtime.tensor(inputs[name]) for name in names]

    def forward() -> list[object]:
        result = main(*tensors)
        return [y.numpy() for y in ([result] if hasattr(result, "numpy") else result)]

    return forward


if __name__ == "__main__":
    run_side(load, tvm.__version__)
