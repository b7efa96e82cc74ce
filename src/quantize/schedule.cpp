#include "src/quantize/schedule.hpp"

#include "src/core/axes.hpp"

#include <algorithm>
#include <bit>

namespace kernels::detail::quantize {
namespace {

/// The dims before the last, with one tensor's strides times `bits` / 8.
Axes row_axes(const TensorDescriptor& tensor, int dims, int bits = 8) {
  Axes axes;
  for (int d = dims - 1; d >= 0; --d) {
    if (tensor.dims()[d] != 1) axes.push_back({tensor.dims()[d], tensor.strides()[d] * bits / 8});
  }
  return axes;
}

bool strides_divide(const Axes& axes, int64_t unit) {
  return std::all_of(axes.begin(), axes.end(),
                     [&](const Axis& axis) { return axis.stride % unit == 0; });
}

/// The widest group of lanes that wastes little at the end of a row.
int lanes_log2_for(int64_t length) {
  const int64_t pieces = ceil_div(length, piece_elements);
  int lanes = block_threads;
  for (; lanes > lanes_per_block; lanes /= 2) {
    const int64_t idle = -pieces & (lanes * pieces_per_lane - 1);
    if (idle * 16 <= pieces) break;
  }
  return std::countr_zero(static_cast<unsigned>(lanes));
}

}  // namespace

Schedule schedule(const BlockScaled& problem) {
  problem.require_computable();
  const TensorDescriptor& values = problem.values;
  const TensorDescriptor& codes = problem.codes;
  const TensorDescriptor& scales = problem.scales;
  Schedule schedule;
  schedule.variant = {.value = values.data_type(), .element = codes.data_type()};
  if (values.element_count() == 0) return schedule;

  BlockRows& shape = schedule.shape;
  shape.length = values.dims().back();
  shape.value_stride = values.strides().back();
  shape.scale_stride = scales.strides().back();

  // Rows of whole blocks that continue each other in all three tensors are one long row.
  int dims = values.rank() - 1;
  for (; dims > 0 && shape.length % mx_block == 0; --dims) {
    const int d = dims - 1;
    const bool continues = values.strides()[d] == shape.length * shape.value_stride &&
                           codes.strides()[d] == shape.length &&
                           scales.strides()[d] == shape.length / mx_block * shape.scale_stride;
    if (!continues && values.dims()[d] != 1) break;
    shape.length *= values.dims()[d];
  }

  const int bits = bits_of(codes.data_type());
  const Axes value_rows = row_axes(values, dims);
  const Axes code_rows = row_axes(codes, dims, bits);
  shape.rows = count_of(value_rows);
  shape.value_offset = indexer_of(value_rows);
  shape.code_offset = indexer_of(code_rows);
  shape.scale_offset = indexer_of(row_axes(scales, dims));
  shape.values_aligned =
      shape.value_stride == 1 && strides_divide(value_rows, 16 / element_bytes(values.data_type()));
  shape.codes_aligned = strides_divide(code_rows, bits);
  shape.lanes_log2 = lanes_log2_for(shape.length);
  shape.stretches_per_row = Divider(
      ceil_div(shape.length, int64_t{piece_elements} * pieces_per_lane << shape.lanes_log2));
  launchable(shape.blocks());
  return schedule;
}

}  // namespace kernels::detail::quantize
