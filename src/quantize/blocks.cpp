#include "src/quantize/blocks.hpp"

#include "src/core/axes.hpp"
#include "src/core/errors.hpp"
#include "src/core/tensors.hpp"

#include <algorithm>
#include <utility>

namespace kernels::detail {
namespace {

using enum DataType;

std::optional<int> neighbour_of(int axis, int rank) {
  if (rank == 1) return std::nullopt;
  return axis == rank - 1 ? axis - 1 : axis + 1;
}

/// The element types that some format has with scales of this type.
std::vector<DataType> elements_under(DataType scale) {
  if (scale == e8m0) return {e4m3, e5m2, e2m3, e3m2, e2m1, i8};
  if (scale == f32) return {e4m3, e5m2, e4m3_fnuz, e5m2_fnuz};
  if (scale == e4m3) return {e2m1};
  return {};
}

}  // namespace

FormatParts parts_of(BlockFormat format) {
  switch (format) {
    case BlockFormat::mxfp8_e4m3: return {e4m3, e8m0, 32};
    case BlockFormat::mxfp8_e5m2: return {e5m2, e8m0, 32};
    case BlockFormat::mxfp6_e2m3: return {e2m3, e8m0, 32};
    case BlockFormat::mxfp6_e3m2: return {e3m2, e8m0, 32};
    case BlockFormat::mxfp4: return {e2m1, e8m0, 32};
    case BlockFormat::mxint8: return {i8, e8m0, 32};
    case BlockFormat::nvfp4: return {e2m1, e4m3, 16};
    case BlockFormat::fp8_1x128:
    case BlockFormat::fp8_128x128: return {e4m3, f32, 128};
    case BlockFormat::unset: break;
  }
  return {unset, unset, 0};
}

ScaleTile tile_of(ScaleLayout layout) {
  switch (layout) {
    case ScaleLayout::tile128x4: return {128, 4};
    case ScaleLayout::tile32x8: return {32, 8};
    case ScaleLayout::tile32x8_pad256: return {256, 8};
    case ScaleLayout::linear: break;
  }
  return {1, 1};
}

Dims Blocks::counts(const Dims& dims) const {
  Dims counts(dims.size());
  for (std::size_t d = 0; d < dims.size(); ++d) {
    // A block may be as long as the type allows, so nothing is added to it.
    counts[d] = dims[d] == 0 ? 0 : (dims[d] - 1) / extents[d] + 1;
  }
  return counts;
}

Blocks BlockScaled::blocks(int rank) const {
  Blocks found{.extents = Dims(static_cast<std::size_t>(rank), 1), .axis = rank - 1};
  Dims& extents = found.extents;
  if (block.extents.empty()) {
    found.axis = checked_axis("block.axis", block.axis.value_or(-1), rank);
    extents[found.axis] = block.size.value_or(parts_of(format).block);
    if (format == BlockFormat::fp8_128x128) {
      require(rank >= 2, "x has rank ", rank, ", but the format ", format, " needs a matrix");
      extents[neighbour_of(found.axis, rank).value_or(0)] = extents[found.axis];
    }
  } else {
    require(std::ssize(block.extents) <= rank, "block.extents are ", block.extents,
            ", but x has rank ", rank);
    std::copy_backward(block.extents.begin(), block.extents.end(), extents.end());
    for (int d = 0; d < rank; ++d) {
      if (extents[d] != 1) found.axis = d;
    }
  }
  if (column_wise) {
    require(rank >= 2, "x has rank ", rank, ", but ", codes_name, " needs a matrix");
    require(found.axis == rank - 1, "the blocked axis is ", found.axis, ", but ", codes_name,
            " needs the last");
    std::swap(extents[rank - 2], extents[rank - 1]);
    found.axis = rank - 2;
  }
  found.neighbour = neighbour_of(found.axis, rank);
  return found;
}

Dims BlockScaled::scale_dims(const Dims& dims) const {
  const Blocks shape = blocks(static_cast<int>(dims.size()));
  Dims counts = shape.counts(dims);
  if (scale_layout == ScaleLayout::linear) return counts;

  Dims tiled;
  for (int d = 0; d < std::ssize(dims); ++d) {
    if (d != shape.axis && d != shape.neighbour) tiled.push_back(counts[d]);
  }
  const auto [rows, columns] = tile_of(scale_layout);
  tiled.push_back(ceil_div(shape.neighbour ? counts[*shape.neighbour] : 1, rows) * rows);
  tiled.push_back(ceil_div(counts[shape.axis], columns) * columns);
  return tiled;
}

int BlockScaled::pack_dim() const {
  const Dims& strides = codes.strides();
  const std::vector<int> order = fastest_first(codes.dims(), strides);
  if (!order.empty() && (strides[order[0]] == 1 || bits_of(codes.data_type()) == 8))
    return order[0];
  // Each row is one element.
  const auto single = std::find(codes.dims().begin(), codes.dims().end(), 1);
  return static_cast<int>(single - codes.dims().begin());
}

void BlockScaled::require_computable() const {
  require_support(is_float(values.data_type()), values_name, " has the type ", values.data_type(),
                  ", and only f16, bf16 and f32 are supported");
  const std::vector<DataType> elements = elements_under(scales.data_type());
  require_support(!elements.empty(), scales_name, " has the type ", scales.data_type(),
                  ", and only e8m0, e4m3 and f32 are supported");
  require_support(std::ranges::count(elements, codes.data_type()) != 0, codes_name,
                  " has the type ", codes.data_type(), ", and with ", scales.data_type(),
                  " scales only ", elements, " are supported");
  require_support(compute_type == DataType::unset || compute_type == DataType::f32,
                  "compute_type is ", compute_type, ", and only f32 is supported");
}

BlockScaled input_of(const DequantizeDescriptor& descriptor) {
  const DequantizeDescriptor& d = descriptor;
  return {d.y, d.x, d.scale, "y", "x", "scale", d.format, d.block, d.scale_layout, d.compute_type};
}

std::vector<BlockScaled> outputs_of(const QuantizeDescriptor& descriptor) {
  const QuantizeDescriptor& d = descriptor;
  std::vector<BlockScaled> outputs;
  outputs.push_back(
      {d.x, d.y, d.scale, "x", "y", "scale", d.format, d.block, d.scale_layout, d.compute_type});
  if (d.column_y && d.column_scale) {
    outputs.push_back({d.x, *d.column_y, *d.column_scale, "x", "column_y", "column_scale", d.format,
                       d.block, d.scale_layout, d.compute_type, true});
  }
  return outputs;
}

}  // namespace kernels::detail
