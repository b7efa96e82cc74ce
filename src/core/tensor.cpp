#include <kernels/tensor.hpp>

#include "src/core/tensors.hpp"

#include <algorithm>
#include <limits>

namespace kernels {
namespace {

// A descriptor can be asked its size before anything has validated it. Nonsense gives a size that
// no allocation meets, and never one that is too small.
constexpr std::int64_t too_large = std::numeric_limits<std::int64_t>::max();

}  // namespace

int bits_of(DataType type) {
  switch (type) {
    case DataType::f64:
    case DataType::i64: return 64;
    case DataType::f32:
    case DataType::i32: return 32;
    case DataType::f16:
    case DataType::bf16: return 16;
    case DataType::i8:
    case DataType::u8:
    case DataType::boolean:
    case DataType::e4m3:
    case DataType::e5m2:
    case DataType::e4m3_fnuz:
    case DataType::e5m2_fnuz:
    case DataType::e8m0: return 8;
    case DataType::e2m3:
    case DataType::e3m2: return 6;
    case DataType::e2m1: return 4;
    case DataType::unset: break;
  }
  return 0;
}

TensorDescriptor::TensorDescriptor(DataType type, Dims dims, Layout layout)
    : type_(type), dims_(std::move(dims)), layout_(layout) {
  follow_layout();
}

void TensorDescriptor::follow_layout() {
  if (!layout_) return;
  detail::Order order = detail::row_major_order(rank());
  if (layout_ == Layout::channels_last && rank() > 2) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  }
  strides_ = detail::strides_in_order(type_, dims_, order);
}

TensorDescriptor& TensorDescriptor::set_data_type(DataType type) {
  type_ = type;
  follow_layout();
  return *this;
}

TensorDescriptor& TensorDescriptor::set_dim(Dims dims) {
  dims_ = std::move(dims);
  follow_layout();
  return *this;
}

TensorDescriptor& TensorDescriptor::set_stride(Dims strides) {
  strides_ = std::move(strides);
  layout_.reset();
  return *this;
}

TensorDescriptor& TensorDescriptor::set_uid(std::int64_t uid) {
  uid_ = uid;
  return *this;
}

TensorDescriptor& TensorDescriptor::set_name(std::string name) {
  name_ = std::move(name);
  return *this;
}

std::int64_t TensorDescriptor::element_count() const {
  if (dims_.empty() || std::count(dims_.begin(), dims_.end(), 0) != 0) return 0;
  std::int64_t count = 1;
  for (const std::int64_t extent : dims_) {
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count)) return too_large;
  }
  return count;
}

std::size_t TensorDescriptor::size_bytes() const {
  if (element_count() == 0) return 0;
  if (strides_.empty()) return TensorDescriptor(type_, dims_).size_bytes();
  if (strides_.size() != dims_.size()) return too_large;

  std::int64_t span = 1;
  for (std::size_t d = 0; d < dims_.size(); ++d) {
    std::int64_t reach = 0;
    if (dims_[d] < 0 || strides_[d] < 0 ||
        __builtin_mul_overflow(dims_[d] - 1, strides_[d], &reach) ||
        __builtin_add_overflow(span, reach, &span)) {
      return too_large;
    }
  }
  const __int128_t bytes = (__int128_t{span} * bits_of(type_) + 7) / 8;
  return static_cast<std::size_t>(std::min<__int128_t>(bytes, too_large));
}

bool operator==(const TensorDescriptor& a, const TensorDescriptor& b) {
  return a.data_type() == b.data_type() && a.dims() == b.dims() && a.strides() == b.strides() &&
         a.uid() == b.uid() && a.name() == b.name();
}

}  // namespace kernels
