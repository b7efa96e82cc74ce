"""What the code of every kernel must keep to."""

import re
from collections.abc import Iterator

from code_objects import Kernel, Target

MOST_CODE_BYTES = 16_000_000
STREAMING_WAVES = 4

WIDE_LOAD = r"global_load_(dwordx4|b128)"
WIDE_STORE = r"global_store_(dwordx4|b128)"

# These touch a few values for each output, or go element by element.
NARROW_FAMILIES = {
    "backward_small",
    "clear",
    "dequantize_general",
    "fill_scales",
    "find_fp8_mse_scales",
    "find_scales",
    "merge_partials",
    "merge_parts",
    "merge_splits",
    "quantize_general",
    "train_small",
}

FP8_FLAVOURS = {"gfx942": "_fnuz", "gfx950": "", "gfx1200": "", "gfx1201": ""}

# A product that LLVM has folded into a conversion to f16 by adding 0, which turns -0 into 0.
LOST_ZERO_SIGN = r"v_(fma|mad)_mix(lo|hi)_f16 [^,]+, [^,]+, [^,]+, 0\s"


def wide_access(kernel: Kernel) -> str | None:
    # These packs have fewer than 16 bytes, as a thread has registers to fold no more.
    has_short_packs = re.search(
        r"(unsigned char, [48]|Half, 4|BFloat16, 4)>|periodic<unsigned char", kernel.name
    )
    # No schedule for Radeon uses these, so there they are empty.
    if kernel.family.endswith("_in_registers") and not kernel.target.startswith("gfx9"):
        return None
    if kernel.family in NARROW_FAMILIES or "strided" in kernel.name or has_short_packs:
        return None
    return WIDE_STORE if kernel.family.startswith("dequantize") else WIDE_LOAD


def least_waves(kernel: Kernel) -> int:
    """Only kernels that cache their input, or that `min_blocks_of` excepts, may have fewer."""
    if kernel.family.endswith("_in_registers"):
        return 1
    if kernel.family in ("train_small", "backward_small"):
        # As in `small_resident_blocks`.
        return 2 if kernel.name.endswith(" 1>") else 1
    if kernel.name.endswith(("shared>", " Fused>", " FusedUnaligned>")):
        return 2
    if kernel.family == "transpose":
        return 3
    if re.match(r"backward<TileIterator<\w+, 8, generic\w*>", kernel.name):
        return 3
    return STREAMING_WAVES


def most_scalar_spills(kernel: Kernel) -> int:
    """Older compilers spill a few. Those go to the lanes of a vector register, not to memory."""
    return 0 if kernel.llvm_version >= 22 else 16


def native_conversions(kernel: Kernel) -> Iterator[str]:
    """The instructions that a kernel must have."""
    if kernel.family == "quantize_long_rows":
        # It branches on the element type.
        if kernel.target in FP8_FLAVOURS:
            yield from ("v_cvt_pk_fp8_f32", "v_cvt_pk_bf8_f32")
        if kernel.target == "gfx950":
            yield "v_cvt_scalef32_pk_fp4_f32"
    found = re.fullmatch(r"(de)?quantize_(?:rows|tiles)<(\w+), (\w+)>", kernel.name)
    if not found:
        return
    decodes, high_precision, element = found.groups()
    flavour = FP8_FLAVOURS.get(kernel.target)
    for layout, suffix in (("e4m3", "fp8"), ("e5m2", "bf8")):
        if flavour is None or not element.startswith(layout):
            continue
        if decodes and element == layout + flavour:
            yield f"v_cvt_f32_{suffix}"
        # Each flavour's conversion serves the other too, with one exception.
        if not decodes and (flavour, element) != ("", "e5m2_fnuz"):
            yield f"v_cvt_pk_{suffix}_f32"
    if kernel.target == "gfx950" and element == "e2m1":
        yield "v_cvt_scalef32_pk_f32_fp4" if decodes else "v_cvt_scalef32_pk_fp4_f32"
        if kernel.family == "quantize_rows" and high_precision == "BFloat16":
            yield "v_cvt_scalef32_pk_fp4_bf16"
    if kernel.target == "gfx950" and decodes and high_precision == "BFloat16":
        yield "v_cvt_pk_bf16_f32"


def faults_of_kernel(kernel: Kernel) -> Iterator[str]:
    if kernel.scratch_bytes:
        yield f"uses {kernel.scratch_bytes} bytes of scratch memory"
    if kernel.vector_spills:
        yield f"spills {kernel.vector_spills} vector registers"
    if kernel.scalar_spills > most_scalar_spills(kernel):
        yield f"spills {kernel.scalar_spills} scalar registers"
    access = wide_access(kernel)
    if access and not re.search(access, kernel.code):
        yield f"has no 16-byte global {'load' if access == WIDE_LOAD else 'store'}"
    if kernel.waves < least_waves(kernel):
        yield (
            f"has {kernel.waves} waves per SIMD, but needs {least_waves(kernel)}"
            f" ({kernel.vgprs} registers, {kernel.lds_bytes} bytes of LDS)"
        )
    wanted = set(native_conversions(kernel))
    for instruction in sorted(wanted):
        if instruction not in kernel.code:
            yield f"lacks the native conversion {instruction}"
    for instruction in ("v_cvt_pk_fp8_f32", "v_cvt_pk_bf8_f32"):
        if instruction in kernel.code and instruction not in wanted:
            yield f"has {instruction}, which writes another format on this GPU"
    if re.search(LOST_ZERO_SIGN, kernel.code):
        yield "loses the sign of a zero in a conversion to f16"


def faults_of(target: Target) -> Iterator[str]:
    if target.code_bytes > MOST_CODE_BYTES:
        yield f"{target.name}: {target.code_bytes} bytes of code, more than {MOST_CODE_BYTES}"
    for kernel in target.kernels:
        for fault in faults_of_kernel(kernel):
            yield f"{target.name}: {kernel.name} {fault}"
