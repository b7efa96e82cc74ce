// Software forms of the intrinsics, for the platforms that lack them.
#pragma once

#include <hip/hip_runtime.h>

#include "kernels/platform/annotations.hpp"

#include <bit>
#include <cstdint>

namespace kernels::platform {

template <class T>
KERNELS_DEVICE T load_prefetching(const T* from) {
  return *from;
}

KERNELS_DEVICE void prefetch(const void* /*at*/) {}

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

/// The nearest bfloat16, in the high half.
KERNELS_DEVICE std::uint32_t bfloat16_above(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  // Rounding could carry a NaN into infinity, or past the sign.
  return value != value ? 0x7FFF0000 : bits + 0x7FFF + (bits >> 16 & 1);
}

// Kernels on a stream do not overlap, so there is nothing to wait for.
KERNELS_DEVICE void grid_dependency_wait() {}

}  // namespace kernels::platform
