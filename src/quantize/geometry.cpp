#include "src/quantize/geometry.hpp"

#include "src/core/axes.hpp"

#include <algorithm>
#include <bit>

namespace kernels::detail::quantize {
namespace {

struct ScaleOffsets {
  /// For each of the values' dims.
  std::vector<ScaleStrides> strides;
  Padding padding;
};

/// The strides within one tiled matrix, without the count of padding.
Padding tile_strides(ScaleLayout layout, int64_t padded_columns) {
  Padding tiles;
  if (layout == ScaleLayout::tile128x4) {
    tiles.row_strides = {128 * padded_columns, 7, 4, 5, 16};
    tiles.column_strides = {512, 2, 1, 0, 0};
  } else {
    tiles.row_strides = {32 * padded_columns, 5, 1, 4, 4};
    tiles.column_strides = {256, 3, 2, 2, 64};
  }
  return tiles;
}

ScaleOffsets scale_offsets(const BlockScaled& problem, const Blocks& blocks) {
  const TensorDescriptor& scales = problem.scales;
  ScaleOffsets offsets;
  if (problem.scale_layout == ScaleLayout::linear) {
    for (const int64_t stride : scales.strides()) offsets.strides.push_back({.high = stride});
    return offsets;
  }

  const Dims counts = blocks.counts(problem.values.dims());
  const int64_t padded_rows = scales.dims()[scales.rank() - 2];
  const int64_t padded_columns = scales.dims().back();
  Padding& padding = offsets.padding = tile_strides(problem.scale_layout, padded_columns);
  padding.rows = blocks.neighbour ? counts[*blocks.neighbour] : 1;
  padding.columns = counts[blocks.axis];
  padding.matrix_stride = padded_rows * padded_columns;
  padding.below = (padded_rows - padding.rows) * padded_columns;
  padding.per_matrix = Divider(padding.matrix_stride - padding.rows * padding.columns);
  padding.below_width = Divider(padded_columns);
  padding.right_width = Divider(padded_columns - padding.columns);
  padding.count = scales.element_count() / padding.matrix_stride * padding.per_matrix.divisor();

  for (int d = 0, batch = 0; d < problem.values.rank(); ++d) {
    if (d == blocks.axis) {
      offsets.strides.push_back(padding.column_strides);
    } else if (d == blocks.neighbour) {
      offsets.strides.push_back(padding.row_strides);
    } else {
      offsets.strides.push_back({.high = scales.strides()[batch++]});
    }
  }
  return offsets;
}

int64_t block_in(int64_t extent, int64_t block) {
  if (block < extent) return block;
  return std::max<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(extent)), min_scale_block);
}

QuantizedTensor quantized_of(const BlockScaled& problem, const std::vector<int>& order) {
  const Blocks blocks = problem.blocks(problem.values.rank());
  const ScaleOffsets offsets = scale_offsets(problem, blocks);
  const int pack_dim = problem.pack_dim();
  QuantizedTensor quantized;
  quantized.element = problem.codes.data_type();
  quantized.scaling.type = problem.scales.data_type();
  quantized.padding = offsets.padding;
  for (const int d : order) {
    if (d == pack_dim) quantized.pack_dim = quantized.geometry.rank;
    Dim& dim = quantized.geometry.dims[quantized.geometry.rank++];
    dim.extent = problem.values.dims()[d];
    // The strides of a single element or block may be anything, and must not reach a product.
    if (dim.extent == 1) {
      dim.code_stride = d == pack_dim ? 1 : 0;
      continue;
    }
    dim.scale_block = Divider(block_in(dim.extent, blocks.extents[d]));
    dim.value_stride = problem.values.strides()[d];
    dim.code_stride = problem.codes.strides()[d];
    dim.scale = offsets.strides[d];
    if (dim.scale.is_linear() && blocks.extents[d] >= dim.extent) dim.scale.high = 0;
  }
  return quantized;
}

/// Whether dim `d` and the next are one longer dim with the blocks of `d`.
bool continues(const QuantizedTensor& quantized, int d) {
  const Dim& a = quantized.geometry.dims[d];
  const Dim& b = quantized.geometry.dims[d + 1];
  const auto [blocks, rest] = a.scale_block.divide(a.extent);
  return quantized.pack_dim != d + 1 && rest == 0 && b.scale_block.divisor() == 1 &&
         b.value_stride == a.extent * a.value_stride && b.code_stride == a.extent * a.code_stride &&
         a.scale.is_linear() && b.scale.is_linear() &&
         (blocks == 1 || b.scale.high == blocks * a.scale.high);
}

void join(QuantizedTensor& quantized, int d) {
  Geometry& geometry = quantized.geometry;
  Dim& a = geometry.dims[d];
  const Dim& b = geometry.dims[d + 1];
  if (a.extent == a.scale_block.divisor()) a.scale = b.scale;
  a.extent *= b.extent;
  move_dim(quantized, d + 1, --geometry.rank);
}

}  // namespace

std::vector<QuantizedTensor> quantized_tensors_of(std::span<const BlockScaled> problems) {
  const TensorDescriptor& values = problems[0].values;
  std::vector<int> order = fastest_first(values.dims(), values.strides());
  for (const BlockScaled& problem : problems) {
    const int pack_dim = problem.pack_dim();
    if (std::ranges::count(order, pack_dim) == 0) order.push_back(pack_dim);
  }

  std::vector<QuantizedTensor> tensors;
  for (const BlockScaled& problem : problems) tensors.push_back(quantized_of(problem, order));
  for (int d = 0; d + 1 < tensors[0].geometry.rank;) {
    if (std::ranges::all_of(
            tensors, [&](const QuantizedTensor& quantized) { return continues(quantized, d); })) {
      for (QuantizedTensor& quantized : tensors) join(quantized, d);
    } else {
      ++d;
    }
  }
  for (QuantizedTensor& quantized : tensors) {
    for (Dim& dim : quantized.geometry.used()) partition(dim, 1);
  }
  return tensors;
}

Geometry geometry_of(const TensorDescriptor& values) {
  Axes axes;
  for (const int d : fastest_first(values.dims(), values.strides())) {
    axes.push_back({values.dims()[d], values.strides()[d]});
  }
  if (axes.empty()) axes.emplace_back();
  Geometry geometry;
  for (const Axis& axis : merged(axes)) {
    Dim& dim = geometry.dims[geometry.rank++];
    dim.extent = axis.extent;
    dim.value_stride = axis.stride;
    partition(dim, 1);
  }
  return geometry;
}

void move_dim(QuantizedTensor& quantized, int dim, int position) {
  const int step = dim < position ? 1 : -1;
  for (int d = dim; d != position; d += step) {
    std::swap(quantized.geometry.dims[d], quantized.geometry.dims[d + step]);
    if (quantized.pack_dim == d || quantized.pack_dim == d + step)
      quantized.pack_dim ^= d ^ (d + step);
  }
}

void partition(Dim& dim, int64_t length) { dim.parts = Divider(ceil_div(dim.extent, length)); }

}  // namespace kernels::detail::quantize
