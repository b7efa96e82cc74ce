"""Runs a build's tests and benchmarks, and writes what they gave as one Markdown file.

Each group of benchmarks is a process of its own, so one that crashes or hangs loses only itself.
Exits with 1 if anything failed; the file is written all the same.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

from tables import Row, by_section, plain, section_table, table
from tuning import TRIAL, advice_from, trials_in, tuning_section

SECONDS_PER_GROUP = 3600

# The blocks that wait come last, as they have the least history on AMD GPUs.
GROUPS = (
    "-^(bn_|mx|nvfp4|fp8|dequantize|miopen_)|_sweep|/(miopen|cudnn)/|/trial:",
    "^(mx|nvfp4|fp8|dequantize)",
    "^bn_(inference|training|backward|awkward)_[^/]*/iterations",
    "/(miopen|miopen_fused|cudnn)/",
    "_sweep/",
    "/trial:[^b]",
    "/trial:blocks_may_wait",
)


@dataclass
class Findings:
    device: str = "unknown"
    warning: str = ""
    tests: str = "They did not run."
    rows: list[Row] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def output_of(*command: str | Path) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    except OSError:
        return ""


def version_in(header: Path, prefix: str) -> str:
    text = header.read_text() if header.is_file() else ""
    parts = re.findall(rf"#define {prefix}_VERSION_(?:MAJOR|MINOR|PATCH) +(\d+)", text)
    return ".".join(parts) or "not found"


def versions_of(build: Path, findings: Findings) -> Iterator[list[str]]:
    cache = dict(re.findall(r"^(\w+):\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.M))
    source = cache["CMAKE_HOME_DIRECTORY"]
    yield ["Date", date.today().isoformat()]
    yield ["Device", findings.device]
    commit = output_of("git", "-C", source, "describe", "--always", "--dirty")
    yield ["kernels", f"{cache['CMAKE_PROJECT_VERSION']} {commit}"]
    for variable, settings in os.environ.items():
        if re.fullmatch(r"KERNELS_\w+_TUNING", variable):
            yield [variable, settings]
    yield ["System", platform.platform()]
    compiler = {
        "amd": "KERNELS_HIP_COMPILER",
        "nvidia": "KERNELS_NVCC",
        "host": "CMAKE_CXX_COMPILER",
    }
    lines = output_of(cache[compiler[cache["KERNELS_PLATFORM"]]], "--version").splitlines()
    yield ["Compiler", "; ".join(line for line in lines if re.search(r"\d+\.\d+\.\d", line))]
    if cache["KERNELS_PLATFORM"] == "amd":
        include = Path(cache["KERNELS_HIP_INCLUDE"])
        yield ["HIP", version_in(include / "hip/hip_version.h", "HIP")]
        yield ["rocPRIM", version_in(include / "rocprim/rocprim_version.hpp", "ROCPRIM")]
        yield ["MIOpen", version_in(include / "miopen/version.h", "MIOPEN")]


def run_tests(build: Path, options: list[str], work: Path, findings: Findings) -> None:
    results = work / "tests.xml"
    command = ["ctest", "--test-dir", str(build), "--output-junit", str(results), *options]
    subprocess.run([*command, "--timeout", str(SECONDS_PER_GROUP)], stdout=sys.stderr, check=False)
    cases = list(ElementTree.parse(results).iter("testcase")) if results.is_file() else []
    passed = skipped = 0
    for case in cases:
        skip = case.find("skipped")
        if case.get("status") == "run":
            passed += 1
        elif skip is not None and skip.get("message", "").startswith("SKIP_"):
            skipped += 1
        else:
            ending = (case.findtext("system-out") or "")[-600:]
            findings.failures.append(f"Test {case.get('name')}: {ending}")
    if not cases:
        findings.failures.append("No test ran.")
    findings.tests = f"{passed} passed, {len(cases) - passed - skipped} failed, {skipped} skipped."


def run_benchmarks(build: Path, group: str, work: Path, findings: Findings) -> None:
    program = build / "bin/kernels-benchmarks"
    command = [str(program), f"--benchmark_filter={group}"]
    listed = subprocess.run(
        [*command, "--benchmark_list_tests"], capture_output=True, text=True, check=False
    )
    if "Failed to match" in listed.stderr and group in GROUPS:
        return
    results = work / "benchmarks.json"
    results.unlink(missing_ok=True)
    try:
        status = subprocess.run(
            [*command, f"--benchmark_out={results}"],
            stdout=sys.stderr,
            timeout=SECONDS_PER_GROUP,
            check=False,
        ).returncode
        if status != 0:
            findings.failures.append(f"Benchmarks {group}: exit status {status}. {listed.stderr}")
        document = json.loads(results.read_text())
    except (subprocess.TimeoutExpired, OSError, ValueError) as error:
        findings.failures.append(f"Benchmarks {group} left no results: {error}")
        return
    findings.device = document["context"]["device"]
    findings.warning = document["context"].get("warning", "")
    findings.rows += document["benchmarks"]
    # Sweeps and trials have no row in the file for each of their problems.
    for row in document["benchmarks"]:
        if re.search(f"_sweep/|{TRIAL}", row["name"]) and "error_message" in row:
            findings.failures.append(f"{row['name']}: {row['error_message']}")


def markdown(build: Path, findings: Findings) -> Iterator[str]:
    yield f"# kernels on {plain(findings.device)}\n"
    if findings.warning:
        yield f"**{plain(findings.warning)}**\n"
    yield from table(["Part", "Version"], versions_of(build, findings), words=2)
    yield f"## Tests\n\n{findings.tests}\n"
    if findings.failures:
        yield "## Failures\n"
        yield from (f"- {plain(failure)}" for failure in findings.failures)
        yield ""

    yield "## Tuning\n"
    yield from tuning_section(trials_in(findings.rows), bool(findings.failures))

    yield (
        "## Speed\n\nA copy ratio is a time over that of a plain copy of as many bytes. The columns"
        " after ours are copy ratios too, of other libraries. One that is better than ours is"
        " bold.\n"
    )
    usual = [row for row in findings.rows if TRIAL not in row["name"]]
    for title, workloads in by_section(usual).items():
        yield f"### {title}\n"
        yield from section_table(title, workloads)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev report", description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--output", type=Path, help="report.md in the build by default")
    parser.add_argument("--tests", help="a regular expression for the tests to run")
    parser.add_argument("--benchmarks", help="likewise for the benchmarks")
    options = parser.parse_args()
    build: Path = options.build
    output: Path = options.output or build / "report.md"
    if output.is_dir() or not os.access(output.parent, os.W_OK):
        parser.error(f"{output} cannot be written")

    findings = Findings()
    with TemporaryDirectory(dir=output.parent.resolve()) as directory:
        work = Path(directory)
        run_tests(build, ["-R", options.tests] if options.tests else [], work, findings)
        for group in [options.benchmarks] if options.benchmarks else GROUPS:
            run_benchmarks(build, group, work, findings)
        (work / "report.md").write_text("\n".join(markdown(build, findings)))
        (work / "report.md").replace(output)
    if not findings.failures and (advice := advice_from(trials_in(findings.rows))):
        print("These settings are faster on this GPU:", *advice, sep="\n  ", file=sys.stderr)
    print(output)
    return 1 if findings.failures else 0


if __name__ == "__main__":
    sys.exit(main())
