// A thread's accumulators for one channel, and how their partial results merge.
#pragma once

#include "kernels/batchnorm/launch.hpp"
#include "kernels/common/sums.hpp"

namespace kernels::detail::batchnorm {

/// A thread flushes its f32 sums after this many steps, which bounds each chain of roundings.
inline constexpr int flush_steps = 32;

/// 1 / count. A count of 0 has sums of 0, so any finite factor will do for it.
KERNELS_DEVICE float inverse_of(float count) {
  return platform::quick_reciprocal(std::fmax(count, 1.0F));
}

/// A compensated sum in two registers, whose error does not grow with its length. Callers add to
/// `pending`, and flush now and then.
class CompensatedSum {
 public:
  float pending = 0;

  /// Moves `pending` into the sum. What that addition rounds away stays in `pending`.
  KERNELS_DEVICE void flush() {
    const float before = sum_;
    sum_ = std::fma(pending, 1 / unit, before);
    pending = is_finite(sum_) ? std::fma(before - sum_, unit, pending) : 0;
  }

  KERNELS_DEVICE float times(float factor) const {
    return std::fma(sum_, unit * factor, pending * factor);
  }

 private:
  /// The sum is kept in this unit, so that a sum of squares of any length overflows only where
  /// `pending` does.
  static constexpr float unit = 0x1p32F;
  float sum_ = 0;
};

/// Whether a thread flushes after the fragment that begins at this step.
constexpr bool flushes_after(int first_step) {
  return (first_step + loads_per_thread) % flush_steps == 0;
}

/// The sums of x - shift and of its square (the shifted-data algorithm). The variance cancels as
/// far as the shift is from the mean, so the shift starts as one of the values and then follows
/// their mean.
struct ShiftedSums {
  float shift = 0;
  float sum = 0;
  CompensatedSum squares;

  /// Makes the mean of the `count` values so far the new shift.
  KERNELS_DEVICE void recentre(float count) {
    const float mean = std::fma(sum, inverse_of(count), shift);
    const float move = mean - shift;
    const float rest = std::fma(-count, move, sum);
    squares.pending = std::fma(-move, sum + rest, squares.pending);
    shift = mean;
    sum = rest;
  }

  KERNELS_DEVICE WelfordState welford(float count) const {
    const float offset = sum * inverse_of(count);
    const float variance = std::fma(-offset, offset, squares.times(inverse_of(count)));
    return {shift, offset, count, variance < 0 ? 0 : variance};
  }
};

/// Chan's parallel merge: the variance of a union is the mean of its parts' variances, plus the
/// variance of their means.
template <int Count>
KERNELS_DEVICE WelfordState merged(const WelfordState (&parts)[Count]) {
  float shift = parts[0].mean;
  KERNELS_UNROLL
  for (int i = 1; i < Count; ++i) shift = parts[i].count > 0 ? parts[i].mean : shift;
  const float count = tree_sum<Count>([&](int i) { return parts[i].count; });
  const float inverse = inverse_of(count);
  const auto weight = [&](int i) { return parts[i].count * inverse; };
  const auto gap = [&](int i) { return (parts[i].mean - shift) + parts[i].mean_rest; };
  const float rest = tree_sum<Count>([&](int i) { return weight(i) * gap(i); });
  const float variance = tree_sum<Count>([&](int i) {
    return std::fma(weight(i) * (gap(i) - rest), gap(i) - rest, weight(i) * parts[i].variance);
  });
  const float mean = shift + rest;
  return {mean, rest - (mean - shift), count, variance};
}

template <int Count>
KERNELS_DEVICE GradientSums merged(const GradientSums (&parts)[Count]) {
  return {tree_sum<Count>([&](int i) { return parts[i].g; }),
          tree_sum<Count>([&](int i) { return parts[i].g_deviation; })};
}

template <class Partial>
KERNELS_DEVICE Partial merged_pair(const Partial& a, const Partial& b) {
  const Partial both[] = {a, b};
  return merged(both);
}

}  // namespace kernels::detail::batchnorm
