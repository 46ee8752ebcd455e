"""Runs a model in ONNX Runtime, with the flags and the JSON of `hone run`."""

import argparse

import onnxruntime

from timing_loop import Arrays, Forward, run_side


def load(args: argparse.Namespace, inputs: Arrays) -> Forward:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 3
    # hone flushes denormals too, and trained weights would otherwise slow the peer down.
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = onnxruntime.InferenceSession(args.model, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)


if __name__ == "__main__":
    onnxruntime.disable_telemetry_events()
    run_side(load, onnxruntime.__version__)
