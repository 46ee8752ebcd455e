"""Tunes a model with MetaSchedule, and finds how long hone needs to pass its latency."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from modules import compile_module, module_command, tune
from peers import TITLES, TVM_LAYOUTS
from racing import ModelError, print_row, ratio
from results import FASTEST, TUNED, ratios, series, side_name
from rounds import add_race_arguments, race
from subjects import Subject
from tables import print_head

BUDGETS = ["5s", "10s", "15s", "30s", "60s", "120s"]


def attempt(subject: Subject, budget: str | None, args: argparse.Namespace, work: Path) -> bool:
    """Tunes from an empty log, races TVM and prints a row. Returns whether hone won every round."""
    log, seconds = None, 0.0
    if budget:
        log, report = tune(subject, budget, work, args, work)
        seconds = report["wall_seconds"]
    seconds += compile_module(subject, TUNED, log, args, work).seconds
    sides = race(subject, {TUNED: module_command(TUNED, args)}, args.peers, args, work)
    for peer in args.peers:
        if "failure" in sides[peer]:
            raise ModelError(f"{TITLES[peer]} cannot run it: {sides[peer]['failure']}")
    model = {"sides": {name: sides[name] for name in [*args.peers, TUNED]}}
    best = side_name(model, FASTEST)
    effort = "{seconds:.0f} s, {trials} trials".format(**sides[best]["conversion"])
    ours, theirs = series(model, TUNED), series(model, best)
    latencies = [f"{statistics.median(times):.2f}" for times in (ours, theirs)]
    rival = f"{TVM_LAYOUTS[best]}, {effort}"
    print_row([budget or "untuned", f"{seconds:.1f} s", *latencies, ratio(theirs, ours), rival])
    passed = min(ratios(model, best, TUNED)) > 1
    if passed:
        print(f"\nhone passes MetaSchedule after {seconds:.1f} s.")
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="NAME.onnx, with its inputs in NAME.npz")
    add_race_arguments(parser)
    parser.add_argument(
        "--minutes", dest="tvm_minutes", type=float, default=30, help="for each of --peers"
    )
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=TVM_LAYOUTS,
        default=list(TVM_LAYOUTS),
        help="tvm is in NHWC. hone must pass the faster",
    )
    args = parser.parse_args()
    model = args.model.resolve()
    subject = Subject(model.stem, model, [model.with_suffix(".npz")])
    print_head(["Budget", "Tune and compile", "hone, ms", "TVM, ms", "Over TVM", "TVM's best"])
    with tempfile.TemporaryDirectory() as work:
        try:
            if not any(attempt(subject, budget, args, Path(work)) for budget in [None, *BUDGETS]):
                print(f"\nhone does not pass MetaSchedule with a budget of {BUDGETS[-1]}.")
        except (ModelError, OSError) as error:
            sys.exit(f"{subject.name} failed: {error}")


if __name__ == "__main__":
    main()
