"""Runs clang-tidy on each file, unless the file has passed before with the same input.

That input is the text of the file and of all that it includes, the flags, the configuration and
clang-tidy's version. The clone's own path is left out, so that clones share their results.
"""

import argparse
import hashlib
import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CLANG = "clang++-22"
CLANG_TIDY = "clang-tidy-22"
# The cache that holds them is named `kernels`, so .clang-tidy would take them for ours.
ROCM_HEADERS = "/rocm[^/]*/include/"


@dataclass(frozen=True)
class Unit:
    """A translation unit."""

    file: str
    flags: list[str]
    directory: Path


def units_of_build(build: Path, pattern: str) -> list[Unit]:
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if re.search(pattern, entry["file"]):
            # CMake ends a command with `-o OBJECT -c FILE`.
            flags = shlex.split(entry["command"])[1:-4]
            units.append(Unit(entry["file"], flags, Path(entry["directory"])))
    return units


def passes(unit: Unit, checks: str, cache: Path) -> bool:
    def output(*command: str) -> bytes:
        return subprocess.run(command, cwd=unit.directory, capture_output=True, check=False).stdout

    tidy = [CLANG_TIDY, "--quiet", f"--checks={checks}", unit.file]
    source = output(CLANG, *unit.flags, "-w", "-E", "-frewrite-includes", unit.file)
    settings = output(*tidy, "--version") + output(*tidy, "--dump-config", "--")
    text = source + settings + shlex.join(unit.flags).encode()
    stamp = cache / hashlib.sha256(text.replace(bytes(ROOT), b"")).hexdigest()
    if source and stamp.exists():
        return True

    command = [*tidy, f"--exclude-header-filter={ROCM_HEADERS}", "--", *unit.flags]
    result = subprocess.run(
        command, cwd=unit.directory, capture_output=True, text=True, check=False
    )
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout + result.stderr, file=sys.stderr)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--checks", default="", help="added to those of .clang-tidy")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--build", type=Path, help="FILES are patterns for this build's files")
    source.add_argument("--flags", help="the compiler's flags, for files that no build has")
    parser.add_argument("files", nargs="+")
    options = parser.parse_args()

    if options.build:
        units = units_of_build(options.build, "|".join(options.files))
    else:
        units = [Unit(file, shlex.split(options.flags), Path.cwd()) for file in options.files]
    if not units:
        parser.error(f"no file of {options.build} matches {' '.join(options.files)}")
    options.cache.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(lambda unit: passes(unit, options.checks, options.cache), units))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
