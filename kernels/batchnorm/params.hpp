// A call's tensors and scalars, as the batchnorm kernels take them.
#pragma once

#include "kernels/batchnorm/tiling.hpp"
#include "kernels/common/activation_params.hpp"

namespace kernels::detail::batchnorm {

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

/// One i64.
struct CounterRef {
  void* base = nullptr;
};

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
  CounterRef num_batches_tracked;
};

}  // namespace kernels::detail::batchnorm
