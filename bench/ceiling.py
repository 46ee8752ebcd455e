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


def output_extent(conv: dict[str, str], axis: int) -> int:
    """A SPEC gives one number for both axes or one for each, and pads also for each end."""

    def numbers(key: str, default: str) -> list[int]:
        return [int(each) for each in conv.get(key, default).split("x")] * 4

    pads = numbers("pad", "0")
    span = (numbers("kernel", "1")[axis] - 1) * numbers("dilation", "1")[axis] + 1
    room = int(conv["hw"[axis]]) + pads[axis] + pads[axis + 2] - span
    return room // numbers("stride", "1")[axis] + 1


def layer_demands(workload: str, schedule: str) -> tuple[float, float]:
    """Returns the FLOPs that a layer executes, and the bytes of its weights as the model has them.

    Of Winograd, only the products count, and as if no tile hung over the border. So work that the
    schedule adds, in transforms, padding or larger weights, lowers its share. Paired terms count as
    the multiply-adds that they replace, so they can pass the ceiling.
    """
    conv = fields(workload)
    if not {"c", "k", "kernel"} <= conv.keys():
        return 0, 0
    window = [int(extent) for extent in conv["kernel"].split("x")]
    strides = [int(stride) for stride in conv.get("stride", "1").split("x")] * 2
    weights = int(conv["k"]) * int(conv["c"]) // int(conv.get("groups", 1)) * math.prod(window)
    flops = 2.0 * weights * int(conv.get("n", 1)) * output_extent(conv, 0) * output_extent(conv, 1)
    template, _, text = schedule.partition(":")
    if template == "winograd":
        for extent, stride, knob in zip(window, strides, ("tile_h", "tile_w"), strict=False):
            tile = int(fields(text).get(knob, 1))
            flops *= stride * (tile + math.ceil(extent / stride) - 1) / (tile * extent)
    return flops, FLOAT_BYTES * weights


def demands(kernel: dict[str, Any]) -> tuple[float, float]:
    """A chain lists its layers' workloads, and their schedules after its own."""
    workloads = kernel["workload"].split("; ")
    schedules = kernel["schedule"].split("; ")[-len(workloads) :]
    layers = list(map(layer_demands, workloads, schedules))
    return sum(flops for flops, _ in layers), sum(size for _, size in layers)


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
