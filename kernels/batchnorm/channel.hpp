// The arithmetic of one channel: its statistics, and what its elements are multiplied by.
#pragma once

#include "kernels/batchnorm/launch.hpp"
#include "kernels/common/numbers.hpp"

#include <cmath>

namespace kernels::detail::batchnorm {

struct Statistics {
  float mean;
  float inv_std;
};

/// The bits of a channel's inputs, in any float type. Nothing waits for a load until its value is
/// used.
struct Given {
  uint32_t scale;
  uint32_t bias;
  uint32_t mean;
  /// inv_std or the variance.
  uint32_t spread;
};

/// x to z. The forward and backward passes share it, so they agree on which side of a kink z is.
struct Affine {
  float mean;
  float gain;
  float bias;

  // Folding the mean into the bias would cancel when the mean is large.
  KERNELS_DEVICE float of_deviation(float deviation) const {
    return std::fma(deviation, gain, bias);
  }
};

/// What dx loses to the statistics' own dependence on x:
/// dx = gain * (g - shift - tilt * (x - mean)).
struct Correction {
  float shift;
  float tilt;
};

/// From the sums of g and of g * h.
KERNELS_DEVICE Correction correction_of(float count, float g, float gh, float inv_std) {
  const float inverse = platform::quick_reciprocal(count);
  return {g * inverse, gh * inverse * inv_std};
}

/// One column of Job::totals.
struct Totals {
  double count;
  double first;
  double second;
};

/// With `f32_statistics`, the job is known to have no statistic of 16 bits.
template <Grade grade, bool f32_statistics = false>
class Channel {
 public:
  KERNELS_DEVICE Channel(const Job& job, int64_t index) : job_(job), index_(index) {}

  KERNELS_DEVICE Given fetch() const {
    const Given parameters{load(job_.scale), load(job_.bias), 0, 0};
    if (job_.mean.base == nullptr) return parameters;
    if (are_f32(job_.mean, job_.spread))
      return {parameters.scale, parameters.bias, *at<uint32_t>(job_.mean),
              *at<uint32_t>(job_.spread)};
    return {parameters.scale, parameters.bias, load(job_.mean), load(job_.spread)};
  }

  KERNELS_DEVICE Affine affine_of(const Statistics& statistics, const Given& given) const {
    const float scale = value_of(job_.scale, given.scale);
    // A bias that was left out loads as 0.
    return {statistics.mean, (job_.scale.base == nullptr ? 1 : scale) * statistics.inv_std,
            value_of(job_.bias, given.bias)};
  }

  KERNELS_DEVICE Statistics statistics_of(const Given& given) const {
    float mean = std::bit_cast<float>(given.mean);
    float spread = std::bit_cast<float>(given.spread);
    if (!are_f32(job_.mean, job_.spread)) {
      mean = value_of(job_.mean, given.mean);
      spread = value_of(job_.spread, given.spread);
    }
    return job_.spread_is_variance ? statistics_of(mean, spread) : Statistics{mean, spread};
  }

  KERNELS_DEVICE Statistics statistics_of(float mean, float variance) const {
    return {mean, 1 / std::sqrt(variance + job_.epsilon)};
  }

  KERNELS_DEVICE Statistics statistics_of(const Moments& moments) const {
    return statistics_of(moments.mean + moments.mean_rest, moments.variance);
  }

  /// `ahead` leads to a later part's.
  KERNELS_DEVICE Totals totals(int64_t ahead = 0) const {
    const double* column = at<double>(job_.totals) + ahead;
    return {column[0], column[job_.totals.row_stride], column[2 * job_.totals.row_stride]};
  }

  // The next three write whatever the job asks for.

  KERNELS_DEVICE void record(const Moments& moments) const {
    record(static_cast<float>(job_.count), statistics_of(moments), moments.variance);
    keep({job_.count, double{moments.mean} + moments.mean_rest, moments.variance * job_.count});
  }

  KERNELS_DEVICE void record(float count, const Statistics& statistics, float variance) const {
    if (job_.saved_mean.base != nullptr) {
      *at<float>(job_.saved_mean) = statistics.mean;
      *at<float>(job_.saved_inv_std) = statistics.inv_std;
    }
    if (job_.running_mean.base == nullptr) return;
    const auto next = [&](float previous, float batch) {
      return count < 2 ? previous : (1 - job_.momentum) * previous + job_.momentum * batch;
    };
    const float unbiased = variance * (count / (count - 1));
    if (are_f32(job_.running_mean, job_.running_variance, job_.next_mean, job_.next_variance)) {
      const float previous_mean = *at<float>(job_.running_mean);
      const float previous_variance = *at<float>(job_.running_variance);
      *at<float>(job_.next_mean) = next(previous_mean, statistics.mean);
      *at<float>(job_.next_variance) = next(previous_variance, unbiased);
      return;
    }
    const uint32_t mean_bits = load(job_.running_mean);
    const uint32_t variance_bits = load(job_.running_variance);
    store(job_.next_mean, next(value_of(job_.running_mean, mean_bits), statistics.mean));
    store(job_.next_variance, next(value_of(job_.running_variance, variance_bits), unbiased));
  }

  KERNELS_DEVICE void record(const GradientSums& sums, float inv_std) const {
    const float gh = job_.count == 0 ? 0 : sums.g_deviation * inv_std;
    store(job_.dbias, sums.g);
    store(job_.dscale, gh);
    keep({job_.count, sums.g, gh});
  }

 private:
  /// The usual case gets one branch. A branch for each vector's type, one after the other, costs a
  /// small tensor several percent of its time.
  template <class... Vectors>
  static KERNELS_DEVICE bool are_f32(const Vectors&... vectors) {
    return f32_statistics || ((vectors.type == DataType::f32) && ...);
  }

  KERNELS_DEVICE int64_t offset_in(const Vector& vector) const {
    return is_lean(grade) ? index_ : job_.channel_extents.offset(index_, vector.strides);
  }

  template <class T>
  KERNELS_DEVICE T* at(const Vector& vector) const {
    return static_cast<T*>(vector.base) + offset_in(vector);
  }

  KERNELS_DEVICE uint32_t load(const Vector& vector) const {
    if (vector.base == nullptr) return 0;
    const int64_t offset = offset_in(vector);
    return vector.type == DataType::f32 ? static_cast<const uint32_t*>(vector.base)[offset]
                                        : static_cast<const std::uint16_t*>(vector.base)[offset];
  }

  static KERNELS_DEVICE float value_of(const Vector& vector, uint32_t bits) {
    float value = 0;
    with_float_type(vector.type, [&]<class T>(T /*type*/) {
      value = widen<float>(std::bit_cast<T>(static_cast<BitsOf<T>>(bits)));
    });
    return value;
  }

  KERNELS_DEVICE void store(const Vector& vector, float value) const {
    if (vector.base == nullptr) return;
    const int64_t offset = offset_in(vector);
    with_float_type(vector.type, [&]<class T>(T /*type*/) {
      static_cast<T*>(vector.base)[offset] = narrow<T>(value);
    });
  }

  KERNELS_DEVICE void keep(const Totals& totals) const {
    if (job_.totals.base == nullptr) return;
    double* column = at<double>(job_.totals);
    column[0] = totals.count;
    column[job_.totals.row_stride] = totals.first;
    column[2 * job_.totals.row_stride] = totals.second;
  }

  const Job& job_;
  int64_t index_;
};

}  // namespace kernels::detail::batchnorm
