// The arithmetic of one channel: its statistics, and what its elements are multiplied by.
#pragma once

#include "kernels/batchnorm/launch.hpp"
#include "kernels/batchnorm/partials.hpp"
#include "kernels/common/numbers.hpp"

#include <cmath>
#include <type_traits>

namespace kernels::detail::batchnorm {

struct Statistics {
  float mean;
  float inv_std;
};

/// A channel's inputs as raw bits, in any float type. They are converted only on use, so that
/// nothing waits for their loads before then.
struct ChannelParams {
  uint32_t scale;
  uint32_t bias;
  uint32_t mean;
  uint32_t inv_std_or_variance;
};

/// Maps x to z, the activation's input. The forward and backward passes share this code, so they
/// agree on which side of a kink z is.
struct Affine {
  float mean;
  float gain;
  float bias;

  // Folding the mean into the bias would cancel when the mean is large.
  KERNELS_DEVICE float of_deviation(float deviation) const {
    return std::fma(deviation, gain, bias);
  }
};

/// The terms of dx that come from the statistics' own dependence on x:
/// dx = gain * (g - mean_g - projection * (x - mean)).
struct DxCoefficients {
  float mean_g;
  float projection;
};

/// Takes the sums of g and of g * h, where h is the normalized x.
KERNELS_DEVICE DxCoefficients dx_coefficients_of(float count, float g, float gh, float inv_std) {
  const float inverse = platform::quick_reciprocal(count);
  return {g * inverse, gh * inverse * inv_std};
}

/// One channel's column of Params::totals.
struct Totals {
  double count;
  double first;
  double second;
};

/// Reads and writes one channel of the per-channel tensors. `f32_statistics` promises that no
/// statistic has 16 bits.
template <Specialization specialization, bool f32_statistics = false>
class Channel {
 public:
  using Source = std::conditional_t<is_fast_path(specialization), LayerParams, Params>;

  KERNELS_DEVICE Channel(const Source& params, int64_t index) : params_(params), index_(index) {}

  KERNELS_DEVICE ChannelParams fetch() const {
    const ChannelParams parameters{load(params_.scale), load(params_.bias), 0, 0};
    if (params_.mean.base == nullptr) return parameters;
    if (are_f32(params_.mean, params_.inv_std_or_variance))
      return {parameters.scale, parameters.bias, *at<uint32_t>(params_.mean),
              *at<uint32_t>(params_.inv_std_or_variance)};
    return {parameters.scale, parameters.bias, load(params_.mean),
            load(params_.inv_std_or_variance)};
  }

  KERNELS_DEVICE Affine affine_of(const Statistics& statistics,
                                  const ChannelParams& channel_params) const {
    const float scale = value_of(params_.scale, channel_params.scale);
    // A bias that was left out loads as 0.
    return {statistics.mean, (params_.scale.base == nullptr ? 1 : scale) * statistics.inv_std,
            value_of(params_.bias, channel_params.bias)};
  }

  KERNELS_DEVICE Statistics statistics_of(const ChannelParams& channel_params) const {
    float mean = std::bit_cast<float>(channel_params.mean);
    float inv_std_or_variance = std::bit_cast<float>(channel_params.inv_std_or_variance);
    if (!are_f32(params_.mean, params_.inv_std_or_variance)) {
      mean = value_of(params_.mean, channel_params.mean);
      inv_std_or_variance =
          value_of(params_.inv_std_or_variance, channel_params.inv_std_or_variance);
    }
    return params_.given_variance ? statistics_of(mean, inv_std_or_variance)
                                  : Statistics{mean, inv_std_or_variance};
  }

  KERNELS_DEVICE Statistics statistics_of(float mean, float variance) const {
    return {mean, 1 / std::sqrt(variance + params_.epsilon)};
  }

  KERNELS_DEVICE Statistics statistics_of(const WelfordState<float>& welford) const {
    return statistics_of(welford.mean + welford.mean_rest, welford.variance);
  }

  /// `ahead` is the offset of a later device's totals, in a merge of parts.
  KERNELS_DEVICE Totals totals(int64_t ahead = 0) const {
    const double* column = at<double>(params_.totals) + ahead;
    return {column[0], column[params_.totals_row_stride], column[2 * params_.totals_row_stride]};
  }

  /// Spares record() the wait for memory, which would come at the very end of the kernel.
  KERNELS_DEVICE void prefetch_running_statistics() const {
    if (params_.running_mean.base == nullptr ||
        !are_f32(params_.running_mean, params_.running_variance))
      return;
    platform::prefetch(at<float>(params_.running_mean));
    platform::prefetch(at<float>(params_.running_variance));
  }

  // The next three functions write whichever per-channel outputs the call has.

  KERNELS_DEVICE void record(const WelfordState<float>& welford) const {
    record(static_cast<float>(params_.count), statistics_of(welford), welford.variance);
    keep({params_.count, double{welford.mean} + welford.mean_rest,
          welford.variance * params_.count});
    if (params_.num_batches_tracked.base != nullptr && index_ == 0)
      ++*static_cast<std::uint64_t*>(params_.num_batches_tracked.base);
  }

  KERNELS_DEVICE void record(float count, const Statistics& statistics, float variance) const {
    if (params_.saved_mean.base != nullptr) {
      *at<float>(params_.saved_mean) = statistics.mean;
      *at<float>(params_.saved_inv_std) = statistics.inv_std;
    }
    if (params_.running_mean.base == nullptr) return;
    const auto next = [&](float previous, float of_batch) {
      return count < 2 ? previous : (1 - params_.momentum) * previous + params_.momentum * of_batch;
    };
    const float unbiased = variance * (count / (count - 1));
    if (are_f32(params_.running_mean, params_.running_variance, params_.next_mean,
                params_.next_variance)) {
      const float previous_mean = *at<float>(params_.running_mean);
      const float previous_variance = *at<float>(params_.running_variance);
      *at<float>(params_.next_mean) = next(previous_mean, statistics.mean);
      *at<float>(params_.next_variance) = next(previous_variance, unbiased);
      return;
    }
    const uint32_t mean_bits = load(params_.running_mean);
    const uint32_t variance_bits = load(params_.running_variance);
    store(params_.next_mean, next(value_of(params_.running_mean, mean_bits), statistics.mean));
    store(params_.next_variance, next(value_of(params_.running_variance, variance_bits), unbiased));
  }

  KERNELS_DEVICE void record(const GradientSums& sums, float inv_std) const {
    const float gh = params_.count == 0 ? 0 : sums.g_deviation * inv_std;
    store(params_.dbias, sums.g);
    store(params_.dscale, gh);
    keep({params_.count, sums.g, gh});
  }

 private:
  /// The usual case gets one branch. A branch for each tensor's type, one after the other, costs a
  /// small problem several percent of its time.
  template <class... Refs>
  static KERNELS_DEVICE bool are_f32(const Refs&... refs) {
    return f32_statistics || ((refs.type == DataType::f32) && ...);
  }

  KERNELS_DEVICE int64_t offset_in([[maybe_unused]] const ChannelTensorRef& ref) const {
    if constexpr (is_fast_path(specialization)) {
      return index_;
    } else {
      return params_.channel_extents.offset(index_, params_.channel_strides[ref.layout].data());
    }
  }

  template <class T>
  KERNELS_DEVICE T* at(const ChannelTensorRef& ref) const {
    return static_cast<T*>(ref.base) + offset_in(ref);
  }

  KERNELS_DEVICE uint32_t load(const ChannelTensorRef& ref) const {
    if (ref.base == nullptr) return 0;
    const int64_t offset = offset_in(ref);
    return ref.type == DataType::f32 ? static_cast<const uint32_t*>(ref.base)[offset]
                                     : static_cast<const std::uint16_t*>(ref.base)[offset];
  }

  static KERNELS_DEVICE float value_of(const ChannelTensorRef& ref, uint32_t bits) {
    float value = 0;
    with_float_type(ref.type, [&]<class T>(T /*type*/) {
      value = widen<float>(std::bit_cast<T>(static_cast<BitsOf<T>>(bits)));
    });
    return value;
  }

  KERNELS_DEVICE void store(const ChannelTensorRef& ref, float value) const {
    if (ref.base == nullptr) return;
    const int64_t offset = offset_in(ref);
    with_float_type(ref.type, [&]<class T>(T /*type*/) {
      static_cast<T*>(ref.base)[offset] = narrow<T>(value);
    });
  }

  KERNELS_DEVICE void keep(const Totals& totals) const {
    if (params_.totals.base == nullptr) return;
    double* column = at<double>(params_.totals);
    column[0] = totals.count;
    column[params_.totals_row_stride] = totals.first;
    column[2 * params_.totals_row_stride] = totals.second;
  }

  const Source& params_;
  int64_t index_;
};

}  // namespace kernels::detail::batchnorm
