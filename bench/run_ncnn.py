"""Runs what convert_ncnn.py wrote, with the flags and the JSON of `hone run`."""

import argparse
import json

import ncnn

from timing_loop import Arrays, Forward, run_side

BATCH_AXIS = 0


def check(step: str, status: int) -> None:
    if status != 0:
        raise RuntimeError(f"ncnn failed to {step}")


def load(args: argparse.Namespace, inputs: Arrays) -> Forward:
    net = ncnn.Net()
    net.opt.num_threads = args.threads
    for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_packed", "bf16_storage"):
        setattr(net.opt, f"use_{option}", False)
    check("load the graph", net.load_param(str(args.model / "model.ncnn.param")))
    check("load the weights", net.load_model(str(args.model / "model.ncnn.bin")))
    names = json.loads((args.model / "inputs.json").read_text())
    mats = [ncnn.Mat(inputs[name], batch_index=BATCH_AXIS).clone() for name in names]
    output_count = len(net.output_names())

    def forward() -> list[object]:
        outputs = []
        with net.create_extractor() as extractor:
            for index, mat in enumerate(mats):
                check("take an input", extractor.input(f"in{index}", mat))
            for index in range(output_count):
                status, output = extractor.extract(f"out{index}")
                check("run", status)
                outputs.append(output.numpy(batch_index=BATCH_AXIS))
        return outputs

    return forward


if __name__ == "__main__":
    run_side(load, ncnn.__version__)
