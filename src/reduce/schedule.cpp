#include "src/reduce/schedule.hpp"

#include "src/reduce/fields.hpp"
#include "src/reduce/modes.hpp"
#include "src/reduce/splits.hpp"
#include "src/reduce/variant.hpp"

#include <algorithm>
#include <cstdint>

namespace kernels::detail::reduce {
namespace {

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
Schedule outline(const ReductionDescriptor& d, const Order& order, int64_t reduce_size,
                 const Tuning& tuning) {
  Schedule schedule;
  schedule.variant = variant_for(d, reduce_size, tuning);
  schedule.params.options = fold_options_for(d);
  Epilogue& epilogue = schedule.params.epilogue;
  epilogue.y_type = d.y.data_type();
  epilogue.y_offset = output_indexer(d.y, order);
  epilogue.average = d.mode == ReduceMode::avg;
  epilogue.count = static_cast<double>(reduce_size);
  epilogue.correction = d.correction;
  epilogue.indices_are_i64 = d.indices && d.indices->data_type() == DataType::i64;
  if (const OptionalTensor& second = d.indices ? d.indices : d.mean)
    epilogue.second_offset = output_indexer(*second, order);
  const auto in_order = [](const Indexer& offset) {
    return offset.inner_rank == 0 && offset.slowest_stride <= 1;
  };
  epilogue.plain = !d.indices_only && !d.mean && d.y.data_type() == d.x.data_type() &&
                   in_order(epilogue.y_offset) && in_order(epilogue.second_offset) &&
                   (!is_integer(d.x.data_type()) || (keeps_range(d.mode) && reduce_size > 0));
  epilogue.exact = is_integer(d.y.data_type()) && keeps_integers(d.mode);
  return schedule;
}

void adopt(Schedule& schedule, const Shape& shape, int64_t outputs, const DeviceFacts& device,
           const Tuning& tuning, const PlanOptions& options) {
  const std::size_t limit = schedule.workspace.available_within(options.max_workspace_bytes);
  const Split split = split_up(shape, schedule.variant, outputs, limit, device, tuning);
  schedule.shape = split.shape;
  schedule.params.partials = split.partials;
  if (schedule.single_pass && schedule.single_pass->partials_bytes > limit)
    schedule.single_pass.reset();
  schedule.partials = schedule.workspace.reserve(std::max(
      split.partials_bytes, schedule.single_pass ? schedule.single_pass->partials_bytes : 0));
}

}  // namespace

Schedule schedule(const ReductionDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options) {
  const auto tuning = tuning_for<Tuning>(device);
  const int64_t outputs = d.y.element_count();
  if (outputs == 0) return {};
  const Order order = fastest_first(d.x.dims(), d.x.strides());
  const int64_t reduce_size = d.x.element_count() / outputs;
  Schedule schedule = outline(d, order, reduce_size, tuning);

  Axes axes = merged(axes_of(d, order));
  if (reduce_size == 0 || axes.empty()) axes = {{reduce_size, 0, 0, true}, {outputs, 0, 0, false}};
  schedule.single_pass = single_pass_over(axes, schedule.variant, options, device, tuning);
  adopt(schedule, choose_traversal(axes, schedule.variant, tuning), outputs, device, tuning,
        options);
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

  Schedule schedule = outline(full, order, sequences.max_length, tuning);
  // These depend on a sample's length, and integers on whether it is 0.
  schedule.params.epilogue.plain &=
      d.mode != ReduceMode::avg && d.mode != ReduceMode::variance && !is_integer(d.x.data_type());
  schedule.params.epilogue.sequences = sequences;
  schedule.params.epilogue.outputs_per_sample = Divider(sequences.vector);
  const bool is_long = sequences.max_length * tuning.sequence_block_width >=
                       int64_t{loads_per_thread} * block_threads;
  Columns columns = columns_over(axes, schedule.variant, tuning,
                                 is_long ? tuning.sequence_block_width : block_threads);
  columns.sequences = sequences;
  columns.outer_per_sample = Divider(columns.outer_size / sequences.batch);
  adopt(schedule, columns, outputs, device, tuning, options);
  return schedule;
}

}  // namespace kernels::detail::reduce
