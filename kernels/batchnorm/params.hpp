// A call's tensors and scalars, as the batchnorm kernels take them.
#pragma once

#include "kernels/batchnorm/extents.hpp"
#include "kernels/batchnorm/tiling.hpp"
#include "kernels/common/activation_params.hpp"

#include <array>

namespace kernels::detail::batchnorm {

/// How a thread gets at the elements of a pack, from the fastest way to the slowest.
enum class AccessKind : std::uint8_t {
  packs,      ///< The tensor is pitched and its packs are aligned, so one vector access does.
  indexed,    ///< Its packs are aligned too, but SmallExtents must find them.
  unaligned,  ///< Each pack is contiguous, at any address.
  constant,   ///< It is broadcast along the fastest axis, so a pack has one value or two.
  strided,    ///< It has any strides along SmallExtents.
  elements,   ///< It does not fit SmallExtents, so each element is looked up.
};

/// A full-size tensor.
struct TensorRef {
  void* base = nullptr;
  AccessKind access = AccessKind::packs;
  /// Whether its rows are contiguous and `pitch` elements apart.
  bool pitched = false;
  int64_t pitch = 0;
  /// The bytes from one of a thread's packs to its next. In tiles of one channel, the gap from the
  /// end of a row's last pack to the next row's first.
  int64_t byte_stride = 0;
  /// Along Params::element_extents.
  int64_t strides[max_data_rank] = {};
  /// Along Params::small_extents, if the tensor fits those.
  SmallStrides small_strides{};
  bool is_small = false;
  /// Whether a thread that loads it through registers asks for its next fragment early.
  bool prefetched = false;
};

/// A tensor with one value for each channel. `base` is null for a tensor that was left out.
struct ChannelTensorRef {
  void* base = nullptr;
  DataType type = DataType::f32;
  /// Its entry in Params::channel_strides. The first is a dense tensor's.
  int layout = 0;
};

using ChannelStrides = std::array<int64_t, max_data_rank - 1>;
/// A descriptor has at most 8 such tensors.
inline constexpr int max_channel_layouts = 1 + 8;

/// One i64.
struct CounterRef {
  void* base = nullptr;
};

/// All that a channel's arithmetic takes, where the per-channel tensors are dense. It is compact
/// because each cache line of parameters that a kernel reads delays it.
struct LayerParams {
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
  int64_t totals_row_stride = 0;
  CounterRef num_batches_tracked;
};

struct Params : LayerParams {
  /// The inputs are x; then dy, going backward; then the residual or y.
  TensorRef inputs[max_inputs];
  int input_count = 0;
  /// The output is y or dx.
  TensorRef out;
  TensorRef dresidual;
  Extents element_extents;
  /// The axes of `element_extents`, for offsets in 32 bits.
  SmallExtents small_extents;
  /// A bit at each multiple of the first axis's extent.
  unsigned first_axis_wraps = 1;
  Extents channel_extents;
  ChannelStrides channel_strides[max_channel_layouts] = {};
};

}  // namespace kernels::detail::batchnorm
