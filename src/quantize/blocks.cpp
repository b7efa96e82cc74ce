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

/// The element types that some format has with scales of this type. Checkpoints also store f32
/// scales in narrower types, which dequantization reads.
std::vector<DataType> elements_under(DataType scale, bool dequantizes) {
  if (scale == e8m0 && dequantizes) return {e4m3, e5m2, e4m3_fnuz, e5m2_fnuz, e2m3, e3m2, e2m1, i8};
  if (scale == e8m0) return {e4m3, e5m2, e2m3, e3m2, e2m1, i8};
  if (scale == f32 || (is_float(scale) && dequantizes))
    return {e4m3, e5m2, e4m3_fnuz, e5m2_fnuz, i8};
  if (scale == e4m3) return {e2m1};
  return {};
}

/// What is quantized has x's type and strides.
TensorDescriptor values_of(const QuantizeDescriptor& d) {
  if (d.producer != Producer::silu_mul || d.x.rank() == 0) return d.x;
  Dims dims = d.x.dims();
  dims.back() /= 2;
  return {d.x.data_type(), dims, d.x.strides()};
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
    case BlockFormat::fp8_per_row:
    case BlockFormat::fp8_per_tensor: return {e4m3, f32, whole_dim};
    case BlockFormat::int8_per_row:
    case BlockFormat::int8_per_tensor: return {i8, f32, whole_dim};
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
    counts[d] = ceil_div(dims[d], extents[d]);
    if (may_be_empty && extents[d] == whole_dim) counts[d] = 1;
  }
  return counts;
}

Blocks BlockScaled::blocks(int rank) const {
  Blocks found{.extents = Dims(static_cast<std::size_t>(rank), 1),
               .axis = rank - 1,
               .may_be_empty = parts_of(format).block == whole_dim};
  Dims& extents = found.extents;
  if (block.extents.empty()) {
    found.axis = checked_axis("block.axis", block.axis.value_or(-1), rank);
    extents[found.axis] = block.size.value_or(parts_of(format).block);
    if (is_per_tensor(format)) std::ranges::fill(extents, whole_dim);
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

bool BlockScaled::has_integer_codes() const {
  return codes.data_type() == i8 && (is_float(scales.data_type()) || parts_of(format).scale == f32);
}

Dims BlockScaled::tensor_scale_strides() const {
  Dims strides(values.dims().size());
  if (tensor_scale && tensor_scale->element_count() > 1)
    std::copy_n(tensor_scale->strides().begin(), values.rank() - 2, strides.begin());
  return strides;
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
  const std::vector<DataType> elements = elements_under(scales.data_type(), dequantizes);
  require_support(!elements.empty(), scales_name, " has the type ", scales.data_type(),
                  ", and only e8m0, e4m3", dequantizes ? ", f16, bf16" : "",
                  " and f32 are supported");
  require_support(std::ranges::count(elements, codes.data_type()) != 0, codes_name,
                  " has the type ", codes.data_type(), ", and with ", scales.data_type(),
                  " scales only ", elements, " are supported");
  require_support(compute_type == DataType::unset || compute_type == DataType::f32,
                  "compute_type is ", compute_type, ", and only f32 is supported");
  if (codes.element_count() == 0) return;
  const int packed = pack_dim();
  require_support(codes.dims()[packed] == 1 || tensor_scale_strides()[packed] == 0, codes_name,
                  " has strides ", codes.strides(),
                  ", and with a tensor scale for each matrix only packing along one of the last "
                  "two dims is supported");
}

BlockScaled input_of(const DequantizeDescriptor& descriptor) {
  const DequantizeDescriptor& d = descriptor;
  return {d.y,
          d.x,
          d.scale,
          "y",
          "x",
          "scale",
          d.format,
          d.block,
          d.scale_layout,
          d.compute_type,
          d.tensor_scale,
          true};
}

std::vector<BlockScaled> outputs_of(const QuantizeDescriptor& descriptor) {
  const QuantizeDescriptor& d = descriptor;
  const auto output = [&](const TensorDescriptor& codes, const TensorDescriptor& scales,
                          bool column_wise) {
    return BlockScaled{.values = values_of(d),
                       .codes = codes,
                       .scales = scales,
                       .values_name = "x",
                       .codes_name = column_wise ? "column_y" : "y",
                       .scales_name = column_wise ? "column_scale" : "scale",
                       .format = d.format,
                       .block = d.block,
                       .scale_layout = d.scale_layout,
                       .compute_type = d.compute_type,
                       .tensor_scale = d.tensor_scale ? d.tensor_scale : d.computed_tensor_scale,
                       .has_producer = d.producer != Producer::none,
                       .column_wise = column_wise};
  };
  std::vector<BlockScaled> outputs;
  outputs.push_back(output(d.y, d.scale, false));
  if (d.column_y && d.column_scale) outputs.push_back(output(*d.column_y, *d.column_scale, true));
  return outputs;
}

}  // namespace kernels::detail
