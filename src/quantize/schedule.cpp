#include "src/quantize/schedule.hpp"

#include "src/core/axes.hpp"
#include "src/core/tensors.hpp"
#include "src/quantize/geometry.hpp"
#include "src/quantize/tuning.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>

namespace kernels::detail::quantize {
namespace {

int log2_of(int64_t power) { return std::countr_zero(static_cast<std::uint64_t>(power)); }

bool is_power_in(int64_t length, int64_t least, int64_t most) {
  return length >= least && length <= most &&
         std::has_single_bit(static_cast<std::uint64_t>(length));
}

/// Whether `stride` is a multiple of `unit` in every dim but one.
bool rows_start_on(const Geometry& geometry, int row_dim, int64_t Dim::* stride, int unit) {
  for (int d = 0; d < geometry.rank; ++d) {
    if (d != row_dim && geometry.dims[d].*stride % unit != 0) return false;
  }
  return true;
}

HighPrecisionTensor high_precision_of(DataType type, const Geometry& geometry) {
  return {.type = type,
          .aligned = geometry.dims[0].value_stride == 1 &&
                     rows_start_on(geometry, 0, &Dim::value_stride, 16 / element_bytes(type))};
}

void find_alignment(QuantizedTensor& quantized) {
  const int bits = bits_of(quantized.element);
  const int unit = std::lcm(bits, 8 * code_word_bytes(bits)) / bits;
  quantized.aligned =
      rows_start_on(quantized.geometry, quantized.pack_dim, &Dim::code_stride, unit);
}

int checked_grid_size(int64_t grid_size, const QuantizedTensor& quantized) {
  launchable(grid_size + padding_grid_size(quantized));
  return static_cast<int>(grid_size);
}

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

TensorScaleArgs tensor_scale_pass(const TensorDescriptor& x, const Tuning& tuning) {
  TensorScaleArgs args;
  if (x.element_count() == 0) return args;
  args.geometry = geometry_of(x);
  args.high_precision = high_precision_of(x.data_type(), args.geometry);
  args.tiling = tile_rows(args.geometry, 1, tuning);
  args.grid_size = launchable(grid_size_for(args.geometry, args.tiling));
  return args;
}

std::optional<RowArgs> row_pass(Direction direction, DataType type, QuantizedTensor quantized,
                                const Tuning& tuning) {
  move_dim(quantized, quantized.pack_dim, 0);
  Geometry& geometry = quantized.geometry;
  const int64_t scale_block = geometry.dims[0].scale_block.divisor();
  if (geometry.dims[0].code_stride != 1 ||
      !is_power_in(scale_block, min_scale_block, max_row_scale_block))
    return std::nullopt;
  // Decoding only looks a scale up, so there a block may span rows.
  const auto is_blocked = [](const Dim& dim) { return dim.scale_block.divisor() != 1; };
  if (direction == Direction::encode && std::ranges::count_if(geometry.used(), is_blocked) != 1)
    return std::nullopt;

  const int scale_block_lanes = static_cast<int>(scale_block) / vec_size;
  const RowTiling tiling = tile_rows(geometry, scale_block_lanes, tuning);
  find_alignment(quantized);
  return RowArgs{.grid_size = checked_grid_size(grid_size_for(geometry, tiling), quantized),
                 .tiling = tiling,
                 .scale_block_lanes_log2 = log2_of(scale_block_lanes),
                 .high_precision = high_precision_of(type, geometry),
                 .quantized = quantized};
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

std::optional<ScaleBlockShape> scale_block_shape(const QuantizedTensor& quantized) {
  const Dim* dims = quantized.geometry.dims;
  const int along = dims[0].scale_block.divisor() >= min_scale_block ? 0 : 1;
  const int64_t length = dims[along].scale_block.divisor();
  const int64_t rows = dims[1 - along].scale_block.divisor();
  if (dims[quantized.pack_dim].code_stride != 1 ||
      !is_power_in(length, min_scale_block, tile_side) ||
      (rows != 1 && !is_power_in(rows, vec_size, tile_side)))
    return std::nullopt;
  // Adjacent threads should write adjacent scales.
  return ScaleBlockShape{
      .along = along,
      .length_log2 = log2_of(length),
      .rows_log2 = log2_of(rows),
      .rows_fastest = rows != 1 || dims[1 - along].scale(1) < dims[along].scale(1)};
}

std::optional<TileArgs> tile_pass(DataType type, const std::vector<QuantizedTensor>& tensors,
                                  const Tuning& tuning) {
  const std::optional<int> crossing = crossing_dim(tensors);
  if (!crossing) return std::nullopt;
  TileArgs args;
  args.count = static_cast<int>(tensors.size());
  for (int n = 0; n < args.count; ++n) {
    QuantizedTensor& quantized = args.tensors[n] = tensors[n];
    move_dim(quantized, *crossing, 1);
    const std::optional<ScaleBlockShape> shape = scale_block_shape(quantized);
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

ScaleArgs scale_pass(DataType type, const QuantizedTensor& quantized, const Tuning& tuning) {
  ScaleArgs args{.high_precision = {.type = type}, .quantized = quantized};
  Geometry& geometry = args.quantized.geometry;
  int64_t elements = 1;
  for (int d = geometry.rank - 1; d >= 0; --d) {
    Dim& dim = geometry.dims[d];
    dim.scale_block = Divider(std::min(dim.scale_block.divisor(), dim.extent));
    partition(dim, dim.scale_block.divisor());
    elements *= dim.scale_block.divisor();
    if (dim.scale_block.divisor() != 1) args.run = d;
  }
  const int64_t length = geometry.dims[args.run].scale_block.divisor();
  args.runs = elements / length;
  args.scales = geometry.parts();
  // Where runs cross the rows, adjacent threads read adjacent values if each has its own scale
  // block.
  if (args.run == 0 || args.scales < tuning.many_scales) {
    const int64_t threads =
        std::clamp<int64_t>(length / tuning.min_thread_elements, 1, block_threads);
    args.threads_log2 = static_cast<int>(std::bit_width(static_cast<unsigned>(threads))) - 1;
  }
  args.grid_size =
      checked_grid_size(ceil_div(args.scales, block_threads >> args.threads_log2), quantized);
  return args;
}

ElementArgs element_pass(DataType type, const QuantizedTensor& quantized) {
  ElementArgs args{.high_precision = {.type = type}, .quantized = quantized};
  partition(args.quantized.geometry.dims[quantized.pack_dim], vec_size);
  args.vecs = args.quantized.geometry.parts();
  args.grid_size = launchable(ceil_div(args.vecs, block_threads));
  return args;
}

void add_passes(Schedule& schedule, Direction direction, DataType type,
                const QuantizedTensor& quantized, int output, const Tuning& tuning) {
  const auto add = [&](const auto& args) { schedule.passes.push_back({args, output}); };
  const std::optional<RowArgs> rows = row_pass(direction, type, quantized, tuning);
  // Rows that cross the values' own would fetch a whole sector for each element.
  if (!rows || quantized.pack_dim != 0) {
    if (const std::optional<TileArgs> tiles = tile_pass(type, {quantized}, tuning))
      return add(*tiles);
  }
  if (rows) return add(*rows);
  if (direction == Direction::encode) add(scale_pass(type, quantized, tuning));
  add(element_pass(type, quantized));
}

}  // namespace

Schedule schedule(const QuantizeDescriptor& descriptor, const platform::DeviceFacts& device) {
  const std::vector<BlockScaled> outputs = outputs_of(descriptor);
  const auto tuning = tuning_for<Tuning>(device);
  Schedule schedule;
  if (descriptor.computed_tensor_scale)
    schedule.passes.push_back({tensor_scale_pass(descriptor.x, tuning)});
  if (descriptor.x.element_count() == 0) return schedule;

  const DataType type = descriptor.x.data_type();
  const auto with_rules = [&](std::vector<QuantizedTensor> tensors) {
    for (QuantizedTensor& quantized : tensors) {
      quantized.scaling.rounding = descriptor.rounding;
      quantized.scaling.power_of_two = descriptor.power_of_two_scale;
    }
    return tensors;
  };
  if (outputs.size() > 1) {
    if (const std::optional<TileArgs> both =
            tile_pass(type, with_rules(quantized_tensors_of(outputs)), tuning)) {
      schedule.passes.push_back({*both});
      return schedule;
    }
  }
  for (int n = 0; n < std::ssize(outputs); ++n) {
    add_passes(schedule, Direction::encode, type,
               with_rules(quantized_tensors_of({&outputs[n], 1}))[0], n, tuning);
  }
  return schedule;
}

Schedule schedule(const DequantizeDescriptor& descriptor, const platform::DeviceFacts& device) {
  const BlockScaled input = input_of(descriptor);
  const auto tuning = tuning_for<Tuning>(device);
  Schedule schedule;
  if (descriptor.x.element_count() == 0) return schedule;
  QuantizedTensor quantized = quantized_tensors_of({&input, 1})[0];
  quantized.padding = {};
  add_passes(schedule, Direction::decode, descriptor.y.data_type(), quantized, 0, tuning);
  return schedule;
}

}  // namespace kernels::detail::quantize
