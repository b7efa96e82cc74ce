#include "src/quantize/geometry.hpp"

#include "src/core/axes.hpp"
#include "src/core/tensors.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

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
  const Dims tensor_scale_strides = problem.tensor_scale_strides();
  const int pack_dim = problem.has_producer ? order[0] : problem.pack_dim();
  QuantizedTensor quantized;
  quantized.element = problem.codes.data_type();
  quantized.scaling.type = problem.scales.data_type();
  quantized.padding = offsets.padding;
  quantized.scale_bytes = static_cast<int64_t>(problem.scales.size_bytes());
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
    dim.tensor_scale_stride = tensor_scale_strides[d];
    if (dim.scale.is_linear() && blocks.extents[d] >= dim.extent) dim.scale.high = 0;
  }
  return quantized;
}

bool is_one_block(const Dim& dim) { return dim.scale_block.divisor() >= dim.extent; }

/// Whether dim `d` and the next are one longer dim, which has the blocks of `d` or is one block.
bool continues(const QuantizedTensor& quantized, int d) {
  const Dim& a = quantized.geometry.dims[d];
  const Dim& b = quantized.geometry.dims[d + 1];
  if (quantized.pack_dim == d + 1 || b.value_stride != a.extent * a.value_stride ||
      b.code_stride != a.extent * a.code_stride ||
      b.tensor_scale_stride != a.extent * a.tensor_scale_stride)
    return false;
  if (is_one_block(a) && is_one_block(b)) return true;
  const auto [blocks, rest] = a.scale_block.divide(a.extent);
  return rest == 0 && b.scale_block.divisor() == 1 && a.scale.is_linear() && b.scale.is_linear() &&
         (blocks == 1 || b.scale.high == blocks * a.scale.high);
}

void join(QuantizedTensor& quantized, int d) {
  Geometry& geometry = quantized.geometry;
  Dim& a = geometry.dims[d];
  const Dim& b = geometry.dims[d + 1];
  if (is_one_block(a) && is_one_block(b)) {
    a.scale_block = Divider(block_in(a.extent * b.extent, whole_dim));
  } else if (is_one_block(a)) {
    a.scale = b.scale;
  }
  a.extent *= b.extent;
  move_dim(quantized, d + 1, --geometry.rank);
}

/// Whether `stride` is a multiple of `unit` in every dim but one.
bool rows_start_on(const Geometry& geometry, int row_dim, int64_t Dim::* stride, int unit) {
  for (int d = 0; d < geometry.rank; ++d) {
    if (d != row_dim && geometry.dims[d].*stride % unit != 0) return false;
  }
  return true;
}

}  // namespace

std::vector<int> traversal_order(std::span<const BlockScaled> problems) {
  const TensorDescriptor& values = problems[0].values;
  std::vector<int> order = fastest_first(values.dims(), values.strides());
  if (problems[0].has_producer) {
    std::erase(order, values.rank() - 1);
    order.insert(order.begin(), values.rank() - 1);
    return order;
  }
  for (const BlockScaled& problem : problems) {
    const int pack_dim = problem.pack_dim();
    if (std::ranges::count(order, pack_dim) == 0) order.push_back(pack_dim);
  }
  return order;
}

std::vector<QuantizedTensor> quantized_tensors_of(std::span<const BlockScaled> problems) {
  const std::vector<int> order = traversal_order(problems);
  std::vector<QuantizedTensor> tensors;
  for (const BlockScaled& problem : problems) tensors.push_back(quantized_of(problem, order));
  for (int d = problems[0].has_producer ? 1 : 0; d + 1 < tensors[0].geometry.rank;) {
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

Geometry tensor_scale_geometry(const BlockScaled& problem) {
  const TensorDescriptor& values = problem.values;
  const Dims steps = problem.tensor_scale_strides();
  Axes within;
  Axes across;
  for (const int d : fastest_first(values.dims(), values.strides())) {
    (steps[d] == 0 ? within : across).push_back({values.dims()[d], values.strides()[d], steps[d]});
  }
  within = within.empty() ? Axes(1) : merged(within);
  within.insert(within.end(), across.begin(), across.end());
  Geometry geometry;
  for (const Axis& axis : within) {
    Dim& dim = geometry.dims[geometry.rank++];
    dim.extent = axis.extent;
    dim.value_stride = axis.stride;
    dim.tensor_scale_stride = axis.weight;
    partition(dim, 1);
  }
  return geometry;
}

HighPrecisionTensor high_precision_of(DataType type, const Geometry& geometry) {
  if (geometry.dims[0].value_stride != 1) return {.type = type};
  int64_t span = 1;
  for (int d = 0; d < geometry.rank; ++d)
    span += (geometry.dims[d].extent - 1) * geometry.dims[d].value_stride;
  return {.type = type,
          .aligned = rows_start_on(geometry, 0, &Dim::value_stride, 16 / element_bytes(type)),
          .span = span};
}

void find_alignment(QuantizedTensor& quantized) {
  const int bits = bits_of(quantized.element);
  const int unit = std::lcm(bits, 8 * code_word_bytes(bits)) / bits;
  quantized.aligned =
      rows_start_on(quantized.geometry, quantized.pack_dim, &Dim::code_stride, unit);
}

bool has_blocks_within_rows(const Geometry& geometry) {
  return std::all_of(geometry.dims + 1, geometry.dims + geometry.rank,
                     [](const Dim& dim) { return dim.scale_block.divisor() == 1; });
}

int checked_grid_size(int64_t grid_size, const QuantizedTensor& quantized) {
  launchable(grid_size + padding_grid_size(quantized));
  return static_cast<int>(grid_size);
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
