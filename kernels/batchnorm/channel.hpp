// The arithmetic of one channel: its statistics, and what its elements are multiplied by.
#pragma once

#include "kernels/batchnorm/launch.hpp"
#include "kernels/common/numbers.hpp"

#include <cmath>

namespace kernels::detail::batchnorm {

KERNELS_DEVICE float load(const Parameter<const void>& parameter, int64_t channel, float absent) {
  float value = absent;
  if (parameter.data == nullptr) return value;
  with_float_type(parameter.type, [&](auto type) {
    value = widen<float>(static_cast<const decltype(type)*>(parameter.data)[channel]);
  });
  return value;
}

KERNELS_DEVICE void store(const Parameter<void>& parameter, int64_t channel, float value) {
  if (parameter.data == nullptr) return;
  with_float_type(parameter.type, [&](auto type) {
    static_cast<decltype(type)*>(parameter.data)[channel] = narrow<decltype(type)>(value);
  });
}

KERNELS_DEVICE float activate(const Relu& relu, float z) {
  // A slope of 0 times -inf would be NaN.
  const float below = relu.slope == 0 ? relu.lower : relu.lower + relu.slope * (z - relu.lower);
  const float above = z > relu.upper ? relu.upper : z;
  return z <= relu.lower ? below : above;
}

KERNELS_DEVICE float derivative(const Relu& relu, float z) {
  const float above = z > relu.upper ? 0.0F : 1.0F;
  return z <= relu.lower ? relu.slope : above;
}

/// A lane's sums for one channel. The variance cancels as far as the anchor is from the mean, so
/// the anchor starts as one of the values and then follows their mean.
struct Deviations {
  float anchor = 0;
  double sum = 0;
  double squares = 0;

  /// Makes their mean the anchor.
  KERNELS_DEVICE void recentre(float count) {
    const float mean = anchor + static_cast<float>(sum) * (1 / count);
    const double move = static_cast<double>(mean) - anchor;
    const double rest = sum - count * move;
    *this = {mean, rest, squares - move * (sum + rest)};
  }

  KERNELS_DEVICE Moments moments(float count) const {
    if (count == 0) return {};
    const float inverse = 1 / count;
    const double offset = sum * inverse;
    const auto variance = static_cast<float>(squares * inverse - offset * offset);
    return {anchor + offset, count, variance < 0 ? 0 : variance};
  }
};

/// Chan's pairwise update.
KERNELS_DEVICE Moments merge_moments(const Moments& a, const Moments& b) {
  if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
  const float count = a.count + b.count;
  const auto gap = static_cast<float>(b.mean - a.mean);
  const float inverse = 1 / count;
  const float share_a = a.count * inverse;
  const float share_b = b.count * inverse;
  const float step = gap * share_b;
  return {a.mean + step, count, share_a * (a.variance + gap * step) + share_b * b.variance};
}

KERNELS_DEVICE GradientSums merge_sums(const GradientSums& a, const GradientSums& b) {
  return {a.g + b.g, a.g_deviation + b.g_deviation};
}

struct Statistics {
  float mean;
  float inv_std;
};

KERNELS_DEVICE float inv_std_of(const Job& job, float variance) {
  return 1 / std::sqrt(variance + job.epsilon);
}

KERNELS_DEVICE Statistics given_statistics(const Job& job, int64_t channel) {
  return {job.mean[channel],
          job.inv_std != nullptr ? job.inv_std[channel] : inv_std_of(job, job.variance[channel])};
}

/// Also saves the statistics and updates the running ones, where the job asks for that.
KERNELS_DEVICE Statistics finish_moments(const Job& job, int64_t channel, const Moments& moments) {
  const bool empty = job.count == 0;
  const Statistics statistics{static_cast<float>(moments.mean), inv_std_of(job, moments.variance)};
  if (job.saved_mean != nullptr) {
    job.saved_mean[channel] = statistics.mean;
    job.saved_inv_std[channel] = statistics.inv_std;
  }
  if (job.running_mean != nullptr) {
    const auto next = [&](float previous, float batch) {
      return empty ? previous : (1 - job.momentum) * previous + job.momentum * batch;
    };
    job.next_mean[channel] = next(job.running_mean[channel], statistics.mean);
    job.next_variance[channel] =
        next(job.running_variance[channel], moments.variance * (job.count / (job.count - 1)));
  }
  return statistics;
}

/// x to z. The forward and backward passes share it, so they agree on which side of a kink z is.
struct Affine {
  float mean;
  float gain;
  float bias;

  // Folding the mean into the bias would cancel when the mean is large.
  KERNELS_DEVICE float operator()(float x) const { return std::fma(x - mean, gain, bias); }
};

KERNELS_DEVICE Affine affine_of(const Job& job, int64_t channel, const Statistics& statistics) {
  return {statistics.mean, load(job.scale, channel, 1) * statistics.inv_std,
          load(job.bias, channel, 0)};
}

KERNELS_DEVICE void write_gradients(const Job& job, int64_t channel, float inv_std,
                                    const GradientSums& sums) {
  store(job.dbias, channel, sums.g);
  store(job.dscale, channel, job.count == 0 ? 0 : sums.g_deviation * inv_std);
}

/// What dx loses to the statistics' own dependence on x: dx = gain * (g - shift - tilt * (x -
/// mean)).
struct Correction {
  float shift;
  float tilt;
};

KERNELS_DEVICE Correction correction_of(const Job& job, float inv_std, const GradientSums& sums) {
  return {sums.g / job.count, sums.g_deviation * inv_std / job.count * inv_std};
}

}  // namespace kernels::detail::batchnorm
