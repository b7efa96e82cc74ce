// Sees a batchnorm's tensors as [samples, channels, plane], in x's stride order.
#pragma once

#include <kernels/batchnorm.hpp>

#include "kernels/batchnorm/launch.hpp"

#include <vector>

namespace kernels::detail::batchnorm {

class Arrangement {
 public:
  Arrangement(const TensorDescriptor& x, BatchnormMode mode);

  int64_t samples() const { return samples_; }
  int64_t channels() const { return channels_; }
  int64_t plane() const { return plane_; }
  int element_bytes() const { return element_bytes_; }

  Extents element_extents() const { return extents_of(order_); }
  Extents channel_extents() const { return extents_of(channel_dims_); }

  // The next four functions fill in all but the pointer.
  TensorRef tensor_ref(const TensorDescriptor& tensor) const;
  /// For dims {C}, or like x's with 1 where statistics are taken.
  ChannelTensorRef channel_tensor_ref(const TensorDescriptor& tensor) const;
  /// For [..., 3, C], whose channels are counted in row-major order.
  ChannelTensorRef rows(const TensorDescriptor& tensor) const;
  /// For a tensor of our own, in the workspace.
  ChannelTensorRef scratch() const;

 private:
  Extents extents_of(const std::vector<int>& dims) const;

  Dims dims_;
  int element_bytes_;
  /// The dims of an extent other than 1, fastest first: the plane's, the channels', the samples'.
  std::vector<int> order_;
  std::vector<int> channel_dims_;
  int first_sample_axis_ = 0;
  int64_t samples_ = 1;
  int64_t channels_ = 1;
  int64_t plane_ = 1;
};

/// Completes a tensor's pitch and byte stride for a launch, whose rows can be several samples.
TensorRef in_rows(TensorRef data, const LaunchConfig& config, int element_bytes);

/// Whether vector loads can access a tensor that in_rows() has completed, given an aligned pointer.
bool is_accessed_by_packs(const TensorRef& data, const Tiling& tiling, int element_bytes);

}  // namespace kernels::detail::batchnorm
