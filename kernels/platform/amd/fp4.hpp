// Conversions to and from E2M1 on AMD GPUs. gfx950 has instructions for them, which divide or
// multiply by a power of two, and saturate.
#pragma once

#include <hip/hip_runtime.h>

#include "kernels/platform/amd/conversions.hpp"
#include "kernels/platform/annotations.hpp"

#include <bit>
#include <cmath>
#include <cstdint>

namespace kernels::platform {

template <class Value>
KERNELS_DEVICE std::uint32_t encode_fp4(const Value& value);

/// A pair of bf16, times a factor.
KERNELS_DEVICE Pair<float> products_of(std::uint32_t pair, float factor) {
  return std::bit_cast<Pair<float>>(Pair<std::uint32_t>{pair << 16, pair & 0xFFFF0000}) * factor;
}

#if defined(__gfx950__)

inline constexpr bool has_fp4 = true;

template <class Value>
KERNELS_DEVICE std::uint32_t encode_fp4(const Value& value) {
  std::uint32_t word = __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(0, value(0), value(1), 1.0F, 0);
  word = __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(word, value(2), value(3), 1.0F, 1);
  word = __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(word, value(4), value(5), 1.0F, 2);
  return __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(word, value(6), value(7), 1.0F, 3);
}

template <class Codes>
KERNELS_DEVICE float decode_fp4(Codes codes, int i) {
  const std::uint32_t byte = static_cast<std::uint32_t>(codes) >> 8 * (i / 2);
  return __builtin_amdgcn_cvt_scalef32_pk_f32_fp4(byte, 1.0F, 0)[i % 2];
}

template <bool power_of_two, class Pairs>
KERNELS_DEVICE std::uint32_t encode_scaled_e2m1(const Pairs& pairs, float factor) {
  if constexpr (!power_of_two)
    return encode_fp4([&](int i) { return products_of(pairs[i / 2], factor)[i % 2]; });
  // The instruction reads only the exponent field of 1 / factor.
  const auto scale = std::bit_cast<float>(0x7F000000 - (std::bit_cast<int>(factor) & 0x7F800000));
  const auto pair = [&](int k) { return std::bit_cast<Pair<__bf16>>(pairs[k]); };
  std::uint32_t word = __builtin_amdgcn_cvt_scalef32_pk_fp4_bf16(0, pair(0), scale, 0);
  word = __builtin_amdgcn_cvt_scalef32_pk_fp4_bf16(word, pair(1), scale, 1);
  word = __builtin_amdgcn_cvt_scalef32_pk_fp4_bf16(word, pair(2), scale, 2);
  return __builtin_amdgcn_cvt_scalef32_pk_fp4_bf16(word, pair(3), scale, 3);
}

#else

inline constexpr bool has_fp4 = false;

template <class Codes>
KERNELS_DEVICE float decode_fp4(Codes codes, int i);

/// The codes of the magnitudes of a pair of bf16 times a factor, each in a half of the word.
///
/// An f16 that is 2^-14 of an E2M1 has its code, followed by 9 more bits. A bf16 that does not
/// round to zero fills at most 8 of them, so nothing is lost before the last step rounds them away.
/// Unless the factor is a power of two, a product has more bits than a bf16. They can only break a
/// tie, so a sticky bit stands for them.
template <bool power_of_two>
KERNELS_DEVICE std::uint32_t e2m1_magnitudes(std::uint32_t pair, float factor) {
  using Halves = Pair<std::uint16_t>;
  constexpr float unit = 0x1p-14F;
  const Pair<float> values =
      power_of_two ? products_of(pair, factor * unit) : products_of(pair, factor) * unit;
  const auto halves =
      std::bit_cast<Halves>(__builtin_amdgcn_cvt_pkrtz(std::fabs(values.x), std::fabs(values.y)));
  const Halves greatest = 7 << 9;
  Halves steps = (halves < greatest ? halves : greatest) >> 1;
  if constexpr (!power_of_two) {
    const auto bits = std::bit_cast<Pair<std::uint32_t>>(values);
    const auto rest = std::bit_cast<Halves>(__builtin_amdgcn_perm(bits.y, bits.x, low_halves));
    // LLVM would turn a minimum with a known 1 into two comparisons and two selects.
    std::uint32_t ones = each_half;
    asm("" : "+s"(ones));
    steps |= __builtin_elementwise_min(rest, std::bit_cast<Halves>(ones));
  }
  // Below 2^11, an f16's bits are proportional to its value. So this divides them, and rounds.
  constexpr _Float16 per_code = 0x1p-8F;
  return std::bit_cast<std::uint32_t>(std::bit_cast<Pair<_Float16>>(steps) * per_code);
}

template <bool power_of_two, class Pairs>
KERNELS_DEVICE std::uint32_t encode_scaled_e2m1(const Pairs& pairs, float factor) {
  // The codes of two pairs, a byte each. The low half has those of the even elements.
  const auto bytes = [&](int k) {
    constexpr std::uint32_t top_bytes = 0x07030501;
    const std::uint32_t signs = __builtin_amdgcn_perm(pairs[k + 1], pairs[k], top_bytes);
    const std::uint32_t magnitudes = e2m1_magnitudes<power_of_two>(pairs[k + 1], factor) << 8 |
                                     e2m1_magnitudes<power_of_two>(pairs[k], factor);
    return (signs >> 4 & 8 * each_byte) | magnitudes;
  };
  return __builtin_amdgcn_perm(bytes(2), bytes(0), high_halves) << 4 |
         __builtin_amdgcn_perm(bytes(2), bytes(0), low_halves);
}

#endif

}  // namespace kernels::platform
