// Software forms of the intrinsics, for the platforms that lack them.
#pragma once

#include <hip/hip_runtime.h>
#include <kernels/tensor.hpp>

#include "kernels/platform/annotations.hpp"

#include <bit>
#include <cstdint>

namespace kernels::platform {

template <class T>
KERNELS_DEVICE T load_prefetching(const T* from) {
  return *from;
}

KERNELS_DEVICE void prefetch(const void* /*at*/) {}
KERNELS_DEVICE void prefetch_l2(const void* /*at*/) {}

KERNELS_DEVICE std::uint32_t and_xor(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  return (a & b) ^ c;
}

template <class Real>
KERNELS_DEVICE Real max_or_nan(Real a, Real b) {
  return a > b || a != a ? a : b;
}

template <class Real>
KERNELS_DEVICE Real max_number(Real a, Real b) {
  return b > a ? b : a;
}

using Halves = std::uint16_t __attribute__((vector_size(4)));

KERNELS_DEVICE std::uint32_t max_halves(std::uint32_t a, std::uint32_t b) {
  const auto first = std::bit_cast<Halves>(a);
  const auto second = std::bit_cast<Halves>(b);
  return std::bit_cast<std::uint32_t>(first > second ? first : second);
}

KERNELS_DEVICE std::uint32_t min_halves(std::uint32_t a, std::uint32_t b) {
  return ~max_halves(~a, ~b);
}

/// Magnitudes order as their bits do.
template <DataType>
KERNELS_DEVICE std::uint32_t max_magnitudes(std::uint32_t a, std::uint32_t b) {
  return max_halves(a & 0x7FFF7FFF, b & 0x7FFF7FFF);
}

/// The nearest bfloat16, in the high half.
KERNELS_DEVICE std::uint32_t bfloat16_above(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  // Rounding could carry a NaN into infinity, or past the sign.
  return value != value ? 0x7FFF0000 : bits + 0x7FFF + (bits >> 16 & 1);
}

/// It rounds to f32 first, which no caller's operands notice.
KERNELS_DEVICE std::uint32_t bfloat16_fma(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  const auto half = [&](int shift) {
    const auto widened = [&](std::uint32_t pair) {
      return std::bit_cast<float>(pair >> shift << 16);
    };
    return bfloat16_above(widened(a) * widened(b) + widened(c)) >> 16 << shift;
  };
  return half(0) | half(16);
}

// Kernels on a stream do not overlap, so there is nothing to wait for.
KERNELS_DEVICE void grid_dependency_wait() {}

}  // namespace kernels::platform
