// What a lane keeps of one channel while it folds, and how the results merge.
#pragma once

#include "kernels/batchnorm/launch.hpp"
#include "kernels/common/sums.hpp"

namespace kernels::detail::batchnorm {

/// The steps after which a lane's f32 sums are settled, so that no run of roundings is longer.
inline constexpr int flush_steps = 32;

/// A count of 0 has sums of 0, so any finite factor will do for it.
KERNELS_DEVICE float inverse_of(float count) {
  return platform::quick_reciprocal(std::fmax(count, 1.0F));
}

/// A sum whose error does not grow with its length, in two registers.
class CompensatedSum {
 public:
  float pending = 0;

  /// What the addition rounds away stays in `recent`.
  KERNELS_DEVICE void flush() {
    const float before = sum_;
    sum_ = std::fma(pending, 1 / unit, before);
    pending = is_finite(sum_) ? std::fma(before - sum_, unit, pending) : 0;
  }

  KERNELS_DEVICE float times(float factor) const {
    return std::fma(sum_, unit * factor, pending * factor);
  }

 private:
  /// So that a sum of squares overflows only where one run of them does, however long it is.
  static constexpr float unit = 0x1p32F;
  float sum_ = 0;
};

/// Whether a lane settles after the batch that begins at this step.
constexpr bool flushes_after(int first_step) {
  return (first_step + loads_per_thread) % flush_steps == 0;
}

/// The variance cancels as far as the anchor is from the mean, so the anchor starts as one of the
/// values and then follows their mean.
struct ShiftedSums {
  float shift = 0;
  float sum = 0;
  CompensatedSum squares;

  /// Makes their mean the anchor.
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

/// The variance of a union is the mean of its parts' variances, plus the variance of their means.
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
