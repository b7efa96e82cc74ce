"""Reads the kernels out of a library that was built for AMD GPUs."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

BLOCK_THREADS = 256
SIMDS = 4
# As in kernels/batchnorm/specialization.hpp.
ENUMS = {
    "Specialization": (
        "relu_aligned",
        "relu_unaligned",
        "swish_aligned",
        "relu_strided",
        "generic",
        "generic_strided",
    ),
    "InputCache": ("shared", "none", "registers", "shared_and_registers"),
}


@dataclass(frozen=True)
class ComputeUnit:
    """What limits the waves in flight. On Radeon this is a workgroup processor."""

    registers: int
    granule: int
    most_waves: int
    lds_bytes: int


def compute_unit(target: str) -> ComputeUnit:
    if target.startswith("gfx9"):
        return ComputeUnit(512, 8, 8, (160 if target == "gfx950" else 64) << 10)
    if target in ("gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201"):
        return ComputeUnit(1536, 24, 16, 128 << 10)
    return ComputeUnit(1024, 16, 16, 128 << 10)


@dataclass(frozen=True)
class Kernel:
    target: str
    name: str
    """Without namespaces and parameters, as in `reduce<RowTraversal<float, 4>, Sum<float>>`."""
    llvm_version: int
    """The major version of the LLVM that built it."""
    vgprs: int
    sgprs: int
    vector_spills: int
    scalar_spills: int
    scratch_bytes: int
    lds_bytes: int
    wave_size: int
    code: str

    @property
    def family(self) -> str:
        return self.name.partition("<")[0]

    @property
    def waves(self) -> int:
        """Per SIMD, as registers and declared LDS allow. A launch can add LDS of its own."""
        unit = compute_unit(self.target)
        granules = -(-max(self.vgprs, 1) // unit.granule)
        blocks = unit.lds_bytes // max(self.lds_bytes, 1)
        return min(
            unit.most_waves,
            unit.registers // (granules * unit.granule),
            blocks * BLOCK_THREADS // self.wave_size // SIMDS,
        )


@dataclass(frozen=True)
class Target:
    name: str
    code_bytes: int
    kernels: list[Kernel]


class Llvm:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def __call__(self, tool: str, *arguments: str | Path, stdin: str = "") -> str:
        command = [self.directory / f"llvm-{tool}", *arguments]
        return subprocess.run(
            command, input=stdin, stdout=subprocess.PIPE, text=True, check=True
        ).stdout


def short_name(signature: str) -> str:
    name = signature.removeprefix("void ")
    for noise in ("(anonymous namespace)", "kernels::detail", "batchnorm", "quantize", "reduce"):
        name = name.replace(f"{noise}::", "")
    name = re.sub(
        r"Minifloat<[^,]*, (\d), (\d), \(Specials\)(\d)>",
        lambda found: f"e{found[1]}m{found[2]}" + ("_fnuz" if found[3] == "3" else ""),
        name,
    )
    name = re.sub(
        r"\((Specialization|InputCache)\)(\d)", lambda found: ENUMS[found[1]][int(found[2])], name
    )
    depth = 0
    for end, letter in enumerate(name):
        depth += (letter == "<") - (letter == ">")
        if letter == "(" and depth == 0:
            return name[:end]
    return name


def kernels_in(code_object: Path, target: str, llvm: Llvm) -> Iterator[Kernel]:
    notes = llvm("readelf", "--notes", code_object)
    document = notes[notes.index("---") : notes.rindex("...")]
    entries = yaml.load(document, yaml.CSafeLoader)["amdhsa.kernels"]
    # The device libraries name their own compiler there too, but only one linker is named.
    (linker,) = re.findall(r"LLD (\d+)", llvm("readelf", "--string-dump=.comment", code_object))
    signatures = llvm("cxxfilt", stdin="\n".join(entry[".name"] for entry in entries))
    functions = llvm("objdump", "--disassemble", code_object).split("\n\n")
    code = {text.partition(">:")[0].partition("<")[2]: text for text in functions}
    for entry, signature in zip(entries, signatures.splitlines(), strict=True):
        yield Kernel(
            target=target,
            name=short_name(signature),
            llvm_version=int(linker),
            vgprs=entry[".vgpr_count"],
            sgprs=entry[".sgpr_count"],
            vector_spills=entry[".vgpr_spill_count"],
            scalar_spills=entry[".sgpr_spill_count"],
            scratch_bytes=entry[".private_segment_fixed_size"],
            lds_bytes=entry[".group_segment_fixed_size"],
            wave_size=entry[".wavefront_size"],
            code=code[entry[".name"]],
        )


def targets_in(binary: Path, llvm: Llvm, wanted: list[str]) -> Iterator[Target]:
    """Gives the wanted targets, or all. Raises LookupError if the binary has no code for one."""
    with TemporaryDirectory() as directory:
        # The code objects are written beside the file that they come from.
        llvm("objdump", "--offloading", shutil.copy(binary, Path(directory) / "binary"))
        files: dict[str, list[Path]] = {}
        for file in sorted(Path(directory).glob("*--gfx*")):
            files.setdefault(file.name.rpartition("--")[2].partition(":")[0], []).append(file)
        missing = [target for target in wanted if target not in files]
        if missing or not files:
            raise LookupError(f"{binary} has no code for {', '.join(missing) or 'an AMD GPU'}")
        for target in wanted or files:
            yield Target(
                target,
                sum(file.stat().st_size for file in files[target]),
                [kernel for file in files[target] for kernel in kernels_in(file, target, llvm)],
            )
