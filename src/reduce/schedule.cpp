// With too few tiles to fill the device, the reduced axes are split and a second kernel merges the
// partials.
#include "src/reduce/schedule.hpp"

#include "src/reduce/fields.hpp"
#include "src/reduce/periodic.hpp"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <variant>

namespace kernels::detail::reduce {
namespace {

FoldKind fold_of(const ReductionDescriptor& d) {
  switch (d.mode) {
    case ReduceMode::norm2: return FoldKind::norm2;
    case ReduceMode::mul:
    case ReduceMode::mul_no_zeros: return FoldKind::product;
    case ReduceMode::min:
    case ReduceMode::max:
    case ReduceMode::amax: return d.indices ? FoldKind::indexed_extreme : FoldKind::extreme;
    case ReduceMode::unset:
    case ReduceMode::add:
    case ReduceMode::avg:
    case ReduceMode::norm1: break;
  }
  return FoldKind::sum;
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

/// Fills in all of a schedule but its shape.
Schedule outline(const ReductionDescriptor& d, const Order& order, int64_t reduce_size) {
  const bool accumulate_f64 =
      d.compute_type == DataType::f64 ||
      (d.indices && reduce_size > std::numeric_limits<std::uint32_t>::max());
  Schedule schedule;
  schedule.variant = {
      .input = d.x.data_type(), .accumulate_f64 = accumulate_f64, .fold = fold_of(d)};
  schedule.params.options = {.magnitude = d.mode == ReduceMode::amax || d.mode == ReduceMode::norm1,
                             .negate = d.mode == ReduceMode::min,
                             .skip_zeros = d.mode == ReduceMode::mul_no_zeros,
                             .ignore_nan = d.nan == NanPolicy::ignore};
  Epilogue& epilogue = schedule.params.epilogue;
  epilogue.y_type = d.y.data_type();
  epilogue.y_offset = output_indexer(d.y, order);
  epilogue.average = d.mode == ReduceMode::avg;
  epilogue.count = static_cast<double>(reduce_size);
  if (d.indices) {
    epilogue.indices_are_i64 = d.indices->data_type() == DataType::i64;
    epilogue.indices_offset = output_indexer(*d.indices, order);
  }
  const auto in_order = [](const Indexer& offset) {
    return offset.inner_rank == 0 && offset.slowest_stride <= 1;
  };
  epilogue.plain = !d.indices_only && d.y.data_type() == d.x.data_type() &&
                   in_order(epilogue.y_offset) && in_order(epilogue.indices_offset);
  return schedule;
}

Partials partials_of(int outputs, int splits, const Tuning& tuning) {
  const int rows = threads_for(ceil_div(splits, merge_loads));
  const int columns =
      std::min(block_threads / rows, threads_for(outputs / tuning.min_merge_blocks));
  return {.outputs = outputs, .splits = splits, .rows = rows, .columns_log2 = log2_of(columns)};
}

/// Splits a shape's reduced axes among as many blocks as pays.
struct Splitter {
  const Variant& variant;
  std::size_t bytes_per_split;
  std::size_t workspace_limit;
  const DeviceFacts& device;
  const Tuning& tuning;

  int bytes() const { return element_bytes(variant.input); }

  int count(const Partition& partition, int64_t steps, TraversalKind traversal,
            int steps_per_block) const {
    const SplitHints hints{
        resident_blocks(traversal, bytes(), variant.accumulate_f64, variant.fold), steps_per_block};
    return splits_for(partition.tiles.divisor(), steps, bytes_per_split, workspace_limit, hints,
                      device, tuning);
  }

  void operator()(Rows& rows) const {
    rows.partition.splits =
        count(rows.partition, steps_of(rows, bytes()), TraversalKind::rows, tuning.row_steps);
  }
  void operator()(Columns& columns) const {
    columns.partition.splits =
        count(columns.partition, steps_of(columns), TraversalKind::columns, tuning.column_steps);
  }
  void operator()(Tiles& tiles) const {
    tiles.partition.splits =
        count(tiles.partition, tiles.steps, TraversalKind::tiles, tuning.tile_steps);
  }
  void operator()(PeriodicTiles& periodic) const {
    periodic = split(periodic,
                     count(periodic.partition, steps_of(periodic), TraversalKind::periodic,
                           tuning.periodic_steps),
                     bytes(), tuning);
  }
};

void adopt(Schedule& schedule, Shape shape, int64_t outputs, const DeviceFacts& device,
           const Tuning& tuning, const PlanOptions& options) {
  const std::size_t bytes_per_split =
      static_cast<std::size_t>(outputs) * schedule.variant.partial_bytes();
  std::visit(
      Splitter{schedule.variant, bytes_per_split,
               schedule.workspace.available_within(options.max_workspace_bytes), device, tuning},
      shape);
  schedule.shape = shape;
  const int splits = std::visit([](const auto& any) { return any.partition.splits; }, shape);
  if (splits == 1) return;
  schedule.params.partials = partials_of(static_cast<int>(outputs), splits, tuning);
  schedule.partials =
      schedule.workspace.reserve(static_cast<std::size_t>(splits) * bytes_per_split);
}

}  // namespace

Schedule schedule(const ReductionDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options) {
  const auto tuning = tuning_for<Tuning>(device);
  const int64_t outputs = d.y.element_count();
  if (outputs == 0) return {};
  const Order order = fastest_first(d.x.dims(), d.x.strides());
  const int64_t reduce_size = d.x.element_count() / outputs;
  Schedule schedule = outline(d, order, reduce_size);

  Axes axes = merged(axes_of(d, order));
  if (reduce_size == 0 || axes.empty()) axes = {{reduce_size, 0, 0, true}, {outputs, 0, 0, false}};
  adopt(schedule, choose_traversal(axes, element_bytes(d.x.data_type()), tuning), outputs, device,
        tuning, options);
  return schedule;
}

Schedule schedule(const SeqReductionDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options) {
  const auto tuning = tuning_for<Tuning>(device);
  const int64_t outputs = d.y.element_count();
  if (outputs == 0) return {};
  const ReductionDescriptor full = at_full_length(d);
  Sequences sequences{.kind = Sequences::Kind::padded,
                      .batch = d.x.sequence_count(),
                      .max_length = d.x.max_length(),
                      .vector = outputs / d.x.sequence_count()};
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
  schedule.params.epilogue.plain &= d.mode != ReduceMode::avg;
  schedule.params.epilogue.sequences = sequences;
  schedule.params.epilogue.outputs_per_sample = Divider(sequences.vector);
  const int bytes = element_bytes(d.x.data_type());
  const bool is_long = sequences.max_length * tuning.sequence_block_width >=
                       int64_t{loads_per_thread} * block_threads;
  Columns columns =
      columns_over(axes, bytes, tuning, is_long ? tuning.sequence_block_width : block_threads);
  columns.sequences = sequences;
  columns.outer_per_sample = Divider(columns.outer_size / sequences.batch);
  adopt(schedule, columns, outputs, device, tuning, options);
  return schedule;
}

}  // namespace kernels::detail::reduce
