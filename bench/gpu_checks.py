"""Runs the GPU tests, and runs tests and nets under compute-sanitizer."""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpu_timing import Result, cases
from racing import Command, ModelError

GPU_TESTS = "gpu|cuda|opencl"
# These bring a GPU of their own, so they say nothing about the host's.
SIMULATED_TESTS = r"Oclgrind|/cuda_test\.cc"
TOOLS = ["memcheck", "racecheck", "synccheck"]
# All that compute-sanitizer says about a clean run. A warning does not change its exit status.
CLEAN_LINE = r"=+ (COMPUTE-SANITIZER|ERROR SUMMARY: 0 errors|RACECHECK SUMMARY: 0 hazards.*)?"
KEPT_CHARACTERS = 8000
PRINTED_CHARACTERS = 1500
POLL_SECONDS = 0.05


def judge_test(log: str) -> str:
    return "skipped" if "[  SKIPPED ]" in log else "passed"


def judge_sanitizer(log: str) -> str:
    said = [line for line in log.splitlines() if line.startswith("========= ")]
    clean = all(re.fullmatch(CLEAN_LINE, line) for line in said)
    return "passed" if clean and "SUMMARY: 0 " in log and judge_test(log) == "passed" else "failed"


@dataclass(frozen=True)
class Job:
    name: str
    command: Command
    # The outcome, from the log of a command that ended with status 0.
    judge: Callable[[str], str] = judge_test


class Running:
    def __init__(self, job: Job, log: Path) -> None:
        self.job, self.log, self.start = job, log, time.monotonic()
        with log.open("w") as file:
            # In a group of its own, so that it can be ended together with what it starts.
            self.child = subprocess.Popen(
                job.command, stdout=file, stderr=file, start_new_session=True
            )

    def finish(self) -> Result:
        """Ends the job if it is still running."""
        status = self.child.poll()
        if status is None:
            with suppress(ProcessLookupError):
                os.killpg(self.child.pid, signal.SIGKILL)
            self.child.wait()
        log = self.log.read_text(errors="replace")
        outcome = "unfinished" if status is None else "failed" if status else self.job.judge(log)
        seconds = round(time.monotonic() - self.start, 1)
        return {"outcome": outcome, "status": status, "seconds": seconds, "log": shorten(log)}


def shorten(log: str, limit: int = KEPT_CHARACTERS) -> str:
    return log if len(log) <= limit else f"{log[: limit // 2]}\n...\n{log[-limit // 2 :]}"


def announce(name: str, result: Result) -> tuple[str, Result]:
    print(f"{result['outcome']:10} {result.get('seconds', 0):6.1f} s  {name}", flush=True)
    if result["outcome"] == "failed" or name == "doctor":
        print(shorten(result["log"], PRINTED_CHARACTERS), flush=True)
    return name, result


def run_jobs(jobs: list[Job], args: argparse.Namespace) -> Iterator[tuple[str, Result]]:
    """Runs --jobs at a time. Those that --limit cuts short or leaves out are unfinished."""
    waiting = list(jobs)
    running: list[Running] = []
    with tempfile.TemporaryDirectory() as logs:
        try:
            while (waiting or running) and time.monotonic() < args.deadline:
                while waiting and len(running) < args.jobs:
                    log = Path(logs, str(len(waiting)))
                    running.append(Running(waiting.pop(0), log))
                time.sleep(POLL_SECONDS)
                for each in [each for each in running if each.child.poll() is not None]:
                    running.remove(each)
                    yield announce(each.job.name, each.finish())
        finally:
            cut_short = {each.job.name: each.finish() for each in running}
    for name, result in cut_short.items():
        yield announce(name, result)
    for job in waiting:
        yield announce(job.name, {"outcome": "unfinished"})


def find_tests(args: argparse.Namespace) -> list[Job]:
    """The GPU tests, a process each. A job's name includes the test's parameter."""
    program = args.bin / "hone-tests"
    with tempfile.NamedTemporaryFile("r", suffix=".json") as listing:
        flags = ["--gtest_list_tests", f"--gtest_output=json:{listing.name}"]
        subprocess.run([program, *flags], stdout=subprocess.DEVNULL, check=True)
        suites = json.load(listing)["testsuites"]
    jobs = []
    for suite in suites:
        for test in suite["testsuite"]:
            name = f"{suite['name']}.{test['name']}"
            label = f"{name} {test.get('value_param', '')}".strip()
            simulated = re.search(SIMULATED_TESTS, name + test["file"])
            if re.search(GPU_TESTS, label, re.IGNORECASE) and not simulated:
                jobs.append(Job(label, [program, f"--gtest_filter={name}"]))
    return jobs


def select(jobs: list[Job], args: argparse.Namespace) -> list[Job]:
    index, count = args.shard
    return [job for job in jobs if args.only.search(job.name)][index - 1 :: count]


def check(args: argparse.Namespace) -> Iterator[tuple[str, Result]]:
    doctor = Job("doctor", [args.bin / "hone", "doctor", "--target", args.target])
    [(name, result)] = run_jobs([doctor], args)
    yield name, result
    # With no GPU the tests would skip themselves, and seem to pass.
    if result["outcome"] != "passed":
        return
    program = args.bin / "hone-conformance"
    folders = [
        Job(f"conformance {args.target} {folder}", [program, folder, ".*", args.target])
        for folder in args.conformance
    ]
    jobs = select(folders + find_tests(args), args)
    if not jobs:
        sys.exit("--only and --shard leave nothing to run")
    yield from run_jobs(jobs, args)


def sanitize(args: argparse.Namespace) -> Iterator[tuple[str, Result]]:
    search_path = os.pathsep.join([*os.get_exec_path(), "/usr/local/cuda/bin"])
    program = shutil.which("compute-sanitizer", path=search_path)
    if not program:
        sys.exit("compute-sanitizer is not found; add its folder to PATH")
    flags = ["--error-exitcode", "1", "--print-limit", "20", "--target-processes", "all"]
    if args.target != "cuda":
        print("compute-sanitizer sees no OpenCL kernel, so this is a rehearsal", file=sys.stderr)
        flags += ["--require-cuda-init", "no"]

    def under(tool: str, name: str, command: Command) -> Job:
        return Job(f"{tool} {name}", [program, "--tool", tool, *flags, *command], judge_sanitizer)

    with tempfile.TemporaryDirectory() as folder:
        jobs = []
        works = {case: Path(folder, case.name) for case in cases(args)}
        for case, work in works.items():
            for side in ["untuned", "tuned"] if case.records(args).exists() else ["untuned"]:
                inputs: Command = ["--inputs", work / "inputs.npz"]
                command = [args.bin / "hone", "run", work / f"{side}.so", *inputs]
                jobs += [under(tool, f"{case.name} {side}", command) for tool in TOOLS]
        jobs += [
            under("memcheck", test.name, test.command)
            for test in find_tests(args)
            if "GpuTemplateTest" in test.name and args.target in test.name
        ]
        jobs = select(jobs, args)
        if not jobs:
            sys.exit("--only and --shard leave nothing to run")

        for case, work in works.items():
            if time.monotonic() > args.deadline or not any(case.name in job.name for job in jobs):
                continue
            work.mkdir()
            case.write(work)
            try:
                case.compile(args, work)
            except ModelError as error:
                failure = {"outcome": "failed", "log": f"{error}\n{error.log}"}
                yield from (announce(job.name, failure) for job in jobs if case.name in job.name)
                jobs = [job for job in jobs if case.name not in job.name]
        yield from run_jobs(jobs, args)
