"""Runs a model in OpenVINO, with the flags and the JSON of `hone run`."""

import argparse
import sys

from timing_loop import Arrays, Forward, run_side

# Importing OpenVINO sends usage statistics, unless this package seems to be missing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino  # noqa: E402


def load(args: argparse.Namespace, inputs: Arrays) -> Forward:
    settings = {
        # Left alone, it picks bf16 on a chip that has it.
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": args.threads,
        "CPU_DENORMALS_OPTIMIZATION": True,
    }
    core = openvino.Core()
    model = core.read_model(args.model)
    if model.is_dynamic():
        model.reshape({name: list(value.shape) for name, value in inputs.items()})
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    for name, value in inputs.items():
        request.set_tensor(name, openvino.Tensor(value))
    return lambda: request.infer(share_outputs=True).to_tuple()


if __name__ == "__main__":
    run_side(load, openvino.__version__.partition("-")[0])
