#pragma once

#include <kernels/reduction.hpp>

namespace kernels::detail {

/// Whether the result stands for one element, and so has an index.
constexpr bool selects(ReduceMode mode) {
  return mode == ReduceMode::min || mode == ReduceMode::max || mode == ReduceMode::amax;
}

constexpr bool multiplies(ReduceMode mode) {
  return mode == ReduceMode::mul || mode == ReduceMode::mul_no_zeros;
}

/// Whether the result of integers always fits their type. That of `amax` does not: |-128| is 128.
constexpr bool keeps_range(ReduceMode mode) {
  return mode == ReduceMode::min || mode == ReduceMode::max;
}

/// Whether the result of integers is an integer.
constexpr bool keeps_integers(ReduceMode mode) {
  return mode != ReduceMode::avg && mode != ReduceMode::norm2 && mode != ReduceMode::logsumexp &&
         mode != ReduceMode::variance;
}

/// The type that holds the results of integers where x's does not.
constexpr DataType widened_type(ReduceMode mode) {
  return keeps_integers(mode) ? DataType::i64 : DataType::f64;
}

}  // namespace kernels::detail
