#pragma once

#include <kernels/reduction.hpp>

namespace kernels::detail {

/// Whether the result stands for one element, and so has an index.
constexpr bool selects(ReduceMode mode) {
  return mode == ReduceMode::min || mode == ReduceMode::max || mode == ReduceMode::amax;
}

/// Whether the result of integers always fits their type. That of `amax` does not: |-128| is 128.
constexpr bool keeps_range(ReduceMode mode) {
  return mode == ReduceMode::min || mode == ReduceMode::max;
}

/// The type that holds the other modes' results of integers, as in NumPy.
constexpr DataType widened_type(ReduceMode mode) {
  return mode == ReduceMode::avg || mode == ReduceMode::norm2 ? DataType::f64 : DataType::i64;
}

}  // namespace kernels::detail
