"""Tunes each model, and times it beside ONNX Runtime: alternating, each in its own process."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

MODELS = ["resnet18", "resnet50", "resnet50v2"]
MAX_ERROR = 1e-4
COLUMNS = [
    "Model",
    "ONNX Runtime, ms",
    "Untuned",
    "Tuned",
    "Tuned over untuned",
    "Error",
    "Trials a second",
    "Compile",
]


@dataclass
class Finished:
    report: dict[str, Any]
    seconds: float
    peak_megabytes: float


def run(command: list[str | Path], folder: Path) -> Finished:
    """Runs a command that prints JSON. Its peak memory is that of its largest process."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as errors:
        child = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=errors)
        assert child.stdout is not None
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            errors.seek(0)
            sys.exit(f"{command} failed:\n{errors.read()}")
    return Finished(json.loads(output), time.perf_counter() - start, usage.ru_maxrss / 1024)


def relative_error(actual: Path, expected: Path) -> float:
    got, wanted = np.load(actual), np.load(expected)
    errors = [np.linalg.norm(got[k] - wanted[k]) / np.linalg.norm(wanted[k]) for k in wanted]
    return float(np.max(errors))


def ratio(slower: list[float], faster: list[float]) -> str:
    """The median and the range of the rounds' ratios."""
    ratios = [a / b for a, b in zip(slower, faster, strict=True)]
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"


def measure(name: str, args: argparse.Namespace, work: Path) -> list[str]:
    hone = args.bin.resolve() / "hone"
    model = args.folder.resolve() / f"{name}.onnx"
    images = sorted(args.folder.resolve().glob("*.npz"))
    threads = ["--threads", str(args.threads)]
    flags = [model, "--json", "--target", args.target, *threads]
    compiled = run([hone, "compile", *flags, "-o", "untuned.so"], work)
    tuned = run([hone, "tune", *flags, "--time-budget", args.time_budget], work)
    run([hone, "compile", *flags, "--require-tuned", "-o", "tuned.so"], work)

    commands: dict[str, list[str | Path]] = {
        "peer": [sys.executable, Path(__file__).resolve().parent / "run_onnxruntime.py", model],
        "untuned": [hone, "run", "untuned.so", "--print-time", "--json"],
        "tuned": [hone, "run", "tuned.so", "--print-time", "--json"],
    }
    times: dict[str, list[float]] = {side: [] for side in commands}
    errors = []
    for index in range(args.rounds):
        data = ["--inputs", images[index % len(images)], "--repeat", "100", *threads]
        for side in commands if index % 2 == 0 else reversed(commands):
            finished = run([*commands[side], *data, "--output", f"{side}.npz"], work)
            times[side].append(finished.report["median_ms"])
        for side in ("untuned", "tuned"):
            errors.append(relative_error(work / f"{side}.npz", work / "peer.npz"))
    if not all(error <= MAX_ERROR for error in errors):
        sys.exit(f"{name}: the outputs differ from ONNX Runtime's by {errors}")
    return [
        name,
        f"{statistics.median(times['peer']):.2f}",
        ratio(times["peer"], times["untuned"]),
        ratio(times["peer"], times["tuned"]),
        ratio(times["untuned"], times["tuned"]),
        f"{max(errors):.1e}",
        f"{tuned.report['trials_per_second']:.0f}",
        f"{compiled.seconds:.1f} s, {compiled.peak_megabytes:.0f} MB",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder with hone")
    parser.add_argument("--folder", type=Path, required=True, help="what export_models.py wrote")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--target", default="native")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--time-budget", default="60s")
    parser.add_argument("--rounds", type=int, default=8)
    args = parser.parse_args()
    print("| " + " | ".join(COLUMNS) + " |\n" + "| --- " * len(COLUMNS) + "|", flush=True)
    for name in args.models:
        # A new folder, so that each model starts with an empty log.
        with tempfile.TemporaryDirectory() as work:
            print("| " + " | ".join(measure(name, args, Path(work))) + " |", flush=True)


if __name__ == "__main__":
    main()
