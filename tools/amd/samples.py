"""One kernel of each hot family, and the signature of its common path."""

from dataclasses import dataclass, field, replace

from common_path import Count, Signature
from rules import WIDE_LOAD, WIDE_STORE

MOST_SHARE = 0.6


@dataclass(frozen=True)
class Sample:
    title: str
    kernel: str
    signature: Signature
    elements: int
    """The elements that a thread takes on the path."""
    bytes_per_element: float
    """Read and written."""
    looped: bool = False
    later_loads: int = 0
    """Of the signature's loads, those that need not be in flight with the first."""
    most_shares: dict[str, float] = field(default_factory=dict)
    """By target, for a path that is known to take more of the budget than MOST_SHARE."""


def wide(loads: int, stores: int = 0) -> Signature:
    return Signature((Count(WIDE_LOAD, loads), Count(WIDE_STORE, stores)))


# A 64-bit division, which only tensors of 2^31 elements or more need.
LONG_DIVISION = r"v_lshrrev_b64 v\S+ s"
SHORT_LOAD = r"global_load_(ushort|short|u16|d16_(hi_)?b16)"
DIVISION = "v_div_fixup"
BYTE_STORE = r"global_store_(byte|b8)"
WORD_STORE = r"global_store_(dword|b32) "
CODES_STORE = r"global_store_(dwordx2|b64) "


def encoding(vecs: int, store: str, scales: Count, *work: Count, avoids: str) -> Signature:
    """From `vecs` vectors of bf16. Their amax takes three packed maxima each, or more."""
    return Signature(
        (Count(WIDE_LOAD, vecs), Count(store, vecs), scales),
        (Count("v_pk_max_u16", 3 * vecs), *work),
        f"{LONG_DIVISION}|{SHORT_LOAD}|global_atomic|{avoids}",
    )


def fp4_encoding(scales: Count, *work: Count, avoids: str) -> Signature:
    """MXFP4 and NVFP4 share a kernel, in which each converts a pair of elements at a time."""
    signature = encoding(4, WORD_STORE, scales, *work, avoids=avoids)
    conversions = Count("v_cvt_(pk_?rtz|scalef32_pk_fp4)", 16)
    return replace(signature, exact=(*signature.exact, conversions))


def per_row_fp8(vecs: int, loads: int, *work: Count, stores: int = 0) -> Signature:
    """The shortest such path takes the flavour of FP8 that the GPU has."""
    return Signature(
        (*wide(loads, stores).exact, Count(CODES_STORE, vecs)),
        (
            Count("v_pk_max_u16", 3 * vecs),
            Count(DIVISION, 2),
            Count("v_cvt_pk_fp8_f32", 4 * vecs),
            *work,
        ),
        # Only LayerNorm subtracts, and only the other flavour doubles pairs.
        f"{LONG_DIVISION}|{BYTE_STORE}|global_atomic|v_(dual_)?sub(rev)?_f32|v_pk_add_f32",
    )


def decoding(vecs: int) -> Signature:
    return Signature(
        (
            Count(r"global_load_(dwordx2|b64)", vecs),
            Count(WIDE_STORE, vecs),
            Count(r"global_load_(ubyte|u8|d16_u8)", vecs),
        ),
        (Count("v_(dual_)?mul_f32", 4 * vecs),),
        # Only saturation asks whether a number is finite.
        rf"{LONG_DIVISION}|{SHORT_LOAD}|v_cmp_(class|nlg)"
        "|global_load_(dword|b32) |global_store_(short|b16)",
    )


# The other loop of such a kernel applies the result, and tells the cache of a last use.
FOLDING = Signature((Count(WIDE_LOAD + r"(?!.* (nt|slc|th:))", 4), Count(WIDE_STORE, 0)))
MX_SCALE = Count(BYTE_STORE, 1)
SQUARES = "v_(dual_)?fmac?_f32"

NCHW = "TileIterator<float, 1, relu_aligned>"
NHWC = "TileIterator<Half, 8, relu_aligned>"
ROW_SUM = "reduce<RowTraversal<float, 4>, Sum<float>>"
COLUMN_SUM = "reduce<ColumnTraversal<BFloat16, 8>, Sum<float>>"
SAMPLES = (
    Sample("Sum of rows, f32", ROW_SUM, wide(4), 16, 4, looped=True),
    Sample("Sum of columns, bf16", COLUMN_SUM, wide(4), 32, 2, looped=True),
    Sample("Periodic tiles, f32", "reduce_periodic<float, Sum<float>>", wide(8), 32, 4, True),
    Sample("Staging a tile, f32", "reduce_tiles<float, Sum<float>>", wide(4), 16, 4, looped=True),
    Sample("Normalize, NCHW f32", f"normalize<{NCHW}, none>", wide(4, 4), 16, 8),
    Sample("Normalize, NHWC f16", f"normalize<{NHWC}, none>", wide(4, 4), 32, 4),
    Sample("Statistics, NCHW f32", f"train<{NCHW}, none>", FOLDING, 16, 4, looped=True),
    Sample("Statistics, NHWC f16", f"train<{NHWC}, none>", FOLDING, 32, 2, looped=True),
    Sample("Gradient sums, NHWC f16", f"backward<{NHWC}, none>", FOLDING, 16, 4, looped=True),
    Sample("Input gradient, NHWC f16", f"input_gradient<{NHWC}, none>", wide(8, 4), 32, 6),
    Sample(
        "MXFP8 rows, bf16",
        "quantize_rows<BFloat16, e4m3>",
        encoding(4, CODES_STORE, MX_SCALE, avoids=WORD_STORE),
        elements=32,
        bytes_per_element=3 + 1 / 32,
    ),
    Sample(
        "FNUZ rows, bf16",
        "quantize_rows<BFloat16, e4m3_fnuz>",
        encoding(4, CODES_STORE, Count(WORD_STORE, 1), Count(DIVISION, 2), avoids=BYTE_STORE),
        elements=32,
        bytes_per_element=3 + 4 / 128,
    ),
    Sample(
        "MXFP4 rows, bf16",
        "quantize_rows<BFloat16, e2m1>",
        fp4_encoding(MX_SCALE, avoids="v_cvt_scalef32_pk_fp4_f32"),
        elements=32,
        bytes_per_element=2.5 + 1 / 32,
    ),
    Sample(
        "NVFP4 rows, bf16",
        "quantize_rows<BFloat16, e2m1>",
        fp4_encoding(
            Count(BYTE_STORE, 2),
            # In software, a pair takes one minimum to saturate, and one for its sticky bits.
            Count("v_pk_min_u16", 32),
            Count(DIVISION, 7),
            avoids="v_cvt_scalef32_pk_fp4_bf16",
        ),
        elements=32,
        bytes_per_element=2.5 + 1 / 16,
        most_shares={"gfx942": 0.88},
    ),
    Sample(
        "MXFP8 tiles, bf16",
        "quantize_tiles<BFloat16, e4m3>",
        encoding(8, CODES_STORE, MX_SCALE, Count("s_barrier", 2), avoids=WORD_STORE),
        elements=64,
        bytes_per_element=3 + 1 / 32,
    ),
    Sample(
        "FP8 per row, bf16",
        "quantize_long_rows<BFloat16, Plain>",
        per_row_fp8(8, 8, Count("s_barrier", 1)),
        elements=64,
        bytes_per_element=3,
    ),
    Sample(
        "RMSNorm and FP8 per row",
        "quantize_long_rows<BFloat16, Norm>",
        per_row_fp8(8, 16, Count("s_barrier", 2), Count(SQUARES, 120)),
        elements=64,
        bytes_per_element=3,
        later_loads=8,
        most_shares={"gfx942": 0.9, "gfx950": 0.8},
    ),
    Sample(
        "Add, RMSNorm and FP8 per row",
        "quantize_long_rows<BFloat16, ShortFused>",
        per_row_fp8(
            4, 12, Count("s_barrier", 2), Count("v_add_f32", 32), Count(SQUARES, 60), stores=4
        ),
        elements=32,
        bytes_per_element=7,
        later_loads=8,
    ),
    Sample(
        "SiLU-mul and FP8 per row",
        "quantize_long_rows<BFloat16, ShortFused>",
        per_row_fp8(4, 8, Count("s_barrier", 1), Count("v_exp_f32", 32)),
        elements=32,
        bytes_per_element=5,
        later_loads=4,
        most_shares={"gfx942": 0.65},
    ),
    Sample("Dequantize rows, bf16", "dequantize_rows<BFloat16, e4m3>", decoding(4), 32, 3 + 1 / 32),
    Sample(
        "Dequantize tiles, bf16", "dequantize_tiles<BFloat16, e4m3>", decoding(8), 64, 3 + 1 / 32
    ),
)
