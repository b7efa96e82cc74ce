#include "src/quantize/geometry.hpp"

#include "src/core/axes.hpp"

#include <algorithm>
#include <bit>

namespace kernels::detail::quantize {
namespace {

struct ScalePlaces {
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

ScalePlaces scale_places(const BlockScaled& problem, const Blocks& blocks) {
  const TensorDescriptor& scales = problem.scales;
  ScalePlaces places;
  if (problem.scale_layout == ScaleLayout::linear) {
    for (const int64_t stride : scales.strides()) places.strides.push_back({.high = stride});
    return places;
  }

  const Dims counts = blocks.counts(problem.values.dims());
  const int64_t padded_rows = scales.dims()[scales.rank() - 2];
  const int64_t padded_columns = scales.dims().back();
  Padding& padding = places.padding = tile_strides(problem.scale_layout, padded_columns);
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
      places.strides.push_back(padding.column_strides);
    } else if (d == blocks.neighbour) {
      places.strides.push_back(padding.row_strides);
    } else {
      places.strides.push_back({.high = scales.strides()[batch++]});
    }
  }
  return places;
}

int64_t block_in(int64_t extent, int64_t block) {
  if (block < extent) return block;
  return std::max<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(extent)), min_block);
}

Narrow narrow_of(const BlockScaled& problem, const std::vector<int>& order) {
  const Blocks blocks = problem.blocks(problem.values.rank());
  const ScalePlaces places = scale_places(problem, blocks);
  const int packed = problem.packed_dim();
  Narrow narrow;
  narrow.element = problem.codes.data_type();
  narrow.scaling.type = problem.scales.data_type();
  narrow.padding = places.padding;
  for (const int d : order) {
    if (d == packed) narrow.packed = narrow.geometry.rank;
    Dim& dim = narrow.geometry.dims[narrow.geometry.rank++];
    dim.extent = problem.values.dims()[d];
    // The strides of a single element or block may be anything, and must not reach a product.
    if (dim.extent == 1) {
      dim.code_stride = d == packed ? 1 : 0;
      continue;
    }
    dim.block = Divider(block_in(dim.extent, blocks.extents[d]));
    dim.value_stride = problem.values.strides()[d];
    dim.code_stride = problem.codes.strides()[d];
    dim.scale = places.strides[d];
    if (dim.scale.is_linear() && blocks.extents[d] >= dim.extent) dim.scale.high = 0;
  }
  return narrow;
}

/// Whether dim `d` and the next are one longer dim with the blocks of `d`.
bool continues(const Narrow& narrow, int d) {
  const Dim& a = narrow.geometry.dims[d];
  const Dim& b = narrow.geometry.dims[d + 1];
  const auto [blocks, rest] = a.block.divide(a.extent);
  return narrow.packed != d + 1 && rest == 0 && b.block.divisor() == 1 &&
         b.value_stride == a.extent * a.value_stride && b.code_stride == a.extent * a.code_stride &&
         a.scale.is_linear() && b.scale.is_linear() &&
         (blocks == 1 || b.scale.high == blocks * a.scale.high);
}

void join(Narrow& narrow, int d) {
  Geometry& geometry = narrow.geometry;
  Dim& a = geometry.dims[d];
  const Dim& b = geometry.dims[d + 1];
  if (a.extent == a.block.divisor()) a.scale = b.scale;
  a.extent *= b.extent;
  move_dim(narrow, d + 1, --geometry.rank);
}

}  // namespace

std::vector<Narrow> narrows_of(std::span<const BlockScaled> problems) {
  const TensorDescriptor& values = problems[0].values;
  std::vector<int> order = fastest_first(values.dims(), values.strides());
  for (const BlockScaled& problem : problems) {
    const int packed = problem.packed_dim();
    if (std::ranges::count(order, packed) == 0) order.push_back(packed);
  }

  std::vector<Narrow> narrows;
  for (const BlockScaled& problem : problems) narrows.push_back(narrow_of(problem, order));
  for (int d = 0; d + 1 < narrows[0].geometry.rank;) {
    if (std::ranges::all_of(narrows, [&](const Narrow& narrow) { return continues(narrow, d); })) {
      for (Narrow& narrow : narrows) join(narrow, d);
    } else {
      ++d;
    }
  }
  for (Narrow& narrow : narrows) {
    for (Dim& dim : narrow.geometry.used()) cut(dim, 1);
  }
  return narrows;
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
    cut(dim, 1);
  }
  return geometry;
}

void move_dim(Narrow& narrow, int dim, int place) {
  const int step = dim < place ? 1 : -1;
  for (int d = dim; d != place; d += step) {
    std::swap(narrow.geometry.dims[d], narrow.geometry.dims[d + step]);
    if (narrow.packed == d || narrow.packed == d + step) narrow.packed ^= d ^ (d + step);
  }
}

void cut(Dim& dim, int64_t length) { dim.parts = Divider(ceil_div(dim.extent, length)); }

}  // namespace kernels::detail::quantize
