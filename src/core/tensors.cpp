#include "src/core/tensors.hpp"

#include "src/core/errors.hpp"
#include "src/core/names.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace kernels::detail {
namespace {

/// Kernels compute offsets a little past a tensor's end, and those must not overflow either.
constexpr int64_t size_limit = int64_t{1} << 60;

/// The elements of a type that make whole bytes.
int64_t byte_group(DataType type) {
  const int bits = bits_of(type);
  return bits == 0 ? 1 : 8 / std::gcd(bits, 8);
}

int64_t saturating_product(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? std::numeric_limits<int64_t>::max() : product;
}

/// Taken from the fastest, each dim must step past all that the faster ones reach.
void check_no_overlap(std::string_view field, const TensorDescriptor& tensor) {
  const Order order = stride_order(tensor);
  int64_t reach = 1;
  for (auto d = order.rbegin(); d != order.rend(); ++d) {
    const int64_t extent = tensor.dims()[*d];
    if (extent == 1) continue;
    require(tensor.strides()[*d] >= reach, field, " is written, but its strides ", tensor.strides(),
            " overlap or interleave its dims ", tensor.dims());
    reach += (extent - 1) * tensor.strides()[*d];
  }
}

void check_whole_bytes(std::string_view field, const TensorDescriptor& tensor) {
  const int64_t group = byte_group(tensor.data_type());
  if (group == 1) return;
  const Dims& strides = tensor.strides();
  int partial = 0;
  bool whole = std::count(strides.begin(), strides.end(), 1) != 0;
  for (int d = 0; d < tensor.rank(); ++d) {
    if (tensor.dims()[d] > 1 && strides[d] % group != 0) whole &= strides[d] == 1 && ++partial == 1;
  }
  require(whole, field, " has strides ", strides, ", but ", tensor.data_type(),
          " needs one stride of 1 and the others in whole bytes");
}

}  // namespace

Order row_major_order(int rank) {
  Order order(static_cast<std::size_t>(rank));
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order stride_order(const TensorDescriptor& tensor) {
  Order order = row_major_order(tensor.rank());
  if (tensor.strides().empty()) return order;

  // A broadcast dim says nothing of the order, so it follows the dim before it. A dim of extent 1
  // has the stride of its slower neighbour, and so is the faster of the two.
  Dims strides = tensor.strides();
  for (std::size_t d = 0; d < strides.size(); ++d) {
    if (strides[d] == 0) strides[d] = d == 0 ? std::numeric_limits<int64_t>::max() : strides[d - 1];
  }
  std::sort(order.begin(), order.end(), [&](int a, int b) {
    return std::tuple(-strides[a], tensor.dims()[a] == 1, a) <
           std::tuple(-strides[b], tensor.dims()[b] == 1, b);
  });
  return order;
}

Dims strides_in_order(DataType type, const Dims& dims, const Order& order) {
  Dims strides(dims.size());
  const int64_t group = byte_group(type);
  int64_t stride = 1;
  for (auto d = order.rbegin(); d != order.rend(); ++d) {
    strides[*d] = stride;
    stride = saturating_product(stride, std::max<int64_t>(dims[*d], 1));
    if (stride < size_limit) stride += -stride & (group - 1);
  }
  return strides;
}

void complete_tensor(TensorDescriptor& tensor, DataType type, const Dims& dims,
                     const Order& order) {
  const bool has_strides = !tensor.strides().empty();
  if (tensor.data_type() == DataType::unset) tensor.set_data_type(type);
  if (tensor.dims().empty()) tensor.set_dim(dims);
  if (has_strides) return;
  const bool same_rank = tensor.dims().size() == order.size();
  tensor.set_stride(strides_in_order(tensor.data_type(), tensor.dims(),
                                     same_rank ? order : row_major_order(tensor.rank())));
}

void complete_input(std::string_view field, TensorDescriptor& tensor) {
  require_set(tensor.rank() > 0, field, ".dims");
  if (!tensor.strides().empty()) return;
  complete_tensor(tensor, tensor.data_type(), {}, row_major_order(tensor.rank()));
}

void check_tensor(std::string_view field, const TensorDescriptor& tensor, Access access) {
  const Dims& dims = tensor.dims();
  const Dims& strides = tensor.strides();
  require(is_known(tensor.data_type()), field, " has the data type ", tensor.data_type());
  if (dims.empty()) return;

  require(tensor.rank() <= max_rank, field, " has rank ", tensor.rank(), ", and the highest is ",
          max_rank);
  require(*std::min_element(dims.begin(), dims.end()) >= 0, field, " has negative dims ", dims);
  int64_t nonzero_product = 1;
  for (const int64_t extent : dims) {
    nonzero_product = saturating_product(nonzero_product, std::max<int64_t>(extent, 1));
  }
  require(nonzero_product < size_limit, field, " has dims ", dims, ", whose size overflows");
  if (strides.empty()) return;

  require(strides.size() == dims.size(), field, " has ", strides.size(), " strides for ",
          dims.size(), " dims");
  require(*std::min_element(strides.begin(), strides.end()) >= 0, field, " has negative strides ",
          strides);
  int64_t reach = 0;
  for (std::size_t d = 0; d < dims.size(); ++d) {
    const int64_t step = saturating_product(std::max<int64_t>(dims[d] - 1, 0), strides[d]);
    require(step < size_limit - reach, field, " has strides ", strides, ", whose span overflows");
    reach += step;
  }
  if (tensor.element_count() == 0) return;
  check_whole_bytes(field, tensor);
  if (access != Access::read) check_no_overlap(field, tensor);
}

void require_type(std::string_view field, DataType type, std::initializer_list<DataType> allowed) {
  if (type == DataType::unset || std::count(allowed.begin(), allowed.end(), type) != 0) return;
  refuse(StatusCode::invalid_value, field, " has the type ", type, ", which is not one of ",
         std::vector(allowed));
}

void require_supported_type(std::string_view field, DataType type,
                            std::initializer_list<DataType> supported) {
  if (type == DataType::unset || std::ranges::count(supported, type) != 0) return;
  refuse(StatusCode::not_supported, field, " has the type ", type, ", and only ",
         std::vector(supported), " are supported");
}

void require_dims(std::string_view field, const TensorDescriptor& tensor, const Dims& expected,
                  std::string_view why) {
  require(tensor.dims().empty() || expected.empty() || tensor.dims() == expected, field,
          " has dims ", tensor.dims(), ", but ", why, " it needs ", expected);
}

int checked_axis(std::string_view field, int axis, int rank) {
  require(axis >= -rank && axis < rank, field, " names axis ", axis, ", but x has rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

void check_epsilon(double epsilon) {
  using Limits = std::numeric_limits<float>;
  require(epsilon == 0 || (epsilon >= Limits::min() && epsilon <= Limits::max()), "epsilon is ",
          epsilon, ", but must be 0, or positive and within the normal range of f32");
}

int element_bytes(DataType type) { return (bits_of(type) + 7) / 8; }

}  // namespace kernels::detail
