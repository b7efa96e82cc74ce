// The batchnorm kernels as the host sees them.
#pragma once

#include <kernels/batchnorm.hpp>

#include "kernels/batchnorm/tiling.hpp"

#include <cstdint>

namespace kernels::detail::batchnorm {

/// A folding pass goes on to apply its result, if it learns that and the job has an output.
enum class Pass : std::uint8_t {
  fold_statistics,  ///< x to statistics, and on to y.
  normalize,        ///< x to y.
  fold_gradients,   ///< x and dy to their sums, and on to dx.
  input_gradient,   ///< x and dy to dx.
};

constexpr bool folds(Pass pass) {
  return pass == Pass::fold_statistics || pass == Pass::fold_gradients;
}

constexpr bool is_forward(Pass pass) {
  return pass == Pass::fold_statistics || pass == Pass::normalize;
}

/// Kernels come in grades. Each leaves out code that would crowd its loops and registers.
enum class Specialization : std::uint8_t {
  relu_aligned,     ///< A rectifier alone, on whole packs, with dense vectors.
  relu_unaligned,   ///< Likewise on any packs.
  swish_aligned,    ///< As plain, for the other activation that networks pair with batchnorm.
  generic,          ///< Any job on tensors that are reached by packs.
  generic_strided,  ///< Any job. It moves every element by itself.
};

constexpr bool is_fast_path(Specialization specialization) {
  return specialization != Specialization::generic &&
         specialization != Specialization::generic_strided;
}
constexpr bool has_whole_packs(Specialization specialization) {
  return specialization == Specialization::relu_aligned ||
         specialization == Specialization::swish_aligned;
}

/// Where a block keeps its share between a fold and the pass that applies the result.
enum class InputCache : std::uint8_t {
  shared,     ///< In shared memory, as far as it fits. Inputs pass through there in any case.
  none,       ///< It reads them again.
  registers,  ///< All of it. For lean kernels whose blocks have their slices to themselves.
};

/// Lean kernels that hold nothing are the ones to be quick, and so have no code for waiting.
constexpr bool can_wait(Specialization specialization, InputCache cache) {
  return cache == InputCache::shared || !is_fast_path(specialization);
}

/// The most blocks in an NVIDIA compute unit that leave a lane enough registers.
constexpr int resident_blocks(Pass pass, int thread_channels, bool fast_path) {
  if (folds(pass)) return thread_channels == 1 && fast_path ? 3 : 2;
  if (pass == Pass::input_gradient && thread_channels > 1) return 2;
  return thread_channels > 4 && !fast_path ? 3 : 4;
}

struct alignas(16) WelfordState {
  /// The mean is the sum of these two, so that differences of means stay exact however large they
  /// are.
  float mean;
  float mean_rest;
  float count;
  /// Biased. The sum of squared deviations would overflow long before their mean does.
  float variance;
};

struct alignas(8) GradientSums {
  float g;
  /// The sum of g * (x - mean).
  float g_deviation;
};

constexpr int partial_bytes(Pass pass) {
  return pass == Pass::fold_statistics ? sizeof(WelfordState) : sizeof(GradientSums);
}

/// An activation with its defaults filled in.
struct ActivationParams {
  ActivationMode mode = ActivationMode::identity;
  /// A ReLU with no slope and no upper clip.
  bool rectifier = false;
  float lower = 0;
  float upper = 0;
  float slope = 0;
  /// alpha or beta.
  float factor = 1;
};

inline constexpr int max_data_rank = 5;

/// Maps a position among some axes, the first fastest, to the offset in any tensor over them.
struct Extents {
  int inner_rank = 0;
  Divider inner[max_data_rank - 1];

  constexpr int64_t offset(int64_t position, const int64_t* strides) const {
    int64_t sum = 0;
    KERNELS_NO_UNROLL
    for (int axis = 0; axis < inner_rank; ++axis) {
      const Division<int64_t> parts = inner[axis].divide(position);
      sum += parts.remainder * strides[axis];
      position = parts.quotient;
    }
    return sum + position * strides[inner_rank];
  }
};

/// A data tensor. It is reached by packs if its rows are a pitch apart, and its packs aligned.
struct TensorRef {
  void* base = nullptr;
  bool pitched = false;
  int64_t pitch = 0;
  /// The bytes from one of a lane's packs to the next. In slices of one channel, those from a row's
  /// last pack to the next row's first.
  int64_t byte_stride = 0;
  int64_t strides[max_data_rank] = {};
};

/// One value for each channel, or `row_stride` apart, several. Null stands for one that was left
/// out.
struct ChannelTensorRef {
  void* base = nullptr;
  DataType type = DataType::f32;
  int64_t row_stride = 0;
  int64_t strides[max_data_rank - 1] = {};
};

struct Params {
  /// x; then dy, going backward; then the residual or y.
  TensorRef inputs[max_inputs];
  int input_count = 0;
  /// y or dx.
  TensorRef out;
  TensorRef dresidual;
  Extents element_extents;
  Extents channel_extents;

  ActivationParams activation;

  /// Whether the last input is y.
  bool reads_y = false;
  /// Whether the statistics are constants to the gradient.
  bool frozen = false;
  float epsilon = 0;
  float momentum = 0;
  /// Elements per channel.
  double count = 0;
  ChannelTensorRef scale;
  ChannelTensorRef bias;

  /// The statistics to use: the mean, and inv_std or the variance.
  ChannelTensorRef mean;
  ChannelTensorRef inv_std_or_variance;
  bool given_variance = false;

  /// Where computed statistics go.
  ChannelTensorRef saved_mean;
  ChannelTensorRef saved_inv_std;
  ChannelTensorRef running_mean;
  ChannelTensorRef running_variance;
  ChannelTensorRef next_mean;
  ChannelTensorRef next_variance;
  ChannelTensorRef dscale;
  ChannelTensorRef dbias;

  /// Three rows of f64 that pass between kernels: the count, and the mean and M2 or the two sums.
  ChannelTensorRef totals;
};

struct Args {
  LaunchConfig config;
  Params params;
  /// Whether another kernel of the same call comes next, and so may start early.
  bool followed = false;
};

/// Each grade has a file of its own, so that they compile beside each other.
template <Specialization specialization>
void launch(Pass pass, InputCache cache, DataType type, const Args& args, void* stream);

/// Goes before a folding pass that waits.
void launch_clear(std::uint64_t* words, int64_t count, void* stream);
/// Follows one that does not, unless its teams are single blocks.
void launch_merge(Pass pass, const Args& args, void* stream);

/// `job.totals` has the first part.
struct Parts {
  int64_t channels = 0;
  int64_t count = 0;
  int64_t stride = 0;
};
void launch_merge(const Parts& parts, const Params& params, void* stream);

}  // namespace kernels::detail::batchnorm
