// The fastest axis of x picks the traversal:
//
//   reduced and long                    rows
//   kept and whole packs                columns
//   otherwise, with a long depth        stacks
//   otherwise, if not too short         rows or columns
//   otherwise                           tiles, or where x has too many gaps for those, rows or
//                                       columns element by element
//   sequences                           columns
//
// With too few tiles to fill the device, the depth is split and a second kernel merges the parts.
#include "src/reduce/schedule.hpp"

#include "src/reduce/fields.hpp"
#include "src/reduce/stacks.hpp"
#include "src/reduce/tiles.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace kernels::detail::reduce {
namespace {

FoldKind fold_of(const ReductionDescriptor& d) {
  switch (d.mode) {
    case ReduceMode::norm2: return FoldKind::squares;
    case ReduceMode::mul:
    case ReduceMode::mul_no_zeros: return FoldKind::product;
    case ReduceMode::min:
    case ReduceMode::max:
    case ReduceMode::amax: return d.indices ? FoldKind::indexed_extreme : FoldKind::extreme;
    default: return FoldKind::sum;
  }
}

bool is_reduced(const ReductionDescriptor& d, int dim) { return d.y.dims()[dim] == 1; }

/// x's dims in the given order.
Axes axes_of(const ReductionDescriptor& d, const Order& order) {
  Dims weights(d.x.dims().size());
  int64_t weight = d.indices ? 1 : 0;
  for (int dim = d.x.rank() - 1; dim >= 0; --dim) {
    if (!is_reduced(d, dim)) continue;
    weights[dim] = weight;
    weight *= d.x.dims()[dim];
  }
  Axes axes;
  axes.reserve(order.size());
  for (const int dim : order) {
    axes.push_back({d.x.dims()[dim], d.x.strides()[dim], weights[dim], is_reduced(d, dim)});
  }
  return axes;
}

Indexer output_indexer(const TensorDescriptor& output, const Order& order) {
  Axes axes;
  axes.reserve(order.size());
  for (const int dim : order) {
    if (output.dims()[dim] != 1) axes.push_back({output.dims()[dim], output.strides()[dim]});
  }
  return indexer_of(axes);
}

/// All but the shape.
Schedule outline(const ReductionDescriptor& d, const Order& order, int64_t depth) {
  const bool wide = d.compute_type == DataType::f64 ||
                    (d.indices && depth > std::numeric_limits<std::uint32_t>::max());
  Schedule schedule;
  schedule.variant = {.input = d.x.data_type(), .wide = wide, .fold = fold_of(d)};
  schedule.job.options = {.magnitude = d.mode == ReduceMode::amax || d.mode == ReduceMode::norm1,
                          .negate = d.mode == ReduceMode::min,
                          .skip_zeros = d.mode == ReduceMode::mul_no_zeros,
                          .ignore_nan = d.nan == NanPolicy::ignore};
  Results& results = schedule.job.results;
  results.y_type = d.y.data_type();
  results.y_offset = output_indexer(d.y, order);
  results.average = d.mode == ReduceMode::avg;
  results.count = static_cast<double>(depth);
  if (d.indices) {
    results.indices_are_i64 = d.indices->data_type() == DataType::i64;
    results.indices_offset = output_indexer(*d.indices, order);
  }
  const auto in_order = [](const Indexer& offset) {
    return offset.inner_rank == 0 && offset.slowest_stride <= 1;
  };
  results.plain = !d.indices_only && d.y.data_type() == d.x.data_type() &&
                  in_order(results.y_offset) && in_order(results.indices_offset);
  return schedule;
}

/// What adopt() needs to know besides the shape.
struct Context {
  int64_t outputs;
  const DeviceFacts& device;
  const PlanOptions& options;
};

template <class Shape>
void adopt(Schedule& schedule, Shape shape, int64_t steps, Traversal traversal,
           const Context& context) {
  // In the order of Traversal.
  constexpr std::array steps_per_block = {tuning::reduce_row_steps, tuning::reduce_column_steps,
                                          tuning::reduce_tile_steps, tuning::reduce_stack_steps};
  const Variant& variant = schedule.variant;
  const Spread spread{
      resident_blocks(traversal, element_bytes(variant.input), variant.wide, variant.fold),
      steps_per_block.at(static_cast<std::size_t>(traversal))};
  const std::size_t bytes_per_split =
      static_cast<std::size_t>(context.outputs) * schedule.variant.partial_bytes();
  int splits = splits_for(shape.partition.tiles.divisor(), steps, bytes_per_split,
                          schedule.workspace.room_within(context.options.max_workspace_bytes),
                          spread, context.device);
  if constexpr (std::is_same_v<Shape, Stacks>) {
    shape = split(shape, splits, element_bytes(variant.input));
    splits = shape.partition.splits;
  }
  shape.partition.splits = splits;
  schedule.shape = shape;
  schedule.job.partials = partials_of(context.outputs, splits);
  if (splits > 1) {
    schedule.partials =
        schedule.workspace.reserve(static_cast<std::size_t>(splits) * bytes_per_split);
  }
}

/// Whether rows or columns read whole packs and little else.
bool streams(const Axes& axes, int bytes) {
  const Axis& fastest = axes.front();
  if (!fastest.reduced) return has_whole_packs(axes, bytes) && fastest.extent > pack_width(bytes);
  return fastest.stride == 1 && fastest.extent * bytes >= tuning::long_segment_bytes;
}

/// Whether they are still faster than passing every element through shared memory.
bool beats_tiles(const Axes& axes, int bytes) {
  const Axis& fastest = axes.front();
  if (has_whole_packs(axes, bytes) && fastest.extent > pack_width(bytes)) return true;
  if (fastest.stride != 1) return false;
  const int64_t run_bytes = fastest.extent * bytes;
  if (!fastest.reduced) return bytes >= 4 && run_bytes >= tuning::wide_column_bytes;
  return run_bytes >= (fastest.weight != 0 ? tuning::long_segment_bytes : tuning::long_row_bytes);
}

}  // namespace

Schedule schedule(const ReductionDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options) {
  const Context context{d.y.element_count(), device, options};
  if (context.outputs == 0) return {};
  const Order order = fastest_first(d.x.dims(), d.x.strides());
  const int64_t depth = d.x.element_count() / context.outputs;
  Schedule schedule = outline(d, order, depth);

  Axes axes = merged(axes_of(d, order));
  if (depth == 0 || axes.empty()) axes = {{depth, 0, 0, true}, {context.outputs, 0, 0, false}};
  const int bytes = element_bytes(d.x.data_type());

  if (depth > 0 && !streams(axes, bytes)) {
    if (const std::optional<Stacks> stacks = stacks_over(axes, bytes)) {
      adopt(schedule, *stacks, steps_of(*stacks), Traversal::stacks, context);
      return schedule;
    }
  }
  if (depth > 0 && !beats_tiles(axes, bytes)) {
    if (const std::optional<Tiles> tiles = tiles_over(axes, bytes)) {
      adopt(schedule, *tiles, tiles->steps, Traversal::tiles, context);
      return schedule;
    }
  }
  if (axes.front().reduced) {
    const Rows rows = rows_over(axes, bytes, device);
    adopt(schedule, rows, steps_of(rows, bytes), Traversal::rows, context);
  } else {
    const Columns columns = columns_over(axes, bytes, device, block_threads);
    adopt(schedule, columns, steps_of(columns, bytes), Traversal::columns, context);
  }
  return schedule;
}

Schedule schedule(const SeqReductionDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options) {
  const Context context{d.y.element_count(), device, options};
  if (context.outputs == 0) return {};
  const ReductionDescriptor full = at_full_length(d);
  Sequences sequences{.kind = Sequences::Kind::padded,
                      .batch = d.x.sequence_count(),
                      .max_length = d.x.max_length(),
                      .vector = context.outputs / d.x.sequence_count()};
  if (d.x.memory() == SeqMemory::packed) {
    sequences.kind = d.x.layout()[0] == 0 ? Sequences::Kind::packed_batch_major
                                          : Sequences::Kind::packed_time_major;
  }

  // The batch goes last and merges with nothing, so that a pack never spans two samples.
  Order order = fastest_first(full.x.dims(), full.x.strides());
  std::erase_if(order, [](int dim) { return dim < 2; });
  Axes axes = merged(axes_of(full, order));
  if (axes.empty()) axes.emplace_back();
  axes.push_back({sequences.max_length, full.x.strides()[1], 1, true});
  const bool by_table = sequences.kind == Sequences::Kind::packed_batch_major;
  axes.push_back({sequences.batch, by_table ? 0 : full.x.strides()[0], 0, false});
  order.push_back(0);

  Schedule schedule = outline(full, order, sequences.max_length);
  schedule.job.results.plain &= d.mode != ReduceMode::avg;
  schedule.job.results.sequences = sequences;
  schedule.job.results.outputs_per_sample = Divider(sequences.vector);
  const int bytes = element_bytes(d.x.data_type());
  const bool deep =
      sequences.max_length * tuning::sequence_lanes >= int64_t{batch_packs} * block_threads;
  Columns columns =
      columns_over(axes, bytes, device, deep ? tuning::sequence_lanes : block_threads);
  columns.sequences = sequences;
  columns.lines_per_sample = Divider(columns.lines / sequences.batch);
  adopt(schedule, columns, steps_of(columns, bytes), Traversal::columns, context);
  return schedule;
}

}  // namespace kernels::detail::reduce
