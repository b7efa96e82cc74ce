"""Inspects the code objects in a library for AMD GPUs. Exits with 1 if one breaks a rule."""

import argparse
import subprocess
import sys
from pathlib import Path

from budget import faults_of_path, measure, table_of
from code_objects import Llvm, targets_in
from rules import faults_of
from samples import SAMPLES


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev inspect", description=__doc__)
    parser.add_argument("--library", type=Path, required=True)
    parser.add_argument("--llvm", type=Path, required=True, help="the directory of llvm-objdump")
    parser.add_argument("--table", action="store_true", help="print each family's figures")
    parser.add_argument("--paths", action="store_true", help="print each family's common path")
    parser.add_argument("targets", nargs="*", help="such as gfx942; all that it has by default")
    options = parser.parse_args()

    failed = False
    for target in targets_in(options.library, Llvm(options.llvm), options.targets):
        print(f"{target.name}: {len(target.kernels)} kernels, {target.code_bytes / 1e6:.1f} MB")
        samples = [measure(sample, target) for sample in SAMPLES]
        slow = (fault for measured in samples for fault in faults_of_path(measured))
        for fault in (*faults_of(target), *slow):
            print(fault, file=sys.stderr)
            failed = True
        if options.table:
            print("", *table_of(target.name, samples), "", sep="\n")
        if options.paths:
            for measured in samples:
                print(f"\n{measured.sample.title}:", *measured.path, sep="\n  ")
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (LookupError, OSError, subprocess.CalledProcessError) as error:
        print(f"inspect: {error}", file=sys.stderr)
        sys.exit(2)
