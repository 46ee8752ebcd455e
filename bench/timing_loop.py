"""What every CPU side shares: the flags, the timing loop and the JSON of `hone run`."""

import argparse
import json
import math
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# After the first run. ONNX Runtime's second allocates the memory plan that the first recorded.
MAX_WARM_UP_RUNS = 4
MIN_TIMED_RUNS = 3

Arrays = dict[str, NDArray[Any]]
# Runs the model once. Its outputs need only be readable by np.asarray until the next call.
Forward = Callable[[], Sequence[Any]]
Loader = Callable[[argparse.Namespace, Arrays], Forward]


def reserve_standard_output() -> Callable[[dict[str, Any]], None]:
    """Sends what libraries print to standard error. Returns a function that prints the JSON."""
    saved = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def report(values: dict[str, Any]) -> None:
        os.write(saved, f"{json.dumps(values)}\n".encode())

    return report


def megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def time_runs(forward: Forward, most: int, least: int, seconds: float) -> list[float]:
    """Milliseconds of each run. Between `least` and `most` runs, `seconds` decides."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < most and (len(times) < least or time.perf_counter() < deadline):
        start = time.perf_counter()
        forward()
        times.append(1e3 * (time.perf_counter() - start))
    return times


def run_side(load: Loader, version: str) -> None:
    """Load time and memory count from here, so Python, the imports and the inputs are left out."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--inputs", required=True)
    parser.add_argument("--output", required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--repeat", type=int, required=True, help="timed runs, at most")
    parser.add_argument("--seconds", type=float, default=math.inf, help="for the timed runs")
    args = parser.parse_args()
    report = reserve_standard_output()
    inputs = {name: value.copy(order="C") for name, value in np.load(args.inputs).items()}

    # Restarts the kernel's record of the peak. ru_maxrss would hold the parent's and the imports'.
    Path("/proc/self/clear_refs").write_text("5")
    memory_before = megabytes("VmRSS")
    start = time.perf_counter()
    forward = load(args, inputs)
    forward()
    load_ms = 1e3 * (time.perf_counter() - start)

    time_runs(forward, min(MAX_WARM_UP_RUNS, args.repeat), 0, args.seconds / 4)
    times = time_runs(forward, args.repeat, MIN_TIMED_RUNS, args.seconds)
    peak = megabytes("VmHWM") - memory_before
    outputs: dict[str, Any] = {f"output_{i}": np.asarray(y) for i, y in enumerate(forward())}
    np.savez(args.output, **outputs)
    report(
        {
            "median_ms": statistics.median(times),
            "load_ms": load_ms,
            "peak_megabytes": peak,
            "version": version,
        }
    )
