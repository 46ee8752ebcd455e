"""The runtimes that hone races, and the command that runs a model in each."""

import argparse
import hashlib
import importlib.metadata
import json
import shutil
import sys
from pathlib import Path
from typing import Any

from racing import Command, run

REFERENCE = "onnxruntime"
TITLES = {
    REFERENCE: "ONNX Runtime",
    "openvino": "OpenVINO",
    "ncnn": "ncnn",
    "tvm": "TVM",
    "tvm-nchw": "TVM NCHW",
}
TVM_LAYOUTS = {"tvm": "NHWC", "tvm-nchw": "NCHW"}
AVX2_TARGET = "x86-64-v3"


def script(name: str) -> Command:
    return [sys.executable, Path(__file__).resolve().parent / f"{name}.py"]


def fingerprint(model: Path, *settings: object) -> str:
    """Changes with the model's file and the settings, without reading half a gigabyte."""
    status = model.stat()
    text = repr((model.resolve(), status.st_size, status.st_mtime_ns, *settings))
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def convert(
    runtime: str, package: str, model: Path, inputs: Path, flags: Command, cache: Path
) -> tuple[Path, dict[str, Any]]:
    """Returns the folder that the runtime's converter filled, now or before, and its report."""
    key = fingerprint(model, importlib.metadata.version(package), flags)
    folder = cache.resolve() / f"{runtime}-{model.stem}-{key}"
    # The report is written last, so an interrupted conversion is done again.
    report = folder / "report.json"
    if not report.exists():
        print(f"Preparing {model} for {runtime}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        command = [*script(f"convert_{runtime}"), model, folder, "--inputs", inputs, *flags]
        report.write_text(json.dumps(run("conversion", command, folder).report))
    return folder, json.loads(report.read_text())


def prepare(
    peer: str, model: Path, inputs: Path, args: argparse.Namespace
) -> tuple[Command, dict[str, Any]]:
    """Returns the command that runs the model, and what its conversion or tuning reported."""
    threads: Command = ["--threads", str(args.threads)]
    runtime, environment = peer, []
    report: dict[str, Any] = {}
    if peer in TVM_LAYOUTS:
        runtime = "tvm"
        flags = [*threads, "--target", args.target, "--layout", TVM_LAYOUTS[peer]]
        flags += ["--minutes", f"{args.tvm_minutes:g}"]
        model, report = convert(runtime, "apache-tvm", model, inputs, flags, args.cache)
    elif peer == "ncnn":
        model, report = convert(runtime, "pnnx", model, inputs, [], args.cache)
    elif peer == "openvino" and args.target == AVX2_TARGET:
        environment = ["env", "ONEDNN_MAX_CPU_ISA=AVX2"]
    return [*environment, *script(f"run_{runtime}"), model, *threads], report
