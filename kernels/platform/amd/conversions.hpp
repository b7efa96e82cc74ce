// Conversions between floats and the 16-bit types on AMD GPUs.
#pragma once

#include <hip/hip_runtime.h>

#include "kernels/platform/annotations.hpp"

#include <bit>
#include <cstdint>

namespace kernels::platform {

/// Arithmetic on a pair is one instruction: for 16-bit types always, and for floats on Instinct.
template <class T>
using Pair = T __attribute__((ext_vector_type(2)));

inline constexpr std::uint32_t each_byte = 0x01010101;
inline constexpr std::uint32_t each_half = 0x00010001;

/// Selectors for __builtin_amdgcn_perm, which join the like halves of two words.
inline constexpr std::uint32_t low_halves = 0x05040100;
inline constexpr std::uint32_t high_halves = 0x07060302;

KERNELS_DEVICE float half_to_float(std::uint16_t bits) {
  return static_cast<float>(std::bit_cast<_Float16>(bits));
}

template <class Small>
KERNELS_DEVICE std::uint32_t to_pair_of(float a, float b) {
  return std::bit_cast<std::uint32_t>(__builtin_convertvector(Pair<float>{a, b}, Pair<Small>));
}

KERNELS_DEVICE std::uint32_t to_half_pair(float a, float b) {
  // LLVM would fold a product into the conversion as x * y + 0, which turns -0 into 0.
  asm("" : "+v"(a));
  asm("" : "+v"(b));
  return to_pair_of<_Float16>(a, b);
}

KERNELS_DEVICE std::uint32_t to_bfloat16_pair(float a, float b) {
#if defined(__gfx950__)
  return to_pair_of<__bf16>(a, b);
#else
  using Unsigned = Pair<std::uint16_t>;
  using Signed = Pair<std::int16_t>;
  // A quiet NaN is still one in its high half. The result of arithmetic is quiet already.
  const auto bits = [](float x) {
    return std::bit_cast<std::uint32_t>(__builtin_canonicalizef(x));
  };
  const std::uint32_t kept = __builtin_amdgcn_perm(bits(b), bits(a), high_halves);
  const std::uint32_t dropped = __builtin_amdgcn_perm(bits(b), bits(a), low_halves);
  // With the last kept bit, a tie is above a half just where it rounds up.
  const auto rest = std::bit_cast<Unsigned>(dropped | (kept & each_half));
  const Unsigned up = __builtin_elementwise_sub_sat(rest, Unsigned{1, 1}) >> 15;
  // Neither the greatest positive NaN nor the greatest negative one may wrap around to a zero.
  const Signed sum =
      __builtin_elementwise_add_sat(std::bit_cast<Signed>(kept), std::bit_cast<Signed>(up));
  return std::bit_cast<std::uint32_t>(
      __builtin_elementwise_max(std::bit_cast<Unsigned>(sum), std::bit_cast<Unsigned>(kept)));
#endif
}

}  // namespace kernels::platform
