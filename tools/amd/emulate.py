"""Runs the kernels' tests under the launcher of an emulator, and counts the kernels they launch.

Exits with 1 if a test fails, or if too few of the kernels were launched.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from code_objects import Llvm, short_name, targets_in

PARTS = ("batchnorm", "quantize", "reduce")
LEAST_LAUNCHED = 0.95
SECONDS_PER_TEST = 1800
# With these, the HIP runtime logs the name of each kernel that it launches.
LAUNCH_LOGGING = {"AMD_LOG_LEVEL": "3", "AMD_LOG_MASK": "128"}
# Without this, hipMemset aborts under rocjitsu with HIP 6.3.
WORKAROUNDS = {"DEBUG_CLR_BLIT_KERNARG_OPT": "0"}
LAUNCH = re.compile(r"^.*ShaderName : (.*)\n", re.M)


@dataclass(frozen=True)
class Test:
    program: Path
    name: str


@dataclass(frozen=True)
class Outcome:
    verdict: str
    launched: set[str]


def tests_of(program: Path) -> list[Test]:
    listing = subprocess.run(
        [program, "--gtest_list_tests"], stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    return [
        Test(program, suite + name)
        for suite, names in re.findall(r"^(\w+\.)\n((?:  \w+\n)+)", listing, re.M)
        for name in names.split()
    ]


def run(test: Test, launcher: list[str], logs: Path) -> Outcome:
    """Each test is a process of its own, so one that crashes or hangs loses only itself."""
    log = logs / f"{test.name}.log"
    with log.open("w") as file:
        try:
            status = subprocess.run(
                [*launcher, str(test.program), f"--gtest_filter={test.name}"],
                env={**WORKAROUNDS, **os.environ, **LAUNCH_LOGGING},
                stdout=file,
                stderr=file,
                timeout=SECONDS_PER_TEST,
                check=False,
            ).returncode
        except subprocess.TimeoutExpired:
            status = None
    output = log.read_text(errors="replace")
    log.write_text(LAUNCH.sub("", output))
    if status == 0 and f"[  SKIPPED ] {test.name}" in output:
        verdict = "skipped"
    elif status == 0 and f"[       OK ] {test.name}" in output:
        verdict = "passed"
    else:
        verdict = "failed"
    print(f"{verdict}: {test.name}" + (f", see {log}" if verdict == "failed" else ""), flush=True)
    return Outcome(verdict, set(LAUNCH.findall(output)))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev emulate", description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--llvm", type=Path, required=True, help="the directory of llvm-objdump")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("target")
    parser.add_argument("launcher", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    llvm = Llvm(options.llvm)
    target = next(targets_in(options.build / "lib/libkernels.so", llvm, [options.target]))
    logs = options.build / "logs" / target.name
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir(parents=True)

    programs = [options.build / f"bin/kernels-{part}-tests" for part in PARTS]
    tests = [test for program in programs for test in tests_of(program)]
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = list(pool.map(lambda test: run(test, options.launcher, logs), tests))

    symbols = {symbol for outcome in outcomes for symbol in outcome.launched}
    launched = set(map(short_name, llvm("cxxfilt", stdin="\n".join(symbols)).splitlines()))
    # A kernel that only other targets have a use for is compiled without a body.
    kernels = [kernel.name for kernel in target.kernels if "global_" in kernel.code]
    unlaunched = [name for name in kernels if name not in launched]
    (logs / "unlaunched.txt").write_text("".join(f"{name}\n" for name in unlaunched))
    verdicts = [outcome.verdict for outcome in outcomes]
    counts = ", ".join(f"{verdicts.count(word)} {word}" for word in ("passed", "failed", "skipped"))
    total = len(kernels)
    print(f"{target.name}: {counts}; {total - len(unlaunched)} of {total} kernels were launched")
    too_few = total - len(unlaunched) < LEAST_LAUNCHED * total
    if too_few:
        print(f"That is below {LEAST_LAUNCHED:.0%}: see {logs / 'unlaunched.txt'}")
    return int("failed" in verdicts or too_few)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (LookupError, OSError, subprocess.CalledProcessError) as error:
        print(f"emulate: {error}", file=sys.stderr)
        sys.exit(2)
