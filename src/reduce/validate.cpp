// What makes a reduction valid, and the outputs that follow from it.
#include "src/core/exports.hpp"
#include "src/reduce/fields.hpp"
#include "src/reduce/modes.hpp"

#include <cmath>
#include <cstdint>
#include <limits>

namespace kernels::detail {
namespace {

using enum DataType;

/// The output whose dims can stand for the axes.
const TensorDescriptor& shaped_output(const ReductionDescriptor& d) {
  return d.y.dims().empty() && d.indices ? *d.indices : d.y;
}

Dims dims_from_axes(const ReductionDescriptor& d) {
  Dims dims = d.x.dims();
  unsigned seen = 0;
  for (const int listed : d.axes) {
    const int axis = checked_axis("axes", listed, d.x.rank());
    require((seen >> axis & 1) == 0, "axes ", d.axes, " names axis ", axis, " twice");
    seen |= 1U << axis;
    dims[axis] = 1;
  }
  return dims;
}

Dims dims_from_output(const ReductionDescriptor& d) {
  const TensorDescriptor& output = shaped_output(d);
  const char* field = &output == &d.y ? "y" : "indices";
  const Dims& dims = output.dims();
  if (dims.empty()) return dims;
  require(output.rank() == d.x.rank(), field, " has rank ", output.rank(), ", but x has rank ",
          d.x.rank());
  for (int axis = 0; axis < d.x.rank(); ++axis) {
    require(dims[axis] == 1 || dims[axis] == d.x.dims()[axis], field, " has dims ", dims,
            ", but each must be 1 or x's, which are ", d.x.dims());
  }
  require(dims != d.x.dims(), field, " has x's own dims ", dims, ", so nothing is reduced");
  return dims;
}

/// Empty while that cannot be known.
Dims output_dims(const ReductionDescriptor& d) {
  if (d.x.dims().empty()) return {};
  return d.axes.empty() ? dims_from_output(d) : dims_from_axes(d);
}

void check_indices(const ReductionDescriptor& d, const TensorDescriptor& indices,
                   const Dims& dims) {
  require(selects(d.mode), "indices are asked for, but the mode ", d.mode, " has none");
  require(indices.data_type() == unset || is_integer(indices.data_type()), "indices has the type ",
          indices.data_type(), ", but must be integers");
  require_dims("indices", indices, dims, "for the reduced axes");
  if (indices.data_type() != i32) return;

  int64_t reduce_size = 1;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) reduce_size *= d.x.dims()[axis];
  }
  require(reduce_size - 1 <= std::numeric_limits<std::int32_t>::max(),
          "indices has the type i32, which cannot count ", reduce_size, " reduced elements");
}

void check_variance(const ReductionDescriptor& d, const Dims& dims) {
  const bool is_variance = d.mode == ReduceMode::variance;
  require(std::isfinite(d.correction), "correction is ", d.correction, ", but must be finite");
  require(is_variance || d.correction == 1, "correction is ", d.correction, ", but the mode ",
          d.mode, " has none");
  if (!d.mean) return;
  require(is_variance, "mean is asked for, but the mode ", d.mode, " has none");
  if (d.y.data_type() != unset) require_type("mean", d.mean->data_type(), {d.y.data_type()});
  require_dims("mean", *d.mean, dims, "for the reduced axes");
}

DataType default_compute_type(const ReductionDescriptor& d) {
  const DataType y = d.indices_only ? d.x.data_type() : d.y.data_type();
  if (is_float(d.x.data_type()) && is_float(y)) return f32;
  // A few factors or squares can wrap, and a narrower y would then saturate at the wrong end. f64
  // is exact as far as such a y reaches.
  const bool grows_fast = multiplies(d.mode) || d.mode == ReduceMode::sum_squares;
  const bool holds_integers = grows_fast ? y == i64 : is_integer(y);
  return is_integer(d.x.data_type()) && keeps_integers(d.mode) && holds_integers ? i64 : f64;
}

/// Empty while x's lens are.
Dims table_dims(const SeqTensorDescriptor& x) {
  if (x.lens().empty()) return {};
  if (x.memory() == SeqMemory::padded) return {x.sequence_count()};
  return {x.lens()[x.layout()[0]] + 1};
}

void check_blend(DataType compute_type, double alpha, double beta) {
  const double greatest =
      compute_type == f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  require(std::fabs(alpha) <= greatest, "alpha is ", alpha, ", which is not finite in ",
          compute_type);
  require(std::fabs(beta) <= greatest, "beta is ", beta, ", which is not finite in ", compute_type);
}

}  // namespace

template <>
void check(const ReductionDescriptor& descriptor) {
  const ReductionDescriptor& d = descriptor;
  require_set(d.mode != ReduceMode::unset, "mode");
  require_set(d.x.data_type() != unset, "x.data_type");
  require_set(!d.axes.empty() || shaped_output(d).rank() > 0 || d.y != TensorDescriptor(),
              "y or axes");
  require_set(d.indices || !d.indices_only, "indices_only is true, but indices");
  // It is no operand then, but still gives the outputs their shape.
  if (d.indices_only) check_tensor("y", d.y, Access::read);
  if (needs_output_type(d)) {
    refuse(StatusCode::attribute_not_set, "y.data_type is not set, and the ", d.mode, " of ",
           d.x.data_type(), " needs it: give ", widened_type(d.mode),
           " to hold the result, or a narrower type to round and saturate it");
  }

  const Dims dims = output_dims(d);
  require_dims("y", d.y, dims, "for the axes given");
  if (d.indices) check_indices(d, *d.indices, dims);
  check_variance(d, dims);
}

template <>
void complete(ReductionDescriptor& descriptor) {
  ReductionDescriptor& d = descriptor;
  complete_input("x", d.x);
  const Dims dims = output_dims(d);
  require_set(!dims.empty(), "y.dims or axes");
  const Order order = stride_order(d.x);
  complete_tensor(d.y, d.x.data_type(), dims, order);
  if (d.indices) complete_tensor(*d.indices, i64, dims, order);
  if (d.mean) complete_tensor(*d.mean, d.y.data_type(), dims, order);

  if (d.compute_type == unset || is_float(d.compute_type)) d.compute_type = default_compute_type(d);
}

template <>
void check_support(const ReductionDescriptor& descriptor) {
  const ReductionDescriptor& d = descriptor;
  const DataType x = d.x.data_type();
  const auto numbers = {f16, bf16, f32, f64, boolean, u8, i8, i32, i64};
  require_supported_type("x", x, numbers);
  require_supported_type("y", d.y.data_type(), numbers);
  require_support(d.y.data_type() != boolean || x == boolean,
                  "y has the type bool, which only a bool x can have");
  require_supported_type("compute_type", d.compute_type, {f32, f64, i64});
  require_support(d.compute_type != i64 || (is_integer(x) && keeps_integers(d.mode)),
                  "compute_type is i64, but the ", d.mode, " of ", x, " is no integer");
  if (d.indices) require_supported_type("indices", d.indices->data_type(), {i32, i64});
}

bool needs_output_type(const ReductionDescriptor& d) {
  return is_integer(d.x.data_type()) && d.y.data_type() == unset && !d.indices_only &&
         !keeps_range(d.mode);
}

ReductionDescriptor at_full_length(const SeqReductionDescriptor& descriptor) {
  const SeqReductionDescriptor& d = descriptor;
  const DataType type = d.x.data_type();
  return {.mode = d.mode,
          .x = {type, d.x.lens(), strides_in_order(type, d.x.lens(), d.x.layout())},
          .y = d.y,
          .axes = {1},
          .indices = d.indices,
          .indices_only = d.indices_only,
          .nan = d.nan,
          .compute_type = d.compute_type,
          .correction = d.correction,
          .mean = d.mean};
}

template <>
void check(const SeqReductionDescriptor& descriptor) {
  require_set(!descriptor.x.lens().empty() || descriptor.x.layout().empty(), "x.lens");
  check(at_full_length(descriptor));
  const TensorDescriptor& table = descriptor.table;
  require_type("table", table.data_type(), {i32});
  require_dims("table", table, table_dims(descriptor.x), "for x");
  require(table.strides().empty() || table.strides() == Dims{1}, "table has strides ",
          table.strides(), ", but must be packed");
}

template <>
void complete(SeqReductionDescriptor& descriptor) {
  require_set(!descriptor.x.lens().empty(), "x.lens");
  ReductionDescriptor full = at_full_length(descriptor);
  complete(full);
  descriptor.y = full.y;
  descriptor.indices = full.indices;
  descriptor.mean = full.mean;
  descriptor.compute_type = full.compute_type;
  complete_tensor(descriptor.table, i32, table_dims(descriptor.x), {0});
}

template <>
void check_support(const SeqReductionDescriptor& descriptor) {
  check_support(at_full_length(descriptor));
}

template <>
void check_scalars(const ReductionDescriptor& descriptor, const ReductionArguments& arguments) {
  check_blend(descriptor.compute_type, arguments.alpha, arguments.beta);
}

template <>
void check_scalars(const SeqReductionDescriptor& descriptor,
                   const SeqReductionArguments& arguments) {
  check_blend(descriptor.compute_type, arguments.alpha, arguments.beta);
}

}  // namespace kernels::detail

namespace kernels {

KERNELS_EXPORT_DESCRIPTOR(ReductionDescriptor);
KERNELS_EXPORT_DESCRIPTOR(SeqReductionDescriptor);

}  // namespace kernels
