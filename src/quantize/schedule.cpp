#include "src/quantize/schedule.hpp"

#include "src/core/axes.hpp"
#include "src/core/tensors.hpp"
#include "src/core/tuning.hpp"
#include "src/quantize/geometry.hpp"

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

Wide wide_of(DataType type, const Geometry& geometry) {
  return {.type = type,
          .aligned = geometry.dims[0].value_stride == 1 &&
                     rows_start_on(geometry, 0, &Dim::value_stride, 16 / element_bytes(type))};
}

void find_alignment(Narrow& narrow) {
  const int bits = bits_of(narrow.element);
  const int unit = std::lcm(bits, 8 * code_word_bytes(bits)) / bits;
  narrow.aligned = rows_start_on(narrow.geometry, narrow.packed, &Dim::code_stride, unit);
}

int checked_blocks(int64_t blocks, const Narrow& narrow) {
  launchable(blocks + padding_blocks(narrow));
  return static_cast<int>(blocks);
}

/// Cuts the first dim into stretches for the widest group of lanes that wastes little at its end.
Stretches cut_stretches(Geometry& geometry, int min_lanes) {
  Dim& along = geometry.dims[0];
  const int64_t pieces = ceil_div(along.extent, piece_elements);
  int lanes = block_threads;
  for (; lanes > std::max(min_lanes, min_stretch_lanes); lanes /= 2) {
    const int64_t idle = -pieces & (lanes * pieces_per_lane - 1);
    if (idle * tuning::pieces_per_idle_piece <= pieces) break;
  }
  cut(along, int64_t{lanes} * pieces_per_lane * piece_elements);
  return {.rows = geometry.parts() / along.parts.divisor(), .lanes_log2 = log2_of(lanes)};
}

int64_t blocks_for(const Geometry& geometry, const Stretches& stretches) {
  return ceil_div(geometry.parts(), block_threads >> stretches.lanes_log2);
}

TensorScaleArgs tensor_scale_pass(const TensorDescriptor& x) {
  TensorScaleArgs args;
  if (x.element_count() == 0) return args;
  args.geometry = geometry_of(x);
  args.wide = wide_of(x.data_type(), args.geometry);
  args.stretches = cut_stretches(args.geometry, 1);
  args.blocks = launchable(blocks_for(args.geometry, args.stretches));
  return args;
}

std::optional<RowArgs> row_pass(Direction direction, DataType type, Narrow narrow) {
  move_dim(narrow, narrow.packed, 0);
  Geometry& geometry = narrow.geometry;
  const int64_t block = geometry.dims[0].block.divisor();
  if (geometry.dims[0].code_stride != 1 || !is_power_in(block, min_block, longest_row_block))
    return std::nullopt;
  // Decoding only looks a scale up, so there a block may span rows.
  const auto is_blocked = [](const Dim& dim) { return dim.block.divisor() != 1; };
  if (direction == Direction::encode && std::ranges::count_if(geometry.used(), is_blocked) != 1)
    return std::nullopt;

  const int block_lanes = static_cast<int>(block) / piece_elements;
  const Stretches stretches = cut_stretches(geometry, block_lanes);
  find_alignment(narrow);
  return RowArgs{.blocks = checked_blocks(blocks_for(geometry, stretches), narrow),
                 .stretches = stretches,
                 .block_lanes_log2 = log2_of(block_lanes),
                 .wide = wide_of(type, geometry),
                 .narrow = narrow};
}

/// The one dim after the first that blocks or codes run along.
std::optional<int> crossing_dim(const std::vector<Narrow>& narrows) {
  std::optional<int> found;
  for (const Narrow& narrow : narrows) {
    for (int d = 1; d < narrow.geometry.rank; ++d) {
      if (d != narrow.packed && narrow.geometry.dims[d].block.divisor() == 1) continue;
      if (found.value_or(d) != d) return std::nullopt;
      found = d;
    }
  }
  return found;
}

std::optional<TileBlocks> tile_blocks(const Narrow& narrow) {
  const Dim* dims = narrow.geometry.dims;
  const int along = dims[0].block.divisor() >= min_block ? 0 : 1;
  const int64_t length = dims[along].block.divisor();
  const int64_t lines = dims[1 - along].block.divisor();
  if (dims[narrow.packed].code_stride != 1 || !is_power_in(length, min_block, tile_side) ||
      (lines != 1 && !is_power_in(lines, piece_elements, tile_side)))
    return std::nullopt;
  // Adjacent threads should write adjacent scales.
  return TileBlocks{.along = along,
                    .length_log2 = log2_of(length),
                    .lines_log2 = log2_of(lines),
                    .lines_fastest = lines != 1 || dims[1 - along].scale(1) < dims[along].scale(1)};
}

std::optional<TileArgs> tile_pass(DataType type, const std::vector<Narrow>& narrows) {
  const std::optional<int> crossing = crossing_dim(narrows);
  if (!crossing) return std::nullopt;
  TileArgs args;
  args.count = static_cast<int>(narrows.size());
  for (int n = 0; n < args.count; ++n) {
    Narrow& narrow = args.narrows[n] = narrows[n];
    move_dim(narrow, *crossing, 1);
    const std::optional<TileBlocks> shape = tile_blocks(narrow);
    if (!shape) return std::nullopt;
    args.shapes[n] = *shape;
    Dim* dims = narrow.geometry.dims;
    cut(dims[0], tile_side);
    cut(dims[1], tile_side);
    const int64_t tiles = dims[0].parts.divisor() * dims[1].parts.divisor();
    if (dims[0].extent * dims[1].extent / (tile_side * tile_side / tuning::min_tile_share) < tiles)
      return std::nullopt;
    find_alignment(narrow);
    args.blocks = checked_blocks(narrow.geometry.parts(), narrow);
  }
  args.wide = wide_of(type, args.narrows[0].geometry);
  return args;
}

ScaleArgs scale_pass(DataType type, const Narrow& narrow) {
  ScaleArgs args{.wide = {.type = type}, .narrow = narrow};
  Geometry& geometry = args.narrow.geometry;
  int64_t elements = 1;
  for (int d = geometry.rank - 1; d >= 0; --d) {
    Dim& dim = geometry.dims[d];
    dim.block = Divider(std::min(dim.block.divisor(), dim.extent));
    cut(dim, dim.block.divisor());
    elements *= dim.block.divisor();
    if (dim.block.divisor() != 1) args.run = d;
  }
  const int64_t length = geometry.dims[args.run].block.divisor();
  args.runs = elements / length;
  args.scales = geometry.parts();
  // Where runs cross the rows, adjacent lanes read adjacent values if each has its own block.
  if (args.run == 0 || args.scales < tuning::many_scales) {
    const int64_t lanes = std::clamp<int64_t>(length / 4, 1, block_threads);
    args.lanes_log2 = static_cast<int>(std::bit_width(static_cast<unsigned>(lanes))) - 1;
  }
  args.blocks = checked_blocks(ceil_div(args.scales, block_threads >> args.lanes_log2), narrow);
  return args;
}

PieceArgs piece_pass(DataType type, const Narrow& narrow) {
  PieceArgs args{.wide = {.type = type}, .narrow = narrow};
  cut(args.narrow.geometry.dims[narrow.packed], piece_elements);
  args.pieces = args.narrow.geometry.parts();
  args.blocks = launchable(ceil_div(args.pieces, block_threads));
  return args;
}

void add_passes(Schedule& schedule, Direction direction, DataType type, const Narrow& narrow,
                int output) {
  const auto add = [&](const auto& args) { schedule.passes.push_back({args, output}); };
  const std::optional<RowArgs> rows = row_pass(direction, type, narrow);
  // Rows that cross the values' own would fetch a whole sector for each element.
  if (!rows || narrow.packed != 0) {
    if (const std::optional<TileArgs> tiles = tile_pass(type, {narrow})) return add(*tiles);
  }
  if (rows) return add(*rows);
  if (direction == Direction::encode) add(scale_pass(type, narrow));
  add(piece_pass(type, narrow));
}

}  // namespace

Schedule schedule(const QuantizeDescriptor& descriptor) {
  const std::vector<BlockScaled> outputs = outputs_of(descriptor);
  Schedule schedule;
  if (descriptor.computed_tensor_scale)
    schedule.passes.push_back({tensor_scale_pass(descriptor.x)});
  if (descriptor.x.element_count() == 0) return schedule;

  const DataType type = descriptor.x.data_type();
  const auto with_rules = [&](std::vector<Narrow> narrows) {
    for (Narrow& narrow : narrows) {
      narrow.scaling.rounding = descriptor.rounding;
      narrow.scaling.power_of_two = descriptor.power_of_two_scale;
    }
    return narrows;
  };
  if (outputs.size() > 1) {
    if (const std::optional<TileArgs> both = tile_pass(type, with_rules(narrows_of(outputs)))) {
      schedule.passes.push_back({*both});
      return schedule;
    }
  }
  for (int n = 0; n < std::ssize(outputs); ++n) {
    add_passes(schedule, Direction::encode, type, with_rules(narrows_of({&outputs[n], 1}))[0], n);
  }
  return schedule;
}

Schedule schedule(const DequantizeDescriptor& descriptor) {
  const BlockScaled input = input_of(descriptor);
  Schedule schedule;
  if (descriptor.x.element_count() == 0) return schedule;
  Narrow narrow = narrows_of({&input, 1})[0];
  narrow.padding = {};
  add_passes(schedule, Direction::decode, descriptor.y.data_type(), narrow, 0);
  return schedule;
}

}  // namespace kernels::detail::quantize
