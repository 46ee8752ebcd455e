"""Times hone's modules and the peers in alternating rounds, and checks every output."""

import argparse
import time
from pathlib import Path
from typing import Any

from peers import REFERENCE, TITLES, prepare
from racing import Command, ModelError, check_outputs, play_round
from subjects import Subject

MAX_RELATIVE_ERROR = 1e-4
MIN_ROUNDS = 3
# NumPy's own threads would spin on the cores for a while after its import.
QUIET_START = ["env", "OPENBLAS_NUM_THREADS=1"]
MEASURES = ("median_ms", "load_ms", "peak_megabytes")

# A side's results: each of MEASURES as a list by round, "error" and "version"; or "failure".
Side = dict[str, Any]


def add_race_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--bin", type=Path, required=True, help="the folder with hone")
    parser.add_argument("--target", default="native", help="x86-64-v3 holds OpenVINO and TVM too")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--seconds", type=float, default=20, help="for timing each model, with loading"
    )
    parser.add_argument("--rounds", type=int, default=8, help="at most")
    parser.add_argument("--repeat", type=int, default=1000, help="runs in a round, at most")
    parser.add_argument(
        "--cache",
        type=Path,
        default=Path("build/bench-cache"),
        help="keeps ncnn's conversions and TVM's tuned modules",
    )


def race(
    subject: Subject,
    modules: dict[str, Command],
    peers: list[str],
    args: argparse.Namespace,
    work: Path,
    tolerance: float = MAX_RELATIVE_ERROR,
) -> dict[str, Side]:
    """A peer that fails drops out. A failure of hone or of the reference is the model's."""
    inputs = subject.input_files(work)
    commands: dict[str, Command] = {}
    sides: dict[str, Side] = {}

    def drop(name: str, error: ModelError) -> None:
        if name == REFERENCE or name not in TITLES:
            raise error
        commands.pop(name, None)
        sides[name] = {"failure": str(error)}

    for peer in dict.fromkeys([REFERENCE, *peers]):
        try:
            commands[peer], conversion = prepare(peer, subject.model, inputs[0], args)
            sides[peer] = {"conversion": conversion}
        except ModelError as error:
            drop(peer, error)
    commands |= modules

    # Half of the time is for the runs. Where loading takes more than the rest, rounds are fewer.
    turn = ["--seconds", str(args.seconds / 2 / args.rounds / len(commands))]
    deadline = time.monotonic() + args.seconds
    for index in range(args.rounds):
        if index >= MIN_ROUNDS and time.monotonic() > deadline:
            break
        for name in list(commands)[:: -1 if index % 2 else 1]:
            try:
                alone = {name: [*QUIET_START, *commands[name], *turn]}
                finished = play_round(alone, index, inputs[index % len(inputs)], args.repeat, work)
            except ModelError as error:
                drop(name, error)
                continue
            side, report = sides.setdefault(name, {}), finished[name].report
            side["version"] = report["version"]
            for measure in MEASURES:
                side.setdefault(measure, []).append(report[measure])
        for name in list(commands):
            try:
                found = check_outputs(name, REFERENCE, tolerance, work)
                sides[name]["error"] = max(found, sides[name].get("error", 0))
            except ModelError as error:
                drop(name, error)
    return sides
