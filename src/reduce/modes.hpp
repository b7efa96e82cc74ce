#pragma once

#include <kernels/reduction.hpp>

namespace kernels::detail {

/// Whether the result stands for one element, and so has an index.
constexpr bool selects(ReduceMode mode) {
  return mode == ReduceMode::min || mode == ReduceMode::max || mode == ReduceMode::amax;
}

}  // namespace kernels::detail
