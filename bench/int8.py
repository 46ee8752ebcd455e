"""Races hone's int8 against ONNX Runtime's, OpenVINO's and its own float32, and checks it."""

import argparse
import json
import math
import sys
import tempfile
from pathlib import Path

import numpy as np

from int8_checks import largest_step, logits_error, quantize_with_onnxruntime
from modules import compile_module, module_command, tune
from peers import REFERENCE, fingerprint
from racing import ModelError, check_outputs, run
from results import HONE, TUNED, UNTUNED, Model
from rounds import add_race_arguments, race
from subjects import Subject, find_subjects
from tables import median_column, print_table, ratio_column, text_column
from zoo.photographs import crops

FLOAT = "fp32"
SAMPLES = 32
METHODS = ("minmax", "percentile", "entropy")


def build(subject: Subject, side: str, args: argparse.Namespace, work: Path) -> None:
    log = None
    if not args.no_tune:
        log, _ = tune(subject, args.time_budget, args.records or work, args, work)
    compile_module(subject, side, log, args, work)


def quantized(subject: Subject, method: str, samples: np.ndarray, cache: Path) -> Path:
    """The model after ONNX Runtime's quantiser, now or before."""
    path = cache.resolve() / f"{subject.name}-int8-{fingerprint(subject.model, method)}.onnx"
    if not path.exists():
        quantize_with_onnxruntime(subject.model, samples, method, path)
    return path


def measure(subject: Subject, samples: np.ndarray, args: argparse.Namespace, work: Path) -> Model:
    np.savez(work / "sample.npz", data=samples[:1])
    model = quantized(subject, METHODS[0], samples, args.cache)
    int8 = Subject(f"{subject.name}-int8", model, [work / "sample.npz"])
    side = UNTUNED if args.no_tune else TUNED
    build(int8, side, args, work)
    build(subject, FLOAT, args, work)
    modules = {name: module_command(name, args) for name in (side, FLOAT)}
    # One rounding the other way soon becomes many, so right answers differ as much as int8 errs.
    sides = race(int8, modules, ["openvino"], args, work, tolerance=math.inf)
    errors = {name: check_outputs(name, FLOAT, math.inf, work) for name in (side, REFERENCE)}
    if errors[side] > 2 * errors[REFERENCE]:
        raise ModelError(f"the errors against float32 are {errors}")
    steps, share = largest_step(model, samples[:1], args.bin.resolve() / "hone", work)
    if steps > 1:
        raise ModelError(f"a layer is {steps} steps from its definition")
    return {"sides": sides, "layers": {"steps": steps, "share": share}}


def compare_quantizers(
    subject: Subject, samples: np.ndarray, args: argparse.Namespace, work: Path
) -> Model:
    np.savez(work / "samples.npz", data=samples)
    others = crops(SAMPLES, samples.shape[-1], seed=2)
    model: Model = {}
    for method in METHODS:
        command = [args.bin.resolve() / "hone", "quantize", subject.model, "--json"]
        command += ["--calibration", "samples.npz", "--method", method, "--output", "own.onnx"]
        seconds = run("quantize", command, work).seconds
        peer = quantized(subject, method, samples, args.cache)
        model[method] = {
            "own": logits_error(work / "own.onnx", subject.model, others),
            "peer": logits_error(peer, subject.model, others),
            "seconds": seconds,
        }
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_race_arguments(parser)
    parser.add_argument("--folder", type=Path, required=True, help="what export_models.py wrote")
    parser.add_argument("--models", nargs="+", help="default: all in the folder")
    parser.add_argument("--time-budget", default="60s", help="for hone's tuning of each model")
    parser.add_argument("--no-tune", action="store_true")
    parser.add_argument("--records", type=Path, help="keep tuning logs here, and reuse them")
    parser.add_argument("--accuracy", action="store_true", help="compare the quantisers instead")
    parser.add_argument("--json", type=Path, default=Path("build/int8.json"), help="the results")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    models: list[Model] = []
    for subject in find_subjects(args.folder.resolve()):
        if args.models and subject.name not in args.models:
            continue
        samples = crops(SAMPLES, np.load(subject.inputs[0])["data"].shape[-1], seed=1)
        with tempfile.TemporaryDirectory() as work:
            task = compare_quantizers if args.accuracy else measure
            models.append({"name": subject.name, **task(subject, samples, args, Path(work))})
        print(f"{subject.name} is done", file=sys.stderr)
        args.json.write_text(json.dumps({"models": models}, indent=1))

    columns = [
        median_column("hone, ms", HONE),
        median_column("ONNX Runtime, ms", REFERENCE),
        ratio_column("Over ONNX Runtime", REFERENCE, HONE),
        ratio_column("Over OpenVINO", "openvino", HONE),
        ratio_column("Over hone's fp32", FLOAT, HONE),
        text_column("Codes that are one step off", "layers", "{share:.4%}"),
    ]
    if args.accuracy:
        cell = "{own:.4f} in {seconds:.0f} s, against {peer:.4f}"
        columns = [text_column(method, method, cell) for method in METHODS]
    print_table(columns, models)


if __name__ == "__main__":
    main()
