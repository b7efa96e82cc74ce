// What each tensor of a batchnorm descriptor is to the kernels.
#pragma once

#include "src/core/fields.hpp"

#include <cstdint>

namespace kernels::detail {

/// Each role has its own member of the kernels' Params.
enum class BatchnormRole : std::uint8_t {
  /// x, dy, the residual, or y going backward. A table of fields lists them in the kernels' order.
  input,
  output,  ///< y or dx.
  dresidual,
  scale,
  bias,
  dscale,
  dbias,
  // The statistics to normalize with, whether they are given, saved or frozen.
  mean,
  variance,
  inv_std,
  // The statistics that are written.
  saved_mean,
  saved_inv_std,
  running_mean,
  running_variance,
  next_running_mean,
  next_running_variance,
  num_batches_tracked,
  totals,  ///< The f64 rows that pass between devices.
};

/// Decides a tensor's dims and types.
enum class BatchnormCategory : std::uint8_t { data, parameter, statistic, counter, totals };

constexpr BatchnormCategory category_of(BatchnormRole role) {
  using enum BatchnormRole;
  switch (role) {
    case input:
    case output:
    case dresidual: return BatchnormCategory::data;
    case scale:
    case bias:
    case dscale:
    case dbias: return BatchnormCategory::parameter;
    case mean:
    case variance:
    case inv_std:
    case saved_mean:
    case saved_inv_std:
    case running_mean:
    case running_variance:
    case next_running_mean:
    case next_running_variance: return BatchnormCategory::statistic;
    case num_batches_tracked: return BatchnormCategory::counter;
    case totals: break;
  }
  return BatchnormCategory::totals;
}

template <class Base>
struct BatchnormOperand : Base {
  BatchnormRole role;
};

template <class Base>
constexpr BatchnormOperand<Base> as(BatchnormRole role, const Base& operand) {
  return {operand, role};
}

}  // namespace kernels::detail
