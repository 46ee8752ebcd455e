"""Tunes and compiles a model with hone."""

import argparse
import json
import shutil
import sys
from pathlib import Path
from typing import Any

from peers import fingerprint, script
from racing import Command, Finished, run
from subjects import Subject


def hone(verb: str, subject: Path, args: argparse.Namespace) -> Command:
    return [args.bin.resolve() / "hone", verb, subject, "--json", "--threads", str(args.threads)]


def tune(
    subject: Subject, budget: str, records: Path, args: argparse.Namespace, work: Path
) -> tuple[Path, dict[str, Any]]:
    """Returns a log tuned from empty for `budget`, now or before, and the tuner's report."""
    key = f"{subject.name}-{args.target}-{args.threads}t-{budget}-{fingerprint(subject.model)}"
    folder = records.resolve() / key
    # The report is written last, so an interrupted search starts again.
    log, report = folder / "hone.db", folder / "report.json"
    if report.exists():
        print(f"Reusing {log}", file=sys.stderr)
    else:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        flags: Command = ["--target", args.target, "--time-budget", budget, "--tuning-records", log]
        tuned = run("tune", [*hone("tune", subject.model, args), *flags], work)
        report.write_text(json.dumps(tuned.report | {"wall_seconds": tuned.seconds}))
    return log, json.loads(report.read_text())


def compile_module(
    subject: Subject, side: str, log: Path | None, args: argparse.Namespace, work: Path
) -> Finished:
    """Leaves SIDE.so in `work`."""
    records: Command = ["--tuning-records", log] if log else ["--no-records"]
    flags: Command = ["--target", args.target, *records, "--output", f"{side}.so"]
    return run(f"{side} compile", [*hone("compile", subject.model, args), *flags], work)


def module_command(side: str, args: argparse.Namespace) -> Command:
    return [*script("run_hone"), f"{side}.so", "--threads", str(args.threads)]
