"""Tunes a net on a GPU, checks it, and times it beside cuDNN."""

import argparse
import itertools
import statistics
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nets import INPUT, NETS, to_onnx
from racing import Command, ModelError, check_outputs, play_round, print_row, ratio, run

# Relative L2 error, as in `hone run --check`.
TOLERANCES = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 1e-2}
# The most that tuned ResNet-50 may take at batch 1, over cuDNN's time.
GOALS = {"resnet50-1x224-fp32": 1.0, "resnet50-1x224-fp16": 1.25}
LAYOUTS: dict[str, Command] = {"nchw": [], "channels-last": ["--channels-last"]}
MOST_PROFILED_RUNS = 100
COLUMNS = [
    "Model",
    "Peer, ms",
    "Untuned, ms",
    "Tuned, ms",
    "Untuned over peer",
    "Tuned over peer",
    "Error",
    "Goal",
]

Result = dict[str, Any]


@dataclass(frozen=True)
class Case:
    net: str
    batch: int
    image: int
    precision: str

    @property
    def name(self) -> str:
        return f"{self.net}-{self.batch}x{self.image}-{self.precision}"

    def records(self, args: argparse.Namespace) -> Path:
        return Path(args.output, f"{self.name}.records.json")

    def hone(self, verb: str, args: argparse.Namespace) -> Command:
        flags = ["--target", args.target, "--precision", self.precision]
        return [args.bin / "hone", verb, "model.onnx", "--json", *flags]

    def write(self, work: Path) -> None:
        """Leaves model.onnx and inputs.npz."""
        shape = [self.batch, 3, self.image, self.image]
        (work / "model.onnx").write_bytes(to_onnx(NETS[self.net](), shape))
        inputs: dict[str, Any] = {INPUT: np.random.default_rng(2).standard_normal(shape, "f")}
        np.savez(work / "inputs.npz", **inputs)

    def compile(self, args: argparse.Namespace, work: Path) -> list[str]:
        """Leaves SIDE.so for each side that it returns: untuned, and tuned if there are records."""
        sources: dict[str, Command] = {"untuned": ["--no-records"]}
        if self.records(args).exists():
            sources["tuned"] = ["--tuning-records", self.records(args)]
        for side, source in sources.items():
            run(f"{side} compile", [*self.hone("compile", args), *source, "-o", f"{side}.so"], work)
        return list(sources)


def cases(args: argparse.Namespace) -> list[Case]:
    choices = itertools.product(args.models, args.batch, [args.image], args.precision)
    return list(itertools.starmap(Case, choices))


def choose_peer(case: Case, args: argparse.Namespace, work: Path, result: Result) -> Command:
    """Returns the command for the faster layout, and leaves the right answer in exact.npz."""
    script: Command = [sys.executable, Path(__file__).with_name("run_pytorch.py"), case.net]
    # On the CPU, where fp32 cannot be TF32 in disguise.
    play_round({"exact": [*script, "--device", "cpu"]}, 0, work / "inputs.npz", 1, work)
    device = "cuda" if args.target == "cuda" else "any"
    peers: dict[str, Command] = {
        layout: [*script, "--device", device, "--precision", case.precision, *flags]
        for layout, flags in LAYOUTS.items()
    }
    played = play_round(peers, 0, work / "inputs.npz", args.repeat, work)
    result["layouts"] = {layout: finished.report for layout, finished in played.items()}
    layout = result["layout"] = min(played, key=lambda each: played[each].report["median_ms"])
    return peers[layout]


def measure(case: Case, args: argparse.Namespace, work: Path, result: Result) -> None:
    """Fills in `result` as it goes, so that a failure keeps what came before it."""
    case.write(work)
    # The peer is first, so that a fault in it costs no tuning time.
    commands = {"peer": choose_peer(case, args, work, result)}
    if not args.no_tune:
        # With an empty log and export, the result owes nothing to an earlier run.
        case.records(args).unlink(missing_ok=True)
        flags: Command = ["--time-budget", f"{args.seconds}s", "--output", case.records(args)]
        result["tuning"] = run("tune", [*case.hone("tune", args), *flags], work).report
    sides = case.compile(args, work)
    for side in sides:
        commands[side] = [args.bin / "hone", "run", f"{side}.so", "--print-time", "--json"]

    times = result["ms"] = {side: list[float]() for side in commands}
    errors = result["errors"] = dict.fromkeys(commands, 0.0)
    for index in range(args.rounds):
        played = play_round(commands, index, work / "inputs.npz", args.repeat, work)
        for side, finished in played.items():
            times[side].append(finished.report["median_ms"])
            error = check_outputs(side, "exact", TOLERANCES[case.precision], work)
            errors[side] = max(errors[side], error)

    profiling = {side: [*commands[side], "--profile"] for side in sides}
    repeat = min(args.repeat, MOST_PROFILED_RUNS)
    played = play_round(profiling, 0, work / "inputs.npz", repeat, work)
    result["profiles"] = {side: finished.report["profile"] for side, finished in played.items()}
    if case.name in GOALS and "tuned" in sides and result["layouts"][result["layout"]]["on_gpu"]:
        over = statistics.median(a / b for a, b in zip(times["tuned"], times["peer"], strict=True))
        result["goal"] = (
            f"{GOALS[case.name]:.2f}x: {'missed' if over > GOALS[case.name] else 'met'}"
        )


def print_profile(name: str, result: Result, count: int) -> None:
    side, kernels = list(result["profiles"].items())[-1]
    peer = result["layouts"][result["layout"]]["peer"]
    print(f"\n{name}, beside {peer}, {result['layout']}.")
    total = sum(kernel["ms"] for kernel in kernels)
    print(f"The slowest of {len(kernels)} {side} kernels, which take {total:.3f} ms one by one:\n")
    print_row(["Kernel", "us", "GFLOPS", "Workload", "Schedule"])
    print_row(["---"] * 5)
    for kernel in sorted(kernels, key=lambda each: -each["ms"])[:count]:
        speed = [f"{1e3 * kernel['ms']:.1f}", f"{kernel['gflops']:.0f}"]
        print_row([kernel["name"], *speed, kernel["workload"], kernel["schedule"]])


def print_summary(results: dict[str, Result]) -> None:
    print()
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    for name, result in results.items():
        cells = {"Model": name, "Goal": result.get("goal", "")}
        if result["outcome"] == "failed":
            cells["Error"] = f"FAILED: {result['reason']}"
        else:
            cells["Error"] = f"{max(result['errors'][side] for side in result['profiles']):.1e}"
            for side, times in result["ms"].items():
                cells[f"{side.title()}, ms"] = f"{statistics.median(times):.3f}"
                cells[f"{side.title()} over peer"] = ratio(times, result["ms"]["peer"])
        print_row([cells.get(column, "") for column in COLUMNS])


def time_nets(args: argparse.Namespace) -> Iterator[tuple[str, Result]]:
    results: dict[str, Result] = {}
    for case in cases(args):
        print(f"timing {case.name}", file=sys.stderr)
        result = results[case.name] = {"outcome": "passed", "target": args.target}
        with tempfile.TemporaryDirectory() as work:
            try:
                measure(case, args, Path(work), result)
                print_profile(case.name, result, args.kernels)
            except ModelError as error:
                result.update(outcome="failed", reason=str(error), log=error.log)
        yield case.name, result
        # At once, in case the command is cut short during the next case.
        print_summary({case.name: result})
    if len(results) > 1:
        print_summary(results)
