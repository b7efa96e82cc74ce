#pragma once

#include <kernels/reduction.hpp>

#include <algorithm>
#include <array>

namespace kernels::miopen {

/// The mode of each of MIOpen's miopenReduceTensorOp_t, by its number.
inline constexpr std::array modes{ReduceMode::add,   ReduceMode::mul,   ReduceMode::min,
                                  ReduceMode::max,   ReduceMode::amax,  ReduceMode::avg,
                                  ReduceMode::norm1, ReduceMode::norm2, ReduceMode::mul_no_zeros};

constexpr int number_of(ReduceMode mode) {
  return static_cast<int>(std::ranges::find(modes, mode) - modes.begin());
}

constexpr bool has_mode(ReduceMode mode) { return number_of(mode) < std::ssize(modes); }

/// Whether MIOpen gives indices in this mode.
constexpr bool has_indices(ReduceMode mode) {
  return mode == ReduceMode::min || mode == ReduceMode::max || mode == ReduceMode::amax;
}

}  // namespace kernels::miopen
