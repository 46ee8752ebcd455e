"""Checks, tunes and times hone on this machine's GPU. Each step writes STEP.json into --output."""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from gpu_checks import check, sanitize
from gpu_timing import TOLERANCES, time_nets
from nets import NETS

STEPS = {"check": check, "sanitize": sanitize, "time": time_nets}


def find_nvrtc(hone: Path) -> None:
    """Names the NVRTC of PyTorch's pip packages to hone, unless hone finds one itself."""
    if os.environ.get("HONE_NVRTC"):
        return
    doctor = subprocess.run([hone, "doctor", "--target", "cuda"], capture_output=True)
    if b"HONE_NVRTC" not in doctor.stdout:
        return
    for folder in sys.path:
        for library in sorted(Path(folder).absolute().glob("nvidia/*/lib/libnvrtc.so.*")):
            print(f"using {library}", file=sys.stderr)
            os.environ["HONE_NVRTC"] = str(library)
            # It loads libnvrtc-builtins by name, and does not look beside itself.
            folders = [os.environ.get("LD_LIBRARY_PATH"), str(library.parent)]
            os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
            return


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def shard(text: str) -> tuple[int, int]:
    index, count = map(positive, text.split("/"))
    if index > count:
        raise argparse.ArgumentTypeError(f"there are only {count} shards")
    return index, count


def regex(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def parse_arguments() -> argparse.Namespace:
    root = Path(__file__).resolve().parent.parent
    common = argparse.ArgumentParser(add_help=False)
    add = common.add_argument
    add("--target", choices=["cuda", "opencl"], default="cuda", help="where hone runs")
    add("--output", type=Path, default=Path("gpu-results"), help="for results and records")
    built = root / "bin" if (root / "bin").exists() else root / "build/bin"
    add("--bin", type=Path, default=built, help="the folder with hone")

    parser = argparse.ArgumentParser(description=__doc__)
    subparsers = parser.add_subparsers(dest="step", required=True)
    steps = {
        name: subparsers.add_parser(
            name,
            parents=[common],
            help=purpose,
            formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        )
        for name, purpose in [
            ("check", "hone doctor and the GPU tests"),
            ("sanitize", "the nets and the templates' tests under compute-sanitizer"),
            ("time", "tune, check against PyTorch, and time beside cuDNN"),
        ]
    }
    for name in ("check", "sanitize"):
        add = steps[name].add_argument
        add("--only", type=regex, default=".", help="a pattern for the names that are printed")
        add("--shard", type=shard, default="1/1", help="which part to run, such as 2/3")
        jobs = min(8, len(os.sched_getaffinity(0)))
        add("--jobs", type=positive, default=jobs, help="processes at a time")
        add("--limit", type=positive, default=540, help="seconds until the rest is given up")
    for name, precisions in [("sanitize", list(TOLERANCES)), ("time", ["fp32", "fp16"])]:
        add = steps[name].add_argument
        add("--models", nargs="+", choices=NETS, default=["resnet50"], help="with seeded weights")
        add("--batch", nargs="+", type=positive, default=[1], help="one or more")
        add("--precision", nargs="+", choices=TOLERANCES, default=precisions, help="one or more")
        add("--image", type=positive, default=224, help="the input's height and width")
    add = steps["check"].add_argument
    add("--conformance", nargs="+", type=Path, default=[], help="folders of ONNX test folders")
    add = steps["time"].add_argument
    add("--seconds", type=positive, default=60, help="for tuning each case")
    add("--no-tune", action="store_true", help="use the records in --output, if there are any")
    add("--rounds", type=positive, default=5, help="each starts every side anew")
    add("--repeat", type=positive, default=500, help="runs in a round")
    add("--kernels", type=positive, default=10, help="how many of the profile to print")

    args = parser.parse_args()
    args.bin, args.output = args.bin.resolve(), args.output.resolve()
    if not (args.bin / "hone").is_file():
        parser.error(f"there is no hone in {args.bin}; give --bin")
    if "limit" in args:
        args.deadline = time.monotonic() + args.limit
    return args


def main() -> None:
    args = parse_arguments()
    # So that a job which is cut short still ends its processes and removes its files.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    # A farm's GPU is not the one that the peer runs on.
    os.environ.pop("HONE_SERVER", None)
    find_nvrtc(args.bin / "hone")
    args.output.mkdir(parents=True, exist_ok=True)
    # A step may be spread over several commands, and any of them may be cut short.
    path = args.output / f"{args.step}.json"
    results = json.loads(path.read_text()) if path.exists() else {}
    outcomes: Counter[str] = Counter()
    for name, result in STEPS[args.step](args):
        results[name] = result
        outcomes[result["outcome"]] += 1
        path.with_suffix(".part").write_text(json.dumps(results, indent=1) + "\n")
        path.with_suffix(".part").replace(path)
    print(f"\n{', '.join(f'{count} {outcome}' for outcome, count in outcomes.items())}: see {path}")
    sys.exit(1 if outcomes["failed"] or outcomes["unfinished"] else 0)


if __name__ == "__main__":
    main()
