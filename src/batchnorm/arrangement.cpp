#include "src/batchnorm/arrangement.hpp"

#include "src/core/axes.hpp"
#include "src/core/tensors.hpp"

#include <algorithm>
#include <utility>

namespace kernels::detail::batchnorm {

Arrangement::Arrangement(const TensorDescriptor& layout, BatchnormMode mode,
                         std::span<const TensorDescriptor* const> data)
    : dims_(layout.dims()),
      element_bytes_(detail::element_bytes(layout.data_type())),
      order_(fastest_first(layout.dims(), layout.strides())) {
  const auto is_channel = [&](int dim) { return is_channel_dim(mode, dim); };
  auto plane_end = std::find_if(order_.begin(), order_.end(), is_channel);
  // A single channel with gaps is most often one of a larger tensor's, whose samples are apart.
  const bool has_gaps = std::ranges::any_of(data, [&](const TensorDescriptor* tensor) {
    return tensor != nullptr &&
           std::cmp_greater(tensor->size_bytes() / element_bytes_, tensor->element_count());
  });
  if (plane_end == order_.end() && has_gaps) plane_end = std::find(order_.begin(), order_.end(), 0);
  // The channels' dims move up to the plane, and keep their order.
  auto channels_end = plane_end;
  for (auto dim = plane_end; dim != order_.end(); ++dim) {
    if (is_channel(*dim)) std::rotate(channels_end++, dim, dim + 1);
  }
  channel_dims_.assign(plane_end, channels_end);
  first_sample_axis_ = static_cast<int>(channels_end - order_.begin());

  for (auto dim = order_.begin(); dim != order_.end(); ++dim) {
    (dim < plane_end ? plane_ : dim < channels_end ? channels_ : samples_) *= dims_[*dim];
  }
  if (plane_ == 0) {
    plane_ = 1;
    samples_ = 0;
  }
  coalesce(data);
}

void Arrangement::coalesce(std::span<const TensorDescriptor* const> data) {
  if (order_.empty() || samples_ == 0 || channels_ == 0) return;
  Extents& extents = element_extents_;
  element_dims_[0] = order_[0];
  int64_t extent = dims_[order_[0]];
  for (const int dim : std::span(order_).subspan(1)) {
    const bool continues = std::ranges::all_of(data, [&](const TensorDescriptor* tensor) {
      return tensor == nullptr || tensor->strides()[dim] ==
                                      extent * tensor->strides()[element_dims_[extents.inner_rank]];
    });
    if (!continues) {
      extents.inner[extents.inner_rank++] = Divider(std::exchange(extent, 1));
      element_dims_[extents.inner_rank] = dim;
    }
    extent *= dims_[dim];
  }
}

bool Arrangement::fits_small_extents() const {
  const Extents& extents = element_extents_;
  if (samples_ == 0 || channels_ == 0 || extents.inner_rank > 2) return false;
  const int64_t elements = samples_ * channels_ * plane_;
  // The kernels take it that the first pack lies within two axes.
  const int64_t first_two =
      extents.inner_rank == 2 ? extents.inner[0].divisor() * extents.inner[1].divisor() : elements;
  return elements < launch_limit && first_two >= pack_width(element_bytes_);
}

SmallExtents Arrangement::small_extents() const {
  SmallExtents small;
  if (!fits_small_extents()) return small;
  const Extents& extents = element_extents_;
  if (extents.inner_rank > 0)
    small.first = SmallDivider(static_cast<int>(extents.inner[0].divisor()));
  if (extents.inner_rank > 1)
    small.first_two =
        SmallDivider(small.first.divisor() * static_cast<int>(extents.inner[1].divisor()));
  return small;
}

Extents Arrangement::channel_extents() const {
  Extents extents;
  for (std::size_t axis = 0; axis + 1 < channel_dims_.size(); ++axis) {
    extents.inner[extents.inner_rank++] = Divider(dims_[channel_dims_[axis]]);
  }
  return extents;
}

TensorRef Arrangement::tensor_ref(const TensorDescriptor& tensor) const {
  TensorRef data{.pitched = true, .pitch = channels_ * plane_};
  int64_t expected = 1;
  for (int axis = 0; axis < std::ssize(order_); ++axis) {
    const int64_t stride = tensor.strides()[order_[axis]];
    if (axis == first_sample_axis_) expected = data.pitch = stride;
    // All blocks would fetch a broadcast row from the same place in the L2 cache.
    data.pitched &= stride == expected && stride > 0;
    expected = stride * dims_[order_[axis]];
  }
  for (int axis = 0; axis <= element_extents_.inner_rank; ++axis)
    data.strides[axis] = tensor.strides()[element_dims_[axis]];

  data.is_small =
      fits_small_extents() && std::cmp_less(tensor.size_bytes() / element_bytes_, launch_limit);
  const auto wrap_of = [&](int axis) {
    return axis < element_extents_.inner_rank
               ? static_cast<unsigned>(data.strides[axis + 1] -
                                       element_extents_.inner[axis].divisor() * data.strides[axis])
               : 0;
  };
  data.small_strides = {static_cast<unsigned>(data.strides[0]), wrap_of(0), wrap_of(1)};
  return data;
}

ChannelStrides Arrangement::channel_strides(const TensorDescriptor& tensor) const {
  ChannelStrides strides{};
  for (std::size_t axis = 0; axis < channel_dims_.size(); ++axis)
    strides[axis] = tensor.strides()[tensor.rank() == 1 ? 0 : channel_dims_[axis]];
  return strides;
}

ChannelStrides Arrangement::totals_strides(const TensorDescriptor& tensor) const {
  ChannelStrides strides{};
  for (std::size_t axis = 0; axis < channel_dims_.size(); ++axis) {
    strides[axis] = tensor.strides().back();
    for (const int dim : channel_dims_) {
      if (dim > channel_dims_[axis]) strides[axis] *= dims_[dim];
    }
  }
  return strides;
}

ChannelStrides Arrangement::dense_channel_strides() const {
  ChannelStrides strides{};
  int64_t stride = 1;
  for (std::size_t axis = 0; axis < channel_dims_.size(); ++axis) {
    strides[axis] = stride;
    stride *= dims_[channel_dims_[axis]];
  }
  return strides;
}

}  // namespace kernels::detail::batchnorm
