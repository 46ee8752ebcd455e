"""Measures the hardware's ceiling, and each layer's share of it."""

import argparse
import math
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from ceiling_loops import SOURCE
from modules import hone
from racing import Command, run

FLOAT_BYTES = 4
PROFILED_RUNS = 30


def measure_ceiling(args: argparse.Namespace) -> dict[str, float]:
    """Returns "gflops" and "gigabytes_per_second", for all the threads together."""
    machine = args.target if args.target.startswith("x86-64") else "native"
    # A compiler that does not know the chip may otherwise split its multiply-adds or its vectors.
    flags = ["-O2", f"-march={machine}", "-mtune=generic", "-ffp-contract=fast", "-pthread"]
    with tempfile.TemporaryDirectory() as work:
        command = ["cc", *flags, "-x", "c", "-", "-o", "ceiling"]
        subprocess.run(command, input=SOURCE, text=True, cwd=work, check=True)
        return run("ceiling", ["./ceiling", str(args.threads)], Path(work)).report


def fields(text: str) -> dict[str, str]:
    return {key: value for key, _, value in (item.partition("=") for item in text.split(","))}


def demands(kernel: dict[str, Any]) -> tuple[float, float]:
    """Returns the FLOPs that a kernel executes, and the bytes of its weights as the model has them.

    Of Winograd, only the products count, and as if no tile hung over the border. So work that the
    schedule adds, in transforms, padding or larger weights, lowers its share.
    """
    flops = kernel["gflops"] * kernel["ms"] * 1e6
    conv = fields(kernel["workload"])
    if not {"c", "k", "kernel"} <= conv.keys():
        return flops, 0
    window = [int(extent) for extent in conv["kernel"].split("x")]
    template, _, text = kernel["schedule"].partition(":")
    if template == "winograd":
        knobs = fields(text)
        for extent, knob in zip(window, ("tile_h", "tile_w"), strict=True):
            tile = int(knobs.get(knob, 1))
            flops *= (tile + extent - 1) / (tile * extent)
    weights = int(conv["k"]) * int(conv["c"]) // int(conv.get("groups", 1)) * math.prod(window)
    return flops, FLOAT_BYTES * weights


def profile_layers(
    side: str, inputs: Path, ceiling: dict[str, float], args: argparse.Namespace, work: Path
) -> list[dict[str, Any]]:
    """Returns the profile's kernels, each with its "floor_ms" and what it is "bound" by."""
    flags: Command = ["--profile", "--inputs", inputs]
    flags += ["--repeat", str(min(args.repeat, PROFILED_RUNS))]
    profiled = run("profile", [*hone("run", Path(f"{side}.so"), args), *flags], work)
    layers = []
    for kernel in profiled.report["profile"]:
        flops, weight_bytes = demands(kernel)
        floor, bound = max(
            (flops / ceiling["gflops"] / 1e6, "arithmetic"),
            (weight_bytes / ceiling["gigabytes_per_second"] / 1e6, "weights"),
        )
        layers.append(kernel | {"floor_ms": floor, "bound": bound if floor else ""})
    return layers
