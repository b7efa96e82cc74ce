// The batchnorm kernels as the host sees them.
#pragma once

#include <kernels/batchnorm.hpp>

#include "kernels/batchnorm/tiling.hpp"

#include <cstdint>

namespace kernels::detail::batchnorm {

/// What a kernel does. To fold is to reduce over each channel, and to apply is to write the output
/// element by element. A folding kernel goes on to apply, if it learns the totals and the call has
/// an output.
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

/// The compile-time specializations. The first three are the fast paths: each leaves out the code
/// that would crowd its loops and registers.
enum class Specialization : std::uint8_t {
  relu_aligned,     ///< ReLU, aligned tiles, dense per-channel tensors, and no residual.
  relu_unaligned,   ///< The same on unaligned tiles.
  swish_aligned,    ///< As relu_aligned, with swish.
  generic,          ///< Any call whose data tensors can be accessed by packs.
  generic_strided,  ///< Any call at all, element by element.
};

constexpr bool is_fast_path(Specialization specialization) {
  return specialization != Specialization::generic &&
         specialization != Specialization::generic_strided;
}
constexpr bool has_whole_packs(Specialization specialization) {
  return specialization == Specialization::relu_aligned ||
         specialization == Specialization::swish_aligned;
}

/// Where a block keeps its input between folding it and applying the result.
enum class InputCache : std::uint8_t {
  shared,     ///< In the stages of PipelinedLoader, as far as it fits.
  none,       ///< Nowhere: DirectLoader reads the input again.
  registers,  ///< All of it, in RegisterCachedLoader. Only for fast paths on unsplit tiles.
};

/// Whether a kernel has the code to wait for other blocks. Fast paths without an input cache leave
/// it out, to save registers.
constexpr bool can_wait(Specialization specialization, InputCache cache) {
  return cache == InputCache::shared || !is_fast_path(specialization);
}

/// The resident blocks per compute unit on NVIDIA: the most that leave a thread enough registers.
constexpr int resident_blocks(Pass pass, int thread_channels, bool fast_path) {
  if (folds(pass)) return thread_channels == 1 && fast_path ? 3 : 2;
  if (pass == Pass::input_gradient && thread_channels > 1) return 2;
  return thread_channels > 4 && !fast_path ? 3 : 4;
}

/// The count, mean and variance of some values, as Welford's and Chan's algorithms keep them.
struct alignas(16) WelfordState {
  /// The mean is the sum of these two floats, so that differences of means stay exact however large
  /// the means are.
  float mean;
  float mean_rest;
  float count;
  /// The biased variance stands in for the usual M2, which would overflow long before it.
  float variance;
};

/// The backward pass's partial. g is dy times the activation's derivative.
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
  /// The activation's alpha or beta.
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

/// A full-size tensor. It can be accessed by packs if it is `pitched`, which means that its rows
/// are contiguous and `pitch` elements apart, and if its packs are aligned.
struct TensorRef {
  void* base = nullptr;
  bool pitched = false;
  int64_t pitch = 0;
  /// The bytes from one of a thread's packs to its next. In tiles of one channel, the gap from the
  /// end of a row's last pack to the next row's first.
  int64_t byte_stride = 0;
  int64_t strides[max_data_rank] = {};
};

/// A tensor with one value for each channel, or several such rows `row_stride` apart. `base` is
/// null for a tensor that was left out.
struct ChannelTensorRef {
  void* base = nullptr;
  DataType type = DataType::f32;
  int64_t row_stride = 0;
  int64_t strides[max_data_rank - 1] = {};
};

/// A call's tensors and scalars.
struct Params {
  /// The inputs are x; then dy, going backward; then the residual or y.
  TensorRef inputs[max_inputs];
  int input_count = 0;
  /// The output is y or dx.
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
  /// The elements in each channel.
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

/// Each specialization is instantiated in a file of its own, so that they compile in parallel.
template <Specialization specialization>
void launch(Pass pass, InputCache cache, DataType type, const Args& args, void* stream);

/// Marks every word of a partials buffer as not ready. It goes before a single-pass kernel.
void launch_clear(std::uint64_t* words, int64_t count, void* stream);
/// Merges the partials that a folding kernel has published without waiting.
void launch_merge(Pass pass, const Args& args, void* stream);

/// The statistics of several devices, as in SyncBatchNorm. `Params::totals` points to the first.
struct Parts {
  int64_t channels = 0;
  int64_t count = 0;
  int64_t stride = 0;
};
void launch_merge(const Parts& parts, const Params& params, void* stream);

}  // namespace kernels::detail::batchnorm
