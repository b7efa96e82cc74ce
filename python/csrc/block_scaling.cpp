#include "block_scaling.hpp"

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>

#include <algorithm>
#include <numeric>
#include <ranges>

namespace libkernels {
namespace {

using kernels::BlockFormat;
using kernels::ScaleLayout;

struct ScaleTile {
  int rows;
  int columns;
  /// The tiles down a matrix of scales are padded to a multiple of this.
  int stacked = 1;
};

std::optional<ScaleTile> tile_of(ScaleLayout layout) {
  switch (layout) {
    case ScaleLayout::tile128x4: return ScaleTile{128, 4};
    case ScaleLayout::tile32x8: return ScaleTile{32, 8};
    case ScaleLayout::tile32x8_pad256: return ScaleTile{32, 8, 8};
    case ScaleLayout::linear: break;
  }
  return std::nullopt;
}

c10::SymInt ceil_div(const c10::SymInt& extent, std::int64_t size) {
  // No tensor is longer, and the sum must not overflow.
  size = std::min(size, std::int64_t{1} << 61);
  return (extent + (size - 1)) / size;
}

/// Row-major, but for one dim that is the fastest.
Tensor empty_with_fastest(c10::SymIntArrayRef sizes, std::int64_t fastest,
                          const at::TensorOptions& options) {
  if (fastest == std::ssize(sizes) - 1) return at::empty_symint(sizes, options);
  at::SymDimVector strides(sizes.size(), 1);
  c10::SymInt stride = sizes[fastest].max(1);
  for (std::int64_t dim = std::ssize(sizes) - 1; dim >= 0; --dim) {
    if (dim == fastest) continue;
    strides[dim] = stride;
    stride *= sizes[dim].max(1);
  }
  return at::empty_strided_symint(sizes, strides, options);
}

}  // namespace

BlockScaling::BlockScaling(std::string_view format_name, std::int64_t axis,
                           std::optional<std::int64_t> block_size,
                           at::OptionalIntArrayRef block_extents, std::string_view layout_name)
    : format(parse_argument<BlockFormat>("format", format_name)),
      scale_layout(parse_argument<ScaleLayout>("scale_layout", layout_name)),
      facts_(facts_of(format)),
      axis_(axis) {
  if (block_extents.has_value()) {
    const at::IntArrayRef extents = *block_extents;
    TORCH_CHECK_VALUE(!extents.empty() && std::ranges::min(extents) > 0, "block is ", extents,
                      ", but must have positive extents");
    TORCH_CHECK_VALUE(axis == -1, "axis is ", axis, ", but a block with extents takes none");
    block.extents = extents.vec();
    for (std::int64_t dim = -std::ssize(extents); dim < 0; ++dim) {
      if (extents.end()[dim] != 1) axis_ = dim;
    }
  } else {
    TORCH_CHECK_VALUE(block_size.value_or(1) > 0, "block is ", block_size.value_or(0),
                      ", but must be positive");
    block = {.size = block_size, .axis = static_cast<int>(axis)};
  }
}

BlockScaling::Facts BlockScaling::facts_of(BlockFormat format) {
  using kernels::DataType;
  switch (format) {
    case BlockFormat::mxfp8_e4m3: return {at::kFloat8_e4m3fn};
    case BlockFormat::mxfp8_e5m2: return {at::kFloat8_e5m2};
    case BlockFormat::mxfp6_e2m3: return {.codes = at::kByte, .packed = DataType::e2m3};
    case BlockFormat::mxfp6_e3m2: return {.codes = at::kByte, .packed = DataType::e3m2};
    case BlockFormat::mxfp4: return {.codes = at::kByte, .packed = DataType::e2m1};
    case BlockFormat::mxint8: return {at::kChar};
    case BlockFormat::nvfp4: return {at::kByte, at::kFloat8_e4m3fn, 16, DataType::e2m1};
    case BlockFormat::fp8_1x128:
    case BlockFormat::fp8_128x128: return {at::kFloat8_e4m3fn, at::kFloat, 128};
    case BlockFormat::fp8_per_row:
    case BlockFormat::fp8_per_tensor: return {at::kFloat8_e4m3fn, at::kFloat, whole};
    case BlockFormat::int8_per_row:
    case BlockFormat::int8_per_tensor: return {at::kChar, at::kFloat, whole};
    case BlockFormat::unset: break;
  }
  TORCH_CHECK_VALUE(false, "format is unset");
}

bool BlockScaling::is_per_tensor() const {
  return format == BlockFormat::fp8_per_tensor || format == BlockFormat::int8_per_tensor;
}

std::int64_t BlockScaling::axis_in(std::int64_t rank) const {
  TORCH_CHECK_VALUE(std::ssize(block.extents) <= rank, "block is ", at::IntArrayRef(block.extents),
                    ", but x has ", rank, " dims");
  TORCH_CHECK_VALUE(-rank <= axis_ && axis_ < rank, "axis is ", axis_, ", but x has ", rank,
                    " dims");
  return axis_ < 0 ? axis_ + rank : axis_;
}

c10::SymInt BlockScaling::row_bytes(const c10::SymInt& length) const {
  if (!is_packed()) return length;
  // Rows start on an element that starts on a byte.
  const int group = std::lcm(bits(), 8);
  return ceil_div(length * bits(), group) * (group / 8);
}

at::SymDimVector BlockScaling::scale_sizes(c10::SymIntArrayRef values) const {
  const std::int64_t rank = std::ssize(values);
  const std::int64_t axis = axis_in(rank);
  const std::int64_t neighbour = axis + 1 < rank ? axis + 1 : axis - 1;
  at::SymDimVector counts(values);
  const auto divide = [&](std::int64_t dim, std::int64_t extent) {
    counts[dim] = extent == whole ? 1 : ceil_div(counts[dim], extent);
  };
  if (is_per_tensor()) {
    std::ranges::fill(counts, 1);
  } else if (block.extents.empty()) {
    const std::int64_t size = block.size.value_or(facts_.block);
    divide(axis, size);
    if (format == BlockFormat::fp8_128x128 && rank > 1) divide(neighbour, size);
  } else {
    for (std::int64_t dim = rank - std::ssize(block.extents);
         const std::int64_t extent : block.extents)
      divide(dim++, extent);
  }
  const std::optional<ScaleTile> tile = tile_of(scale_layout);
  if (!tile) return counts;

  at::SymDimVector sizes;
  for (std::int64_t dim = 0; dim < rank; ++dim) {
    if (dim != axis && dim != neighbour) sizes.push_back(counts[dim]);
  }
  const c10::SymInt rows = rank > 1 ? counts[neighbour] : 1;
  sizes.append({ceil_div(rows, std::int64_t{tile->rows} * tile->stacked) * tile->stacked,
                ceil_div(counts[axis], tile->columns), tile->rows, tile->columns});
  if (axis != rank - 1) std::swap(sizes.end()[-2], sizes.back());
  return sizes;
}

Tensor BlockScaling::empty_codes(c10::SymIntArrayRef values, const at::TensorOptions& options,
                                 const Tensor& like) const {
  const std::int64_t last = std::ssize(values) - 1;
  std::int64_t fastest = has_whole_blocks() ? axis_in(last + 1) : last;
  if (is_per_tensor() && fastest == last && last > 0 && like.defined() &&
      like.sym_stride(last - 1) == 1 && like.sym_stride(last) != 1) {
    fastest = last - 1;
  }
  at::SymDimVector sizes(values);
  sizes.back() = row_bytes(sizes.back());
  return empty_with_fastest(sizes, fastest, options);
}

Tensor BlockScaling::empty_scales(c10::SymIntArrayRef values, at::Device device,
                                  bool column_major) const {
  TORCH_CHECK_VALUE(!column_major || scale_layout == ScaleLayout::linear,
                    "column_major_scales is set, so scale_layout must be 'linear'");
  const at::SymDimVector sizes = scale_sizes(values);
  const std::int64_t last = std::ssize(sizes) - 1;
  return empty_with_fastest(sizes, column_major && last > 0 ? last - 1 : last,
                            at::device(device).dtype(scale_type()));
}

Tensor BlockScaling::as_matrices(const Tensor& scales) const {
  const std::optional<ScaleTile> tile = tile_of(scale_layout);
  if (!tile) return scales;
  at::DimVector sizes(scales.sizes().slice(0, scales.dim() - 2));
  sizes.end()[-2] *= tile->rows;
  sizes.back() *= tile->columns;
  return scales.reshape(sizes);
}

std::optional<Reinterpretation> BlockScaling::unpacked(at::IntArrayRef values) const {
  if (!is_packed()) return std::nullopt;
  return Reinterpretation{values, facts_.packed};
}

Tensor unsqueezed(const Tensor& scales, at::IntArrayRef sizes) {
  const auto not_one = std::views::filter([](std::int64_t size) { return size != 1; });
  const at::IntArrayRef given = scales.sizes();
  const bool lacks_ones =
      given.size() < sizes.size() && std::ranges::equal(given | not_one, sizes | not_one);
  return lacks_ones ? scales.reshape(sizes) : scales;
}

}  // namespace libkernels
