// The batchnorm kernels as the host sees them.
#pragma once

#include <kernels/tensor.hpp>

#include "kernels/common/shapes.hpp"

#include <cstdint>

namespace kernels::detail::batchnorm {

/// One sweep over the data tensors, or for the last two, all the sweeps of a phase.
enum class Pass : std::uint8_t {
  moments,         ///< x to partial Moments.
  normalize,       ///< x to y.
  gradient_sums,   ///< x and dy to partial GradientSums.
  input_gradient,  ///< x and dy to dx.
  whole_training,  ///< Each block owns its channels outright, and needs no workspace.
  whole_backward,
};

/// The blocks that a compute unit holds at once: the most that leave a lane enough registers.
constexpr int resident_blocks(Pass pass, int lane_channels) {
  if (pass != Pass::moments && pass != Pass::normalize) return 2;
  return lane_channels > 4 ? 3 : 4;
}

/// The mean is a double so that differences of means stay exact however large they are.
struct alignas(16) Moments {
  double mean;
  float count;
  /// Biased. The sum of squared deviations would overflow long before their mean does.
  float variance;
};

struct alignas(8) GradientSums {
  float g;
  /// The sum of g * (x - mean).
  float g_deviation;
};

/// The identity has a NaN `lower`, which no value is at or below.
struct Relu {
  float lower;
  float upper;
  float slope;
};

/// One value per channel. Null pointers stand for tensors that were left out.
template <class Void>
struct Parameter {
  Void* data = nullptr;
  DataType type = DataType::f32;
};

struct Job {
  const void* x = nullptr;
  const void* dy = nullptr;
  /// y or dx.
  void* out = nullptr;
  Relu relu{};
  float epsilon = 0;
  /// Elements per channel.
  float count = 0;
  Parameter<const void> scale;
  Parameter<const void> bias;

  /// The statistics to use: the mean, and inv_std or else the variance.
  const float* mean = nullptr;
  const float* inv_std = nullptr;
  const float* variance = nullptr;

  /// Where computed statistics go.
  float* saved_mean = nullptr;
  float* saved_inv_std = nullptr;
  const float* running_mean = nullptr;
  const float* running_variance = nullptr;
  float* next_mean = nullptr;
  float* next_variance = nullptr;
  float momentum = 0;

  Parameter<void> dscale;
  Parameter<void> dbias;
  /// The merged sums, between the two passes of a split backward.
  GradientSums* sums = nullptr;

  Partials partials;
};

/// A block keeps its channels' coefficients in shared memory, and has room for this many.
inline constexpr int max_block_channels = block_threads;

void launch(Pass pass, DataType type, const Rows& shape, const Job& job, void* stream);
void launch(Pass pass, DataType type, const Columns& shape, const Job& job, void* stream);
/// Follows Pass::moments or Pass::gradient_sums.
void launch_merge(Pass pass, const Job& job, void* stream);

}  // namespace kernels::detail::batchnorm
