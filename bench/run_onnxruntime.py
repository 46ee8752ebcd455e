"""Runs a model in ONNX Runtime, with the flags and the JSON of `hone run`."""

import argparse
import json
import statistics
import time

import numpy as np
import onnxruntime

MAX_WARM_UP_RUNS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--inputs", required=True)
    parser.add_argument("--output", required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--repeat", type=int, required=True)
    args = parser.parse_args()

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 3
    # hone flushes denormals too, and trained weights would otherwise slow the peer down.
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = onnxruntime.InferenceSession(args.model, options, ["CPUExecutionProvider"])
    inputs = dict(np.load(args.inputs))

    # At least two, because the second run allocates the memory plan that the first one recorded.
    warm_up_runs = min(MAX_WARM_UP_RUNS, 1 + args.repeat)
    times = []
    for _ in range(warm_up_runs + args.repeat):
        start = time.perf_counter()
        outputs = session.run(None, inputs)
        times.append(1e3 * (time.perf_counter() - start))
    np.savez(args.output, **{f"output_{index}": value for index, value in enumerate(outputs)})
    median = statistics.median(times[warm_up_runs:])
    print(json.dumps({"median_ms": median, "version": onnxruntime.__version__}))


if __name__ == "__main__":
    main()
