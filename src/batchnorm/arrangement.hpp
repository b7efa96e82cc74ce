// Sees a batchnorm's tensors as [samples, channels, plane], in the stride order of one of them.
#pragma once

#include <kernels/batchnorm.hpp>

#include "kernels/batchnorm/launch.hpp"

#include <array>
#include <span>
#include <vector>

namespace kernels::detail::batchnorm {

constexpr bool is_channel_dim(BatchnormMode mode, int dim) {
  return mode == BatchnormMode::spatial ? dim == 1 : dim != 0;
}

class Arrangement {
 public:
  /// `data` has all data tensors or nulls, and `layout` is the one that gives the order.
  Arrangement(const TensorDescriptor& layout, BatchnormMode mode,
              std::span<const TensorDescriptor* const> data = {});

  int64_t samples() const { return samples_; }
  int64_t channels() const { return channels_; }
  int64_t plane() const { return plane_; }
  int element_bytes() const { return element_bytes_; }

  const Extents& element_extents() const { return element_extents_; }
  SmallExtents small_extents() const;
  Extents channel_extents() const;

  /// Fills in all but the pointer and what in_rows() does.
  TensorRef tensor_ref(const TensorDescriptor& tensor) const;
  /// For dims {C}, or like x's with 1 where statistics are taken.
  ChannelStrides channel_strides(const TensorDescriptor& tensor) const;
  /// For one row of [..., 3, C], whose channels are counted in row-major order.
  ChannelStrides totals_strides(const TensorDescriptor& tensor) const;
  ChannelStrides dense_channel_strides() const;

 private:
  bool fits_small_extents() const;
  void coalesce(std::span<const TensorDescriptor* const> data);

  Dims dims_;
  int element_bytes_;
  /// The dims of an extent other than 1, fastest first: the plane's, the channels', the samples'.
  std::vector<int> order_;
  std::vector<int> channel_dims_;
  /// The fewest axes that serve all data tensors, and the dim that each begins with.
  Extents element_extents_;
  std::array<int, max_data_rank> element_dims_{};
  int first_sample_axis_ = 0;
  int64_t samples_ = 1;
  int64_t channels_ = 1;
  int64_t plane_ = 1;
};

}  // namespace kernels::detail::batchnorm
