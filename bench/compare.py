"""Tunes each model, and times it beside ONNX Runtime: alternating, each in its own process."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from racing import Command, Finished, ModelError, check_outputs, play_round, print_row, ratio, run
from subjects import Subject, find_subjects

MAX_RELATIVE_ERROR = 1e-4
MIN_ROUNDS = 2
PEER = "peer"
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


def race(
    commands: dict[str, Command], inputs: list[Path], args: argparse.Namespace, work: Path
) -> tuple[dict[str, list[float]], float]:
    """Returns each side's median milliseconds in each round, and the largest error."""
    errors: list[float] = []

    def play(index: int, repeat: int) -> dict[str, Finished]:
        finished = play_round(commands, index, inputs[index % len(inputs)], repeat, work)
        errors.extend(
            check_outputs(side, PEER, MAX_RELATIVE_ERROR, work) for side in commands if side != PEER
        )
        return finished

    # A first round shows what loading and one run cost. Loading gets at most half of the time.
    probe = play(0, 1).values()
    loading = sum(finished.seconds for finished in probe)
    latency = sum(finished.report["median_ms"] for finished in probe) / 1e3
    rounds = min(args.rounds, max(MIN_ROUNDS, int(args.seconds / 2 / loading)))
    repeat = min(args.repeat, max(1, int((args.seconds / rounds - loading) / latency)))
    played = [play(index, repeat) for index in range(rounds)]
    times = {side: [each[side].report["median_ms"] for each in played] for side in commands}
    return times, max(errors)


def measure(subject: Subject, args: argparse.Namespace, work: Path) -> dict[str, str]:
    """Returns the cells of a row, by column."""
    hone = args.bin.resolve() / "hone"
    inputs = subject.input_files(work)
    threads = ["--threads", str(args.threads)]
    flags: Command = [subject.model, "--json", "--target", args.target, *threads]
    compiled = run("compile", [hone, "compile", *flags, "-o", "untuned.so"], work)
    cells = {"Compile": f"{compiled.seconds:.1f} s, {compiled.peak_megabytes:.0f} MB"}
    sides = ["untuned"]
    if not args.no_tune:
        tuned = run("tune", [hone, "tune", *flags, "--time-budget", args.time_budget], work)
        run("tuned compile", [hone, "compile", *flags, "--require-tuned", "-o", "tuned.so"], work)
        cells["Trials a second"] = f"{tuned.report['trials_per_second']:.0f}"
        sides.append("tuned")

    peer_script = Path(__file__).resolve().parent / "run_onnxruntime.py"
    commands: dict[str, Command] = {PEER: [sys.executable, peer_script, subject.model, *threads]}
    for side in sides:
        commands[side] = [hone, "run", f"{side}.so", "--print-time", "--json", *threads]
    times, error = race(commands, inputs, args, work)
    peer_ms = statistics.median(times[PEER])
    cells["ONNX Runtime, ms"] = f"{peer_ms:.{3 if peer_ms < 1 else 2}f}"
    cells["Untuned"] = ratio(times[PEER], times["untuned"])
    cells["Error"] = f"{error:.1e}"
    if not args.no_tune:
        cells["Tuned"] = ratio(times[PEER], times["tuned"])
        cells["Tuned over untuned"] = ratio(times["untuned"], times["tuned"])
    return cells


def parse_arguments() -> tuple[argparse.Namespace, list[Subject]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder with hone")
    parser.add_argument(
        "--folder",
        type=Path,
        nargs="+",
        required=True,
        help="what an exporter wrote, or models in ONNX's test-folder layout",
    )
    parser.add_argument("--models", nargs="+", help="default: all in the folders")
    parser.add_argument("--target", default="native")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--time-budget", default="60s", help="for tuning each model")
    parser.add_argument("--no-tune", action="store_true")
    parser.add_argument("--seconds", type=float, default=10, help="for timing each model")
    parser.add_argument("--rounds", type=int, default=8, help="at most")
    parser.add_argument("--repeat", type=int, default=1000, help="runs in a round, at most")
    args = parser.parse_args()
    subjects = [subject for folder in args.folder for subject in find_subjects(folder.resolve())]
    names = [subject.name for subject in subjects]
    if not subjects:
        parser.error("the folders have no models")
    if unknown := set(args.models or []) - set(names):
        parser.error(f"no model is called {', '.join(sorted(unknown))}. Use {', '.join(names)}")
    return args, [subject for subject in subjects if subject.name in (args.models or names)]


def main() -> None:
    args, subjects = parse_arguments()
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    failed = []
    for subject in subjects:
        # A new folder, so that each model starts with an empty log.
        with tempfile.TemporaryDirectory() as work:
            try:
                cells = measure(subject, args, Path(work))
            except (ModelError, OSError) as error:
                cells = {"Error": f"FAILED: {error}"}
                failed.append(subject.name)
        print_row([subject.name, *(cells.get(column, "") for column in COLUMNS[1:])])
    if failed:
        sys.exit(f"{len(failed)} of {len(subjects)} models failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
