// The stored types, and conversions between them and the types that arithmetic is done in.
#pragma once

#include <kernels/tensor.hpp>

#include "kernels/platform/platform.hpp"

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace kernels::detail {

using std::int64_t;
using std::uint32_t;

struct Half {
  std::uint16_t bits;
};

struct BFloat16 {
  std::uint16_t bits;
};

/// Unlike a bool, it may hold any byte.
struct Bool {
  std::uint8_t bits;
};

template <class T>
concept SmallFloat = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

/// The unsigned integer of T's size.
template <class T>
using BitsOf = std::conditional_t<sizeof(T) <= 2,
                                  std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>,
                                  std::conditional_t<sizeof(T) == 4, uint32_t, std::uint64_t>>;

template <class T>
KERNELS_DEVICE BitsOf<T> bits_in(T value) {
  return std::bit_cast<BitsOf<T>>(value);
}

template <class Real>
KERNELS_DEVICE Real infinity() {
  return std::numeric_limits<Real>::infinity();
}

template <class Real>
KERNELS_DEVICE bool is_finite(Real value) {
  return std::fabs(value) < infinity<Real>();
}

template <class Real, class T>
KERNELS_DEVICE Real widen(T value) {
  if constexpr (std::is_same_v<T, Half>) {
    return platform::half_to_float(value.bits);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return std::bit_cast<float>(uint32_t{value.bits} << 16);
  } else if constexpr (std::is_same_v<T, Bool>) {
    return value.bits != 0 ? 1 : 0;
  } else {
    return static_cast<Real>(value);
  }
}

/// Two values rounded to nearest even, the first in the low bits.
template <SmallFloat T>
KERNELS_DEVICE uint32_t narrow_pair(float a, float b) {
  if constexpr (std::is_same_v<T, Half>) {
    return platform::to_half_pair(a, b);
  } else {
    return platform::to_bfloat16_pair(a, b);
  }
}

/// Rounds to odd, so that a second rounding to 16 bits gives what a single one would.
KERNELS_DEVICE float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  const double back = nearest;
  if (back == value || !is_finite(nearest)) return nearest;
  const uint32_t toward_zero = bits_in(nearest) - (std::fabs(back) > std::fabs(value) ? 1 : 0);
  return std::bit_cast<float>(toward_zero | 1);
}
KERNELS_DEVICE float round_to_odd(float value) { return value; }

/// Rounds to nearest even. Integers saturate, and take NaN as 0. A Bool is an integer from 0 to 1.
/// Only they can be made from an integer, whose type must hold all of theirs.
template <class T, class Real>
KERNELS_DEVICE T narrow(Real value) {
  if constexpr (SmallFloat<T>) {
    return {static_cast<std::uint16_t>(narrow_pair<T>(round_to_odd(value), 0))};
  } else if constexpr (std::is_same_v<T, Bool>) {
    return {narrow<std::uint8_t>(value) != 0};
  } else if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (value >= static_cast<Real>(Limits::max())) return Limits::max();
    if (value <= static_cast<Real>(Limits::min())) return Limits::min();
    if constexpr (std::is_integral_v<Real>) {
      return static_cast<T>(value);
    } else {
      return value == value ? static_cast<T>(std::rint(value)) : T{0};
    }
  } else {
    return static_cast<T>(value);
  }
}

// The next three functions turn a run-time type into a compile-time one. On the host that picks a
// kernel; in a kernel it is a uniform branch. Planning has refused all other types.

template <class Visit>
constexpr void with_float_type(DataType type, const Visit& visit) {
  if (type == DataType::f32) {
    visit(float{});
  } else if (type == DataType::f16) {
    visit(Half{});
  } else {
    platform::debug_assert(type == DataType::bf16);
    visit(BFloat16{});
  }
}

template <class Visit>
constexpr void with_integer_type(DataType type, const Visit& visit) {
  if (type == DataType::i64) {
    visit(int64_t{});
  } else if (type == DataType::i32) {
    visit(std::int32_t{});
  } else if (type == DataType::i8) {
    visit(std::int8_t{});
  } else if (type == DataType::u8) {
    visit(std::uint8_t{});
  } else {
    platform::debug_assert(type == DataType::boolean);
    visit(Bool{});
  }
}

template <class Visit>
constexpr void with_number_type(DataType type, const Visit& visit) {
  if (type == DataType::f64) {
    visit(double{});
  } else if (type == DataType::f32 || type == DataType::f16 || type == DataType::bf16) {
    with_float_type(type, visit);
  } else {
    with_integer_type(type, visit);
  }
}

}  // namespace kernels::detail
