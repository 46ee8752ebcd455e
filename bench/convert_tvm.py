"""Tunes a model with TVM's MetaSchedule, and leaves the module in a folder for run_tvm.py."""

import argparse
import json
import os
import platform
import sys
import time
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.ir.utils import derived_object
from tvm.relax.frontend.onnx import from_onnx
from tvm.s_tir import meta_schedule as ms
from tvm.s_tir.transform import RemoveWeightLayoutRewriteBlock
from tvm.support.popen_pool import PopenPoolExecutor, StatusKind
from tvm.target import codegen

from timing_loop import reserve_standard_output

# MetaSchedule's own batch, of 64 trials from a population of 512, would spend half an hour on
# visiting each task once. A smaller one leaves time to learn, and to return to the slow tasks.
MIN_BATCH, MAX_BATCH = 2, 64
POPULATION_PER_TRIAL = 8
SECONDS_PER_TRIAL = 0.5
VISITS_PER_TASK = 6
MIN_TRIAL_MS = 30
WORKER_TIMEOUT_SECONDS = 30
# TVM's workers leak memory.
BUILDS_PER_WORKER = 128
NO_LIMIT = 10**9
# MetaSchedule's only limit is a count of trials, so an error ends it. Only the text gets through.
OUT_OF_TIME = "the tuning budget is spent"


def deadline_callback(deadline: float, task_count: int) -> object:
    """Ends the search at the deadline, but not before each task has had a batch."""
    visited = set()

    def apply(_self: object, _scheduler: object, task: int, *_results: object) -> None:
        visited.add(task)
        if len(visited) == task_count and time.monotonic() > deadline:
            raise RuntimeError(OUT_OF_TIME)

    callback = type("Deadline", (ms.measure_callback.PyMeasureCallback,), {"apply": apply})
    return derived_object(callback)()


def skip_foreign_intrinsics() -> None:
    """MetaSchedule would spend 20 s of its budget on parsing the intrinsics of other devices."""
    other_cpu = "arm_cpu" if platform.machine() == "x86_64" else "x86"
    for device in ("cuda", "rocm", "hexagon", "riscv_cpu", other_cpu):
        name = f"tvm.s_tir.tensor_intrin.{device}"
        sys.modules[name] = ModuleType(name)


def build_candidate(job: tuple[object, object]) -> str:
    """As the default, less its import of those intrinsics. Returns the library's path."""
    module, target = job
    module = RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(module)
    return str(ms.builder.local_builder.default_export(tvm.build(module, target=target)))


def lasting_builder() -> object:
    """The default builder starts Python anew for each batch, which costs more than a small one."""
    pool = PopenPoolExecutor(
        os.cpu_count(), timeout=WORKER_TIMEOUT_SECONDS, maximum_process_uses=BUILDS_PER_WORKER
    )

    def build(_self: object, candidates: list[Any]) -> list[object]:
        jobs = [(candidate.mod, candidate.target) for candidate in candidates]
        return [
            ms.builder.BuilderResult(result.value, None)
            if result.status == StatusKind.COMPLETE
            else ms.builder.BuilderResult(None, str(result.value))
            for result in pool.map_with_error_catching(build_candidate, jobs)
        ]

    return derived_object(type("Builder", (ms.builder.PyBuilder,), {"build": build}))()


def fuse(args: argparse.Namespace) -> tuple[object, list[str]]:
    """Returns the fused module with its weights marked for prepacking, and the inputs' order."""
    model, arrays = onnx.load(args.model), np.load(args.inputs)
    names = [info.name for info in model.graph.input if info.name in arrays]
    module = from_onnx(model, {name: list(arrays[name].shape) for name in names})
    passes = relax.transform
    layouts = {"relax.nn.conv2d": ["NHWC", "HWIO"]} if args.layout == "NHWC" else {}
    steps = [
        passes.DecomposeOpsForInference(),
        passes.ConvertLayout(layouts),
        passes.CanonicalizeBindings(),
        relax.get_pipeline("zero"),
        passes.DeadCodeElimination(),
    ]
    module = tvm.transform.Sequential(steps)(module)
    # Without this attribute, no buffer is taken for a weight.
    module["main"] = module["main"].with_attr("num_input", len(names))
    return passes.AttachAttrLayoutFreeBuffers()(module), names


def tune(module: object, target: object, args: argparse.Namespace) -> dict[str, Any]:
    start, seconds, work = time.monotonic(), 60 * args.minutes, str(args.folder)
    found = ms.relax_integration.extract_tasks(module, target)
    batch = int(seconds / SECONDS_PER_TRIAL / VISITS_PER_TASK / len(found))
    batch = min(MAX_BATCH, max(MIN_BATCH, batch))
    strategy = ms.search_strategy.EvolutionarySearch(
        population_size=POPULATION_PER_TRIAL * batch, init_min_unmeasured=batch
    )
    tasks, weights = ms.relax_integration.extracted_tasks_to_tune_contexts(
        found, work, strategy=strategy
    )
    database = ms.database.JSONDatabase(work_dir=work)
    timing = ms.runner.EvaluatorConfig(number=1, min_repeat_ms=MIN_TRIAL_MS)
    callbacks = ms.measure_callback.MeasureCallback.create("default")
    try:
        ms.tune_tasks(
            tasks=tasks,
            task_weights=weights,
            work_dir=work,
            max_trials_global=NO_LIMIT,
            num_trials_per_iter=batch,
            builder=lasting_builder(),
            runner=ms.runner.LocalRunner(WORKER_TIMEOUT_SECONDS, evaluator_config=timing),
            database=database,
            measure_callbacks=[*callbacks, deadline_callback(start + seconds, len(tasks))],
        )
    except RuntimeError as error:
        if OUT_OF_TIME not in str(error):
            raise
    return {"seconds": time.monotonic() - start, "trials": len(database), "tasks": len(tasks)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--inputs", required=True, help="for their shapes")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--target", required=True, help="native, or a CPU by LLVM's name")
    parser.add_argument("--layout", choices=["NHWC", "NCHW"], required=True)
    parser.add_argument("--minutes", type=float, required=True)
    args = parser.parse_args()
    report = reserve_standard_output()
    os.environ["TVM_NUM_THREADS"] = str(args.threads)
    skip_foreign_intrinsics()
    cpu = codegen.llvm_get_system_cpu() if args.target == "native" else args.target
    triple = codegen.llvm_get_system_triple()
    target = tvm.target.Target(
        {"kind": "llvm", "mtriple": triple, "mcpu": cpu, "num-cores": args.threads}
    )
    passes = relax.transform
    with target, tvm.transform.PassContext(opt_level=3):
        module, names = fuse(args)
        summary = tune(module, target, args)
        steps = [
            passes.MetaScheduleApplyDatabase(str(args.folder)),
            passes.SplitLayoutRewritePreproc(),
            passes.FoldConstant(),
            passes.DeadCodeElimination(),
        ]
        module = tvm.transform.Sequential(steps)(module)
    tvm.compile(module, target).export_library(str(args.folder / "model.so"))
    (args.folder / "inputs.json").write_text(json.dumps(names))
    report(summary | {"cpu": str(cpu)})


if __name__ == "__main__":
    main()
