"""What the samples' common paths cost: their rules, and their figures as Markdown."""

from collections.abc import Iterator
from dataclasses import dataclass

from code_objects import Kernel, Target
from common_path import Program, loads_in_flight
from samples import MOST_SHARE, Sample

# The vector instructions that an MI300X has time for while it moves a byte: 304 compute units of
# 64 lanes at 2.1 GHz, over 5.3 TB/s.
INSTRUCTIONS_PER_BYTE = 304 * 64 * 2.1e9 / 5.3e12
BUDGETED_TARGETS = ("gfx942", "gfx950")


@dataclass(frozen=True)
class Measured:
    sample: Sample
    kernel: Kernel
    path: list[str]

    @property
    def vector_per_element(self) -> float:
        return sum(text.startswith("v_") for text in self.path) / self.sample.elements

    @property
    def share(self) -> float:
        return self.vector_per_element / (INSTRUCTIONS_PER_BYTE * self.sample.bytes_per_element)

    @property
    def in_flight(self) -> int:
        return loads_in_flight(self.path, self.sample.signature.exact[0].instruction)


def measure(sample: Sample, target: Target) -> Measured:
    """Raises LookupError if the target lacks the kernel, or the kernel such a path."""
    for kernel in target.kernels:
        if kernel.name == sample.kernel and (
            path := Program(kernel.code).common_path(sample.signature, sample.looped)
        ):
            return Measured(sample, kernel, path)
    raise LookupError(f"{target.name}: no common path was found for {sample.title}")


def faults_of_path(measured: Measured) -> Iterator[str]:
    sample, target = measured.sample, measured.kernel.target
    loads = sample.signature.exact[0].times - sample.later_loads
    if measured.in_flight < loads:
        yield f"{target}: {sample.title} waits after {measured.in_flight} of its {loads} loads"
    most = sample.most_shares.get(target, MOST_SHARE)
    if target in BUDGETED_TARGETS and measured.share > most:
        yield (
            f"{target}: {sample.title} takes {measured.share:.0%} of the instruction budget,"
            f" but may take {most:.0%}"
        )


def table_of(target: str, samples: list[Measured]) -> Iterator[str]:
    yield (
        f"| {target} | VGPRs | SGPRs | LDS, bytes | Waves per SIMD | Loads in flight"
        " | Instructions per element | Of them, vector | Of an MI300X's budget |"
    )
    yield "|---|" + "--:|" * 8
    for measured in samples:
        sample, kernel = measured.sample, measured.kernel
        yield (
            f"| {sample.title} | {kernel.vgprs} | {kernel.sgprs} | {kernel.lds_bytes}"
            f" | {kernel.waves} | {measured.in_flight}"
            f" | {len(measured.path) / sample.elements:.1f} | {measured.vector_per_element:.1f}"
            f" | {measured.share:.0%} |"
        )
