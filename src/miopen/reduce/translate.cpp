#include "src/miopen/reduce/translate.hpp"

#include <kernels/text.hpp>

#include "src/miopen/modes.hpp"

#include <algorithm>
#include <string>

namespace kernels::miopen {
namespace {

using enum DataType;

void require_up_to(int last, int value, const char* name) {
  if (value >= 0 && value <= last) return;
  bad_parameter(std::string(name) + " has the unknown value " + std::to_string(value));
}

void require_reducible(const TensorDescriptor& a, const TensorDescriptor& c) {
  for (const DataType type : {a.data_type(), c.data_type()}) {
    if (type == e4m3_fnuz || type == e5m2_fnuz) not_implemented("FP8 is not reduced");
  }
  const auto fits = [](std::int64_t from, std::int64_t to) { return to == from || to == 1; };
  if (std::ranges::equal(a.dims(), c.dims(), fits)) return;
  bad_parameter("A is " + to_string(a) + " and C is " + to_string(c) +
                ", but C needs A's rank, and each of its lengths must be A's or 1");
}

OptionalTensor indices_for(const Settings& settings, const TensorDescriptor& c) {
  if (!has_indices(modes.at(settings.operation)) ||
      settings.indices == MIOPEN_REDUCE_TENSOR_NO_INDICES)
    return std::nullopt;
  if (settings.indices_type > MIOPEN_64BIT_INDICES) {
    not_implemented("indices have 32 or 64 bits, not 8 or 16");
  }
  return TensorDescriptor(c).set_data_type(settings.indices_type == MIOPEN_32BIT_INDICES ? i32
                                                                                         : i64);
}

/// Gives the tensor an extent of 1 at `axis`, and returns the bytes between its slices there.
std::int64_t slice(TensorDescriptor& tensor, std::size_t axis) {
  Dims dims = tensor.dims();
  Dims strides = tensor.strides();
  dims.resize(std::max(dims.size(), axis + 1));
  strides.resize(dims.size(), 1);
  dims[axis] = 1;
  tensor.set_dim(dims).set_stride(strides);
  return strides[axis] * (bits_of(tensor.data_type()) / 8);
}

void reduce_over_nothing(Translation& t) {
  ReductionDescriptor& d = t.descriptor;
  const Dims dims = d.x.dims();
  std::size_t axis = dims.size();
  if (axis == max_rank) {
    axis = static_cast<std::size_t>(std::ranges::min_element(dims) - dims.begin());
    t.slices = dims[axis];
  }
  d.axes = {static_cast<int>(axis)};
  t.a_step = slice(d.x, axis);
  t.c_step = slice(d.y, axis);
  if (d.indices) t.indices_step = slice(*d.indices, axis);
}

}  // namespace

void check_settings(const Settings& settings) {
  type_of(settings.compute_type);
  require_up_to(MIOPEN_REDUCE_TENSOR_MUL_NO_ZEROS, settings.operation, "the operation");
  require_up_to(MIOPEN_PROPAGATE_NAN, settings.nan, "the NaN option");
  require_up_to(MIOPEN_REDUCE_TENSOR_FLATTENED_INDICES, settings.indices, "the indices option");
  require_up_to(MIOPEN_8BIT_INDICES, settings.indices_type, "the type of the indices");
}

Translation translate(const Request& request) {
  const Settings& settings = request.settings;
  check_settings(settings);
  const TensorDescriptor a = tensor_of(request.a);
  const TensorDescriptor c = tensor_of(request.c);
  require_reducible(a, c);

  Translation t{
      {.mode = modes.at(settings.operation),
       .x = a,
       .y = c,
       .indices = indices_for(settings, c),
       .nan = settings.nan == MIOPEN_PROPAGATE_NAN ? NanPolicy::propagate : NanPolicy::ignore,
       .compute_type = settings.compute_type == miopenDouble ? f64 : unset}};
  if (t.descriptor.indices) t.indices_bytes = t.descriptor.indices->size_bytes();
  if (a.dims() == c.dims()) {
    // Slices must not overlap each other either.
    validate(ReductionDescriptor{.mode = ReduceMode::add, .x = TensorDescriptor(f32), .y = c})
        .throw_if_error();
    reduce_over_nothing(t);
  }
  validate(t.descriptor).throw_if_error();
  return t;
}

}  // namespace kernels::miopen
