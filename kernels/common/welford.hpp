// The mean and the variance of many values in one pass, without cancellation.
#pragma once

#include "kernels/common/sums.hpp"

#include <cmath>

namespace kernels::detail {

/// The count, mean and variance of some values, as Welford's and Chan's algorithms keep them.
template <class Real>
struct alignas(16) WelfordState {
  /// The mean is the sum of these two numbers, so that differences of means stay exact however
  /// large the means are.
  Real mean;
  Real mean_rest;
  Real count;
  /// The biased variance stands in for the usual M2, which would overflow long before it.
  Real variance;
};

/// 1 / count. A count of 0 has sums of 0, so any finite factor will do for it.
KERNELS_DEVICE float inverse_of(float count) {
  return platform::quick_reciprocal(std::fmax(count, 1.0F));
}
KERNELS_DEVICE double inverse_of(double count) { return 1 / std::fmax(count, 1.0); }

/// The sums of x - shift and of its square (the shifted-data algorithm). The variance cancels as
/// far as the shift is from the mean, so the shift starts as one of the values and then follows
/// their mean. `sum` counts in units of `Unit`, which gives it more range.
template <class Real, int Unit = 1>
struct ShiftedSums {
  Real shift = 0;
  Real sum = 0;
  CompensatedSum<Real> squares;

  /// Makes the mean of the `count` values so far the new shift.
  KERNELS_DEVICE void recentre(Real count) {
    const Real mean = std::fma(sum, inverse_of(count) * Unit, shift);
    const Real move = mean - shift;
    const Real rest = std::fma(-count / Unit, move, sum);
    squares.pending = std::fma(-move * Unit, sum + rest, squares.pending);
    shift = mean;
    sum = rest;
  }

  KERNELS_DEVICE WelfordState<Real> welford(Real count) const {
    const Real offset = sum * (inverse_of(count) * Unit);
    const Real variance = std::fma(-offset, offset, squares.times(inverse_of(count)));
    return {shift, offset, count, variance < 0 ? 0 : variance};
  }
};

/// Chan's parallel merge: the variance of a union is the mean of its parts' variances, plus the
/// variance of their means.
template <int Count, class Real>
KERNELS_DEVICE WelfordState<Real> merged(const WelfordState<Real> (&parts)[Count]) {
  Real shift = parts[0].mean;
  KERNELS_UNROLL
  for (int i = 1; i < Count; ++i) shift = parts[i].count > 0 ? parts[i].mean : shift;
  const Real count = tree_sum<Count>([&](int i) { return parts[i].count; });
  const Real inverse = inverse_of(count);
  const auto weight = [&](int i) { return parts[i].count * inverse; };
  const auto gap = [&](int i) { return (parts[i].mean - shift) + parts[i].mean_rest; };
  const Real rest = tree_sum<Count>([&](int i) { return weight(i) * gap(i); });
  const Real variance = tree_sum<Count>([&](int i) {
    return std::fma(weight(i) * (gap(i) - rest), gap(i) - rest, weight(i) * parts[i].variance);
  });
  const Real mean = shift + rest;
  return {mean, rest - (mean - shift), count, variance};
}

}  // namespace kernels::detail
