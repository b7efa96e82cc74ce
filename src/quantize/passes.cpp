#include "src/quantize/passes.hpp"

#include "src/core/axes.hpp"
#include "src/quantize/geometry.hpp"

#include <algorithm>
#include <bit>

namespace kernels::detail::quantize {
namespace {

/// Cuts the first dim into row tiles, for the widest group of threads that wastes little at a row's
/// end.
RowTiling tile_rows(Geometry& geometry, int min_threads, const Tuning& tuning) {
  Dim& along = geometry.dims[0];
  const int64_t vecs = ceil_div(along.extent, vec_size);
  int threads = block_threads;
  for (; threads > std::max(min_threads, min_row_tile_threads); threads /= 2) {
    const int64_t idle = -vecs & (threads * vecs_per_thread - 1);
    if (idle * tuning.vecs_per_idle_vec <= vecs) break;
  }
  partition(along, int64_t{threads} * vecs_per_thread * vec_size);
  return {.rows = geometry.parts() / along.parts.divisor(), .threads_log2 = log2_of(threads)};
}

int64_t grid_size_for(const Geometry& geometry, const RowTiling& tiling) {
  return ceil_div(geometry.parts(), block_threads >> tiling.threads_log2);
}

/// The one dim after the first that blocks or codes run along.
std::optional<int> crossing_dim(const std::vector<QuantizedTensor>& tensors) {
  std::optional<int> found;
  for (const QuantizedTensor& quantized : tensors) {
    for (int d = 1; d < quantized.geometry.rank; ++d) {
      if (d != quantized.pack_dim && quantized.geometry.dims[d].scale_block.divisor() == 1)
        continue;
      if (found.value_or(d) != d) return std::nullopt;
      found = d;
    }
  }
  return found;
}

std::optional<ScaleBlockShape> scale_block_shape(const QuantizedTensor& quantized,
                                                 bool needs_whole_blocks) {
  const Dim* dims = quantized.geometry.dims;
  const auto extent = [&](int d) { return dims[d].scale_block.divisor(); };
  // The longest part that divides both a scale block and a tile.
  const auto part_log2 = [&](int d) { return std::min(log2_of(extent(d)), tile_log2); };
  for (const int d : {0, 1}) {
    if (dims[d].tensor_scale_stride != 0 || (needs_whole_blocks && extent(d) != 1 << part_log2(d)))
      return std::nullopt;
  }
  const int along = 1 << part_log2(0) >= min_scale_block ? 0 : 1;
  const bool has_one_row = extent(1 - along) == 1;
  if (dims[quantized.pack_dim].code_stride != 1 || 1 << part_log2(along) < min_scale_block ||
      (!has_one_row && part_log2(1 - along) < vec_size_log2))
    return std::nullopt;
  // Adjacent threads should write adjacent scales.
  return ScaleBlockShape{.along = along,
                         .length_log2 = part_log2(along),
                         .rows_log2 = part_log2(1 - along),
                         .rows_fastest = !has_one_row || dims[along].scale(1) == 0 ||
                                         dims[1 - along].scale(1) < dims[along].scale(1)};
}

}  // namespace

std::optional<RowArgs> row_pass(Direction direction, DataType type, QuantizedTensor quantized,
                                const Tuning& tuning) {
  move_dim(quantized, quantized.pack_dim, 0);
  Geometry& geometry = quantized.geometry;
  const int64_t scale_block = geometry.dims[0].scale_block.divisor();
  if (geometry.dims[0].code_stride != 1 || scale_block % vec_size != 0) return std::nullopt;
  // Decoding only looks up each vector's scale, so there a scale block may have any size.
  const bool encodes = direction == Direction::encode;
  if (encodes && (quantized.scaling.stage != ScaleStage::compute || !is_short_block(scale_block) ||
                  !has_blocks_within_rows(geometry)))
    return std::nullopt;

  const int scale_block_lanes = encodes ? static_cast<int>(scale_block) / vec_size : 1;
  const RowTiling tiling = tile_rows(geometry, scale_block_lanes, tuning);
  find_alignment(quantized);
  const HighPrecisionTensor values = high_precision_of(type, geometry);
  // The long-row kernel has wide loads and stores for any alignment.
  if (encodes && values.span > 0 && !(values.aligned && quantized.aligned)) return std::nullopt;
  return RowArgs{.grid_size = checked_grid_size(grid_size_for(geometry, tiling), quantized),
                 .tiling = tiling,
                 .scale_block_lanes_log2 = log2_of(scale_block_lanes),
                 .high_precision = values,
                 .quantized = quantized};
}

std::optional<TileArgs> tile_pass(Direction direction, DataType type,
                                  const std::vector<QuantizedTensor>& tensors,
                                  const Tuning& tuning) {
  const std::optional<int> crossing = crossing_dim(tensors);
  if (!crossing) return std::nullopt;
  TileArgs args;
  args.count = static_cast<int>(tensors.size());
  for (int n = 0; n < args.count; ++n) {
    QuantizedTensor& quantized = args.tensors[n] = tensors[n];
    move_dim(quantized, *crossing, 1);
    const std::optional<ScaleBlockShape> shape =
        scale_block_shape(quantized, direction == Direction::encode &&
                                         quantized.scaling.stage == ScaleStage::compute);
    if (!shape) return std::nullopt;
    args.shapes[n] = *shape;
    Dim* dims = quantized.geometry.dims;
    partition(dims[0], tile_side);
    partition(dims[1], tile_side);
    const int64_t tiles = dims[0].parts.divisor() * dims[1].parts.divisor();
    if (dims[0].extent * dims[1].extent / (tile_side * tile_side / tuning.max_tile_sparsity) <
        tiles)
      return std::nullopt;
    find_alignment(quantized);
    args.grid_size = checked_grid_size(quantized.geometry.parts(), quantized);
  }
  args.high_precision = high_precision_of(type, args.tensors[0].geometry);
  return args;
}

namespace {

/// With one group of one thread for each scale block.
ScaleArgs runs_of(DataType type, const QuantizedTensor& quantized) {
  ScaleArgs args{
      .scales = {}, .groups_across = {}, .high_precision = {.type = type}, .quantized = quantized};
  Geometry& geometry = args.quantized.geometry;
  int64_t elements = 1;
  for (int d = geometry.rank - 1; d >= 0; --d) {
    Dim& dim = geometry.dims[d];
    dim.scale_block = Divider(std::min(dim.scale_block.divisor(), dim.extent));
    partition(dim, dim.scale_block.divisor());
    elements *= dim.scale_block.divisor();
    if (dim.scale_block.divisor() != 1) args.run = d;
  }
  args.runs = elements / geometry.dims[args.run].scale_block.divisor();
  args.scales = Divider(geometry.parts());
  return args;
}

int64_t run_length(const ScaleArgs& args) {
  return args.quantized.geometry.dims[args.run].scale_block.divisor();
}

}  // namespace

ScaleArgs scale_pass(DataType type, const QuantizedTensor& quantized, const Tuning& tuning) {
  ScaleArgs args = runs_of(type, quantized);
  const int64_t length = run_length(args);
  const int64_t elements = args.runs * length;
  const int64_t scales = args.scales.divisor();
  // Where runs cross the rows, adjacent threads read adjacent values if each has its own scale
  // block.
  if (args.run == 0) {
    const int64_t threads =
        std::clamp<int64_t>(length / tuning.min_thread_elements, 1, block_threads);
    args.threads_log2 = static_cast<int>(std::bit_width(static_cast<unsigned>(threads))) - 1;
  }

  const int64_t groups =
      std::max<int64_t>(std::min((tuning.busy_threads >> args.threads_log2) / scales,
                                 (elements >> args.threads_log2) / tuning.min_split_elements),
                        1);
  const int64_t groups_across = std::min(groups, args.runs);
  args.groups_across = Divider(groups_across);
  args.groups_along = groups / groups_across;
  args.quantized.scaling.stage = groups > 1 ? ScaleStage::accumulate : ScaleStage::compute;
  args.grid_size = checked_grid_size(
      ceil_div(scales * groups_across * args.groups_along, block_threads >> args.threads_log2),
      quantized);
  return args;
}

Fp8MseScaleArgs fp8_mse_scale_pass(DataType type, const QuantizedTensor& quantized,
                                   const Tuning& tuning) {
  constexpr int64_t narrowest_wave = 32;
  Fp8MseScaleArgs args{runs_of(type, quantized)};
  const int64_t lanes =
      std::clamp<int64_t>(args.runs * run_length(args) / tuning.min_split_elements, 1,
                          std::min(run_length(args), narrowest_wave));
  args.threads_log2 = static_cast<int>(std::bit_width(static_cast<unsigned>(lanes))) - 1;
  args.grid_size = checked_grid_size(
      ceil_div(args.scales.divisor(), block_threads >> args.threads_log2), quantized);
  return args;
}

Nvfp4MseScaleArgs nvfp4_mse_scale_pass(DataType type, const QuantizedTensor& quantized) {
  Nvfp4MseScaleArgs args{.high_precision = high_precision_of(type, quantized.geometry),
                         .quantized = quantized};
  Geometry& geometry = args.quantized.geometry;
  for (int d = 0; d < geometry.rank; ++d) {
    Dim& dim = geometry.dims[d];
    partition(dim, dim.scale_block.divisor());
    if (dim.scale_block.divisor() != 1) args.along = d;
  }
  args.scales = geometry.parts();
  args.grid_size = checked_grid_size(ceil_div(args.scales, block_threads), quantized);
  return args;
}

ElementArgs element_pass(DataType type, const QuantizedTensor& quantized) {
  ElementArgs args{.high_precision = {.type = type}, .quantized = quantized};
  partition(args.quantized.geometry.dims[quantized.pack_dim], vec_size);
  args.vecs = args.quantized.geometry.parts();
  args.grid_size = launchable(ceil_div(args.vecs, block_threads));
  return args;
}

TensorScaleArgs tensor_scale_pass(const BlockScaled& problem, const Tuning& tuning) {
  TensorScaleArgs args;
  args.geometry = tensor_scale_geometry(problem);
  args.high_precision = high_precision_of(problem.values.data_type(), args.geometry);
  args.tiling = tile_rows(args.geometry, 1, tuning);
  const bool is_single = args.geometry.used().back().tensor_scale_stride == 0;
  args.threads_per_scale = is_single ? block_threads : 1 << args.tiling.threads_log2;
  args.grid_size = launchable(grid_size_for(args.geometry, args.tiling));
  return args;
}

FillArgs fill_pass(const TensorDescriptor& scales, float value) {
  Axes axes;
  for (const int d : fastest_first(scales.dims(), scales.strides()))
    axes.push_back({scales.dims()[d], scales.strides()[d]});
  return {.grid_size = launchable(ceil_div(scales.element_count(), block_threads)),
          .type = scales.data_type(),
          .bits = std::bit_cast<std::uint32_t>(value),
          .count = scales.element_count(),
          .offset = indexer_of(axes)};
}

}  // namespace kernels::detail::quantize
