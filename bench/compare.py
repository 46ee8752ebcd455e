"""Tunes each model, and times it beside its peers: alternating, each in its own process."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from ceiling import measure_ceiling, profile_layers
from modules import compile_module, module_command, tune
from peers import REFERENCE, TITLES, script
from racing import ModelError, ratio
from results import HONE, LONG, TUNED, UNTUNED, Model, series, side_name
from rounds import add_race_arguments, race
from subjects import Subject, find_subjects
from tables import print_results


def measure(
    subject: Subject, ceiling: dict[str, float], args: argparse.Namespace, work: Path
) -> Model:
    compiled = compile_module(subject, UNTUNED, None, args, work)
    model: Model = {
        "compile": {"seconds": compiled.seconds, "peak_megabytes": compiled.peak_megabytes}
    }
    modules = {UNTUNED: module_command(UNTUNED, args)}
    for side, budget in {TUNED: args.time_budget, LONG: args.long_budget}.items():
        if budget and not args.no_tune:
            log, report = tune(subject, budget, args.records or work, args, work)
            built = compile_module(subject, side, log, args, work).report
            search = {key: built[key] for key in ("tuned_layers", "layers")}
            model.setdefault("search", search | {"trials_per_second": report["trials_per_second"]})
            modules[side] = module_command(side, args)
    model["sides"] = race(subject, modules, args.peers, args, work)
    if ceiling:
        inputs = subject.input_files(work)[0]
        model["layers"] = profile_layers(side_name(model, HONE), inputs, ceiling, args, work)
    return model


def reshaped(subject: Subject, args: argparse.Namespace) -> Subject:
    """The same architecture, exported again at --batch and --image, now or before."""
    folder = args.cache.resolve() / f"batch{args.batch}-image{args.image or 'usual'}"
    model, inputs = folder / f"{subject.name}.onnx", folder / f"{subject.name}.npz"
    if not (model.exists() and inputs.exists()):
        flags = ["--folder", str(folder), "--models", subject.name, "--batch", str(args.batch)]
        flags += ["--image", str(args.image)] if args.image else []
        if subprocess.run([*script("export_models"), *flags], stdout=sys.stderr).returncode:
            raise ModelError("it cannot be exported at this --batch and --image")
    return Subject(subject.name, model, [inputs])


def parse_arguments() -> tuple[argparse.Namespace, list[Subject]]:
    parser = argparse.ArgumentParser(description=__doc__)
    add_race_arguments(parser)
    parser.add_argument(
        "--folder",
        type=Path,
        nargs="+",
        required=True,
        help="what an exporter wrote, or models in ONNX's test-folder layout",
    )
    parser.add_argument("--models", nargs="+", help="default: all in the folders")
    parser.add_argument("--batch", type=int, default=1, help="for export_models.py's models")
    parser.add_argument("--image", type=int, help="their height and width")
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=TITLES,
        default=["openvino", "ncnn", "tvm"],
        help="ONNX Runtime always runs: its outputs are the reference. tvm is in NHWC",
    )
    parser.add_argument("--tvm-minutes", type=float, default=5, help="for tuning each model")
    parser.add_argument("--time-budget", default="60s", help="for hone's tuning of each model")
    tuning = parser.add_mutually_exclusive_group()
    tuning.add_argument("--long-budget", help="also tune for this long, such as 10m, and compare")
    tuning.add_argument("--no-tune", action="store_true")
    parser.add_argument("--records", type=Path, help="keep tuning logs here, and reuse them")
    parser.add_argument("--layers", action="store_true", help="each layer's share of the ceiling")
    parser.add_argument("--json", type=Path, default=Path("build/bench.json"), help="the results")
    args = parser.parse_args()
    args.peers = list(dict.fromkeys([REFERENCE, *args.peers]))
    if min(args.rounds, args.repeat, args.threads, args.batch) < 1:
        parser.error("--rounds, --repeat, --threads and --batch must be 1 or more")
    subjects = [subject for folder in args.folder for subject in find_subjects(folder.resolve())]
    names = [subject.name for subject in subjects]
    if not subjects:
        parser.error("the folders have no models")
    if unknown := set(args.models or []) - set(names):
        parser.error(f"no model is called {', '.join(sorted(unknown))}. Use {', '.join(names)}")
    return args, [subject for subject in subjects if subject.name in (args.models or names)]


def main() -> None:
    args, subjects = parse_arguments()
    ceiling = measure_ceiling(args) if args.layers else {}
    models: list[Model] = []
    settings = {key: value for key, value in vars(args).items() if not isinstance(value, Path)}
    del settings["folder"]
    results = {"settings": settings, "ceiling": ceiling, "models": models}
    args.json.parent.mkdir(parents=True, exist_ok=True)
    for subject in subjects:
        with tempfile.TemporaryDirectory() as work:
            try:
                shaped = reshaped(subject, args) if args.batch > 1 or args.image else subject
                model = measure(shaped, ceiling, args, Path(work))
                outcome = f"{ratio(series(model, REFERENCE), series(model, HONE))} ONNX Runtime"
            except (ModelError, OSError) as error:
                model, outcome = {"failure": str(error)}, f"FAILED: {error}"
        print(f"{subject.name}: {outcome}", file=sys.stderr)
        models.append({"name": subject.name, **model})
        # After each model, so that an interrupted run keeps what it has measured.
        args.json.write_text(json.dumps(results, indent=1))
    print_results(results)
    if failed := [model["name"] for model in models if "failure" in model]:
        sys.exit(f"{len(failed)} of {len(subjects)} models failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
