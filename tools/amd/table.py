"""The figures of one kernel from each family, as Markdown."""

from collections.abc import Iterator
from dataclasses import dataclass

from code_objects import Kernel, Target
from main_path import Moves, Program, loads_in_flight
from rules import WIDE_LOAD, WIDE_STORE

CODE_LOAD = r"global_load_(dwordx2|b64)"


@dataclass(frozen=True)
class Sample:
    title: str
    kernel: str
    moves: Moves
    elements: int
    """The elements that a thread takes on the path."""
    looped: bool = True


def wide(loads: int, stores: int = 0) -> Moves:
    return Moves(WIDE_LOAD, loads, WIDE_STORE, stores)


def encoding(loads: int, stores: int, store: str = "dwordx2|b64") -> Moves:
    return Moves(WIDE_LOAD, loads, rf"global_store_({store}) ", stores)


def decoding(vecs: int) -> Moves:
    return Moves(CODE_LOAD, vecs, WIDE_STORE, vecs)


# The other loop of such a kernel applies the result, and tells the cache of a last use.
FOLDING = Moves(WIDE_LOAD + r"(?!.* (nt|slc|th:))", 4, WIDE_STORE, 0)

ROWS = "TileIterator<float, 1, relu_aligned>"
LAST = "TileIterator<Half, 8, relu_aligned>"
SAMPLES = (
    Sample("Sum of rows, f32", "reduce<RowTraversal<float, 4>, Sum<float>>", wide(4), 16),
    Sample("Sum of columns, bf16", "reduce<ColumnTraversal<BFloat16, 8>, Sum<float>>", wide(4), 32),
    Sample("Periodic tiles, f32", "reduce_periodic<float, Sum<float>>", wide(8), 32),
    Sample("Staging a tile, f32", "reduce_tiles<float, Sum<float>>", wide(4), 16),
    Sample("Normalize, NCHW f32", f"normalize<{ROWS}, none>", wide(4, 4), 16, False),
    Sample("Normalize, NHWC f16", f"normalize<{LAST}, none>", wide(4, 4), 32, False),
    Sample("Statistics, NCHW f32", f"train<{ROWS}, none>", FOLDING, 16),
    Sample("Statistics, NHWC f16", f"train<{LAST}, none>", FOLDING, 32),
    Sample("Gradient sums, NHWC f16", f"backward<{LAST}, none>", FOLDING, 16),
    Sample("Input gradient, NHWC f16", f"input_gradient<{LAST}, none>", wide(8, 4), 32, False),
    Sample("MXFP8 rows, bf16", "quantize_rows<BFloat16, e4m3>", encoding(4, 4), 32, False),
    Sample("FNUZ rows, bf16", "quantize_rows<BFloat16, e4m3_fnuz>", encoding(4, 4), 32, False),
    Sample(
        "MXFP4 rows, bf16", "quantize_rows<BFloat16, e2m1>", encoding(4, 4, "dword|b32"), 32, False
    ),
    Sample("Long rows, bf16", "quantize_long_rows<BFloat16, Plain>", encoding(8, 8), 64, False),
    Sample("MXFP8 tiles, bf16", "quantize_tiles<BFloat16, e4m3>", encoding(8, 8), 64, False),
    Sample("Dequantize rows, bf16", "dequantize_rows<BFloat16, e4m3>", decoding(4), 32, False),
    Sample("Dequantize tiles, bf16", "dequantize_tiles<BFloat16, e4m3>", decoding(8), 64, False),
)


def main_path_of(sample: Sample, target: Target) -> tuple[Kernel, list[str]]:
    """Raises LookupError if the target lacks the kernel, or the kernel such a path."""
    for kernel in target.kernels:
        if kernel.name == sample.kernel and (
            path := Program(kernel.code).main_path(sample.moves, sample.looped)
        ):
            return kernel, path
    raise LookupError(f"{target.name}: no main path was found for {sample.kernel}")


def stalls_of(target: Target) -> Iterator[str]:
    for sample in SAMPLES:
        _, path = main_path_of(sample, target)
        if (together := loads_in_flight(path, sample.moves)) < sample.moves.loads:
            yield (
                f"{target.name}: {sample.kernel} waits after {together}"
                f" of its {sample.moves.loads} loads"
            )


def table_of(target: Target) -> Iterator[str]:
    yield (
        f"| {target.name} | VGPRs | SGPRs | LDS, bytes | Waves per SIMD | Loads in flight"
        " | Instructions per element | Of them, vector |"
    )
    yield "|---|" + "--:|" * 7
    for sample in SAMPLES:
        kernel, path = main_path_of(sample, target)
        vector = sum(text.startswith("v_") for text in path)
        yield (
            f"| {sample.title} | {kernel.vgprs} | {kernel.sgprs} | {kernel.lds_bytes}"
            f" | {kernel.waves} | {loads_in_flight(path, sample.moves)}"
            f" | {len(path) / sample.elements:.1f} | {vector / sample.elements:.1f} |"
        )
