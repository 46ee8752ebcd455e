"""Runs the sides of a comparison in their own processes, checks them, and prints the ratios."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

MAX_ABSOLUTE_ERROR = 1e-6

Command = list[str | Path]


class ModelError(Exception):
    """Ends one model's measurement, and not the run."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


@dataclass
class Finished:
    report: dict[str, Any]
    seconds: float
    peak_megabytes: float


def run(step: str, command: Command, folder: Path) -> Finished:
    """Runs a command that prints JSON. Its peak memory is that of its largest process."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        child = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=errors)
        assert child.stdout is not None
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            errors.seek(0)
            log = errors.read()
            last_line = log.strip().rpartition("\n")[2]
            code = os.waitstatus_to_exitcode(status)
            raise ModelError(f"{step} ended with {code}: {last_line or output.decode()}", log)
    return Finished(json.loads(output), time.perf_counter() - start, usage.ru_maxrss / 1024)


def check_outputs(side: str, reference: str, tolerance: float, work: Path) -> float:
    """Returns the largest relative L2 error, against the reference's outputs."""
    actual, expected = np.load(work / f"{side}.npz"), np.load(work / f"{reference}.npz")
    if set(actual) != set(expected):
        raise ModelError(f"{side} has {len(actual)} outputs, not {len(expected)}")
    largest = 0.0
    for key, wanted in expected.items():
        got = actual[key]
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            raise ModelError(
                f"{side} {key} is {got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}"
            )
        if np.array_equal(got, wanted):
            continue
        if wanted.dtype.kind != "f":
            raise ModelError(f"{side} {key} differs in {np.sum(got != wanted)} whole numbers")
        exact = wanted.astype(np.float64)
        with np.errstate(divide="ignore", invalid="ignore"):
            error = float(np.linalg.norm(got - exact) / np.linalg.norm(exact))
            near = np.max(np.abs(got - exact)) <= MAX_ABSOLUTE_ERROR
        if error <= tolerance:
            largest = max(largest, error)
        elif not near:
            raise ModelError(f"{side} {key} has a relative error of {error:.1e}")
    return largest


def play_round(
    commands: dict[str, Command], index: int, inputs: Path, repeat: int, work: Path
) -> dict[str, Finished]:
    """Runs each side once, in the other order every other round. Each leaves SIDE.npz."""
    flags: Command = ["--inputs", inputs, "--repeat", str(repeat)]
    return {
        side: run(f"{side} run", [*commands[side], *flags, "--output", f"{side}.npz"], work)
        for side in (commands if index % 2 == 0 else reversed(commands))
    }


def ratio(slower: list[float], faster: list[float]) -> str:
    """The median and the range of the rounds' ratios."""
    ratios = [a / b for a, b in zip(slower, faster, strict=True)]
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"


def print_row(cells: list[str]) -> None:
    escaped = (" ".join(cell.split()).replace("|", "\\|") for cell in cells)
    print("| " + " | ".join(escaped) + " |", flush=True)
