"""Estimates the inner loops of the default ARM schedules with llvm-mca, for want of a board.

A loop's share of issue is the cycles that its multiply-adds would need alone, over its own.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from racing import Command, print_row, run
from tables import print_head

# The least share for each core. An A53 runs in order, and cannot load beside a multiply-add.
CORES = {"cortex-a53": 0.0, "cortex-a72": 0.85, "neoverse-n1": 0.85}
CONVS = {
    "3x3": "c=128,h=28,w=28,k=128,kernel=3x3,pad=1",
    "3x3, stride 2": "c=64,h=56,w=56,k=128,kernel=3x3,pad=1,stride=2",
    "7x7 stem": "c=3,h=224,w=224,k=64,kernel=7x7,pad=3,stride=2",
    "1x1": "c=256,h=14,w=14,k=1024,kernel=1x1",
    "1x1, narrow": "c=144,h=56,w=56,k=24,kernel=1x1",
}
MULTIPLY_ADD = re.compile(r"\s*(fmla|smlal2?|sdot)\s")
ITERATIONS = 200


def straight_runs(assembly: str) -> list[list[str]]:
    """Instructions from a label or a branch up to the next. An inner loop is one such run."""
    runs: list[list[str]] = [[]]
    for line in assembly.splitlines():
        if re.match(r"\t[a-z]", line):
            runs[-1].append(line)
        if re.search(r"\.L\d+:?$", line):
            runs.append([])
    return runs


def multiply_adds(loop: list[str]) -> list[str]:
    return [line for line in loop if MULTIPLY_ADD.match(line)]


def hottest_loop(hone: Path, spec: str, core: str, work: Path) -> list[str]:
    """The loop with the most multiply-adds, as the module's own compiler command makes it."""
    wrapper = work / "cc"
    wrapper.write_text(f'#!/bin/sh\nexec aarch64-linux-gnu-gcc -save-temps -dumpdir {work}/ "$@"\n')
    wrapper.chmod(0o755)
    command: Command = [
        hone,
        "compile",
        "--conv2d",
        spec,
        "--target",
        core,
        "--no-records",
        "--json",
    ]
    run("compile", [*command, "--cross-compiler", wrapper, "--output", "m.so"], work)
    loops = [each for path in work.glob("kernels_*.s") for each in straight_runs(path.read_text())]
    return max(loops, key=lambda loop: len(multiply_adds(loop)))


def simulate(lines: list[str], core: str, mca: str, figure: str) -> float:
    command = [mca, "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    report = subprocess.run(
        command, input="\n".join(lines), capture_output=True, text=True, check=True
    ).stdout
    found = re.search(rf"{figure}:\s+([\d.]+)", report)
    assert found is not None
    return float(found[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder with hone")
    parser.add_argument("--mca", default="llvm-mca-22", help="version 19 or later")
    args = parser.parse_args()
    print_head(["Conv", "Type", *CORES])
    faults = []
    for dtype in ("float32", "int8"):
        for name, spec in CONVS.items():
            cells = []
            for core, least in CORES.items():
                with tempfile.TemporaryDirectory() as work:
                    whole = f"{spec},dtype={dtype},epilogue=bias+relu"
                    loop = hottest_loop(args.bin.resolve() / "hone", whole, core, Path(work))
                ideal = simulate(multiply_adds(loop), core, args.mca, "Block RThroughput")
                share = ideal * ITERATIONS / simulate(loop, core, args.mca, "Total Cycles")
                spills = sum("[sp" in line for line in loop)
                cells.append(f"{share:.0%}" + (f", {spills} spills" if spills else ""))
                if spills or share < least:
                    faults.append(f"{name} in {dtype} on {core}")
            print_row([name, dtype, *cells])
    if faults:
        sys.exit(f"These spill, or issue too few multiply-adds: {'; '.join(faults)}")


if __name__ == "__main__":
    main()
