#include "src/quantize/long_rows.hpp"

#include "src/core/axes.hpp"
#include "src/core/tensors.hpp"
#include "src/quantize/geometry.hpp"

#include <algorithm>
#include <bit>

namespace kernels::detail::quantize {
namespace {

/// How rows may be cut into tiles.
struct Cut {
  int64_t run_length = 0;
  /// Whether a run may take several tiles, although it would fit one.
  bool splits = false;
  int scale_block_lanes = 1;
};

int power_at_least(int64_t count) {
  return static_cast<int>(
      std::bit_ceil(static_cast<unsigned>(std::min<int64_t>(count, block_threads))));
}

/// Sets `row_step`, where one gives every row's offsets.
void find_row_step(const Geometry& geometry, LongRowTiling& tiling) {
  const Dim across = geometry.rank > 1 ? geometry.dims[1] : Dim();
  const int64_t block = across.scale_block.divisor();
  tiling.has_even_rows = geometry.rank <= 2 && across.scale.is_linear() &&
                         across.tensor_scale_stride == 0 && (block == 1 || block >= across.extent);
  tiling.row_step = {across.value_stride, across.code_stride, across.scale.high};
}

/// Each thread takes many vectors, over which its barriers and its setup spread, unless that leaves
/// the device idle.
LongRowTiling tile_long_rows(const Geometry& geometry, const Cut& cut, int thread_vecs,
                             int min_threads_log2, const Tuning& tuning) {
  const int64_t length = geometry.dims[0].extent;
  const int64_t rows = geometry.parts() / length;
  const int64_t runs_per_row = ceil_div(length, cut.run_length);
  const int64_t vecs = ceil_div(cut.run_length, vec_size);
  const int64_t wanted =
      std::clamp<int64_t>(rows * runs_per_row * vecs / tuning.busy_threads, 1, thread_vecs);
  const int threads = std::max({2, power_at_least(ceil_div(vecs, wanted)), cut.scale_block_lanes,
                                std::min(power_at_least(vecs), 1 << min_threads_log2)});
  const int64_t tiles = ceil_div(vecs, threads * (cut.splits ? wanted : long_row_vecs));
  LongRowTiling tiling;
  tiling.count = launchable(rows * runs_per_row * tiles);
  tiling.threads_log2 = log2_of(threads);
  tiling.vecs = static_cast<int>(ceil_div(vecs, threads * tiles));
  tiling.tiles_per_row = SmallDivider(static_cast<int>(runs_per_row * tiles));
  tiling.tiles_per_run = SmallDivider(static_cast<int>(tiles));
  tiling.row_length = length;
  tiling.run_length = cut.run_length;
  find_row_step(geometry, tiling);
  return tiling;
}

int64_t block_length_of(const QuantizedTensor& quantized) {
  const Dim& along = quantized.geometry.dims[0];
  return std::min(along.scale_block.divisor(), along.extent);
}

bool has_short_blocks(const Dim& along) {
  const int64_t length = along.scale_block.divisor();
  return length < along.extent && is_short_block(length);
}

LongRowArgs arguments_for(DataType type, const QuantizedTensor& quantized, const Cut& cut,
                          const Tuning& tuning, const ProducerArgs& producer = {}) {
  LongRowArgs args;
  args.quantized = quantized;
  args.producer = producer;
  const Geometry& geometry = args.quantized.geometry;
  args.scale_block_lanes_log2 = log2_of(cut.scale_block_lanes);
  args.high_precision = high_precision_of(type, geometry);
  find_alignment(args.quantized);

  const int64_t row_length = geometry.dims[0].extent;
  const bool runs_are_aligned = cut.run_length == row_length || cut.run_length % vec_size == 0;
  args.aligned = runs_are_aligned && row_length % vec_size == 0 && args.high_precision.aligned &&
                 args.quantized.aligned;
  for (RowVector* tensor : args.producer.tensors()) {
    if (tensor->type == DataType::unset) continue;
    tensor->aligned = tensor->aligned && runs_are_aligned;
    args.aligned = args.aligned && tensor->aligned;
  }

  args.tiling = tile_long_rows(
      geometry, cut,
      producer.has_second ? tuning.two_input_thread_vecs : tuning.long_row_thread_vecs,
      args.aligned ? tuning.min_aligned_threads_log2 : tuning.min_unaligned_threads_log2, tuning);
  args.grid_size = checked_grid_size(
      ceil_div(args.tiling.count, block_threads >> args.tiling.threads_log2), quantized);
  return args;
}

/// `order` starts with the last dim.
RowMatrix row_matrix_of(const TensorDescriptor& tensor, const std::vector<int>& order) {
  Axes rows;
  for (const int d : std::span(order).subspan(1))
    rows.push_back({tensor.dims()[d], tensor.strides()[d]});
  RowMatrix matrix;
  matrix.type = tensor.data_type();
  matrix.stride = tensor.strides().back();
  matrix.row_offset = indexer_of<TileIndexer>(rows);
  if (matrix.stride != 1) return matrix;
  matrix.span = span_of(rows) + tensor.dims().back() - 1;
  matrix.aligned = std::ranges::all_of(
      rows, [&](const Axis& axis) { return axis.stride % (16 / element_bytes(matrix.type)) == 0; });
  return matrix;
}

ProducerArgs producer_of(const QuantizeDescriptor& d) {
  const std::vector<BlockScaled> outputs = outputs_of(d);
  const std::vector<int> order = traversal_order(outputs);
  ProducerArgs producer;
  producer.kind = d.producer;
  producer.epsilon = static_cast<float>(d.epsilon);
  producer.weight_offset = !d.weight || d.zero_centered_weight ? 1 : 0;
  const auto vector_of = [](const TensorDescriptor& tensor) {
    const RowMatrix matrix = row_matrix_of(tensor, {0});
    return static_cast<const RowVector&>(matrix);
  };
  if (d.weight) producer.weight = vector_of(*d.weight);
  if (d.bias) producer.bias = vector_of(*d.bias);
  if (d.residual) producer.second = row_matrix_of(*d.residual, order);
  if (d.residual_sum) producer.residual_sum = row_matrix_of(*d.residual_sum, order);
  if (d.unquantized) producer.unquantized = row_matrix_of(*d.unquantized, order);
  if (d.producer == Producer::silu_mul) producer.second = row_matrix_of(outputs[0].values, order);
  producer.has_weight = d.weight.has_value();
  producer.has_bias = d.bias.has_value();
  producer.has_second = producer.second.type != DataType::unset;
  producer.has_residual_sum = d.residual_sum.has_value();
  producer.has_unquantized = d.unquantized.has_value();
  producer.inverse_length = 1 / static_cast<float>(d.y.dims().back());
  if (const OptionalTensor& parameter = d.weight ? d.weight : d.bias) {
    producer.has_f32_parameters = parameter->data_type() == DataType::f32;
    const bool is_dense =
        (!d.weight || producer.weight.stride == 1) && (!d.bias || producer.bias.stride == 1);
    if (is_dense)
      producer.prefetched_lines =
          static_cast<int>(ceil_div(parameter->size_bytes(), cache_line_bytes));
  }
  return producer;
}

}  // namespace

std::optional<LongRowArgs> long_row_pass(DataType type, QuantizedTensor quantized,
                                         const Tuning& tuning) {
  move_dim(quantized, quantized.pack_dim, 0);
  const Dim& along = quantized.geometry.dims[0];
  const int64_t length = block_length_of(quantized);
  const bool starts_on_bytes =
      length == along.extent || length * bits_of(quantized.element) % 8 == 0;
  const int64_t runs = quantized.geometry.parts() / along.extent * ceil_div(along.extent, length);
  if (along.code_stride != 1 || length == 1 || !starts_on_bytes || runs >= launch_limit)
    return std::nullopt;

  const ScaleStage stage = quantized.scaling.stage;
  const bool within_rows = has_blocks_within_rows(quantized.geometry);
  if (stage == ScaleStage::compute && (!within_rows || length > max_resident_row))
    return std::nullopt;
  if (stage == ScaleStage::compute && has_short_blocks(along)) {
    return arguments_for(type, quantized, {along.extent, true, static_cast<int>(length) / vec_size},
                         tuning);
  }
  if (stage == ScaleStage::accumulate && length < tuning.min_accumulated_run) return std::nullopt;
  return arguments_for(type, quantized,
                       {.run_length = length, .splits = stage != ScaleStage::compute}, tuning);
}

std::vector<LongRowArgs> producer_passes(const QuantizeDescriptor& descriptor,
                                         const QuantizedTensor& quantized, const Tuning& tuning) {
  const Dim& along = quantized.geometry.dims[0];
  ProducerArgs producer = producer_of(descriptor);
  std::vector<LongRowArgs> passes;
  const auto add = [&](ScaleStage stage, const Cut& cut) {
    QuantizedTensor staged = quantized;
    staged.scaling.stage = stage;
    if (stage != ScaleStage::compute) staged.padding = {};
    passes.push_back(arguments_for(descriptor.x.data_type(), staged, cut, tuning, producer));
  };

  const bool is_given = descriptor.given_scale.has_value();
  const int64_t length = block_length_of(quantized);
  const bool by_lanes = !is_given && has_short_blocks(along);
  const int64_t run_length = by_lanes ? along.extent : length;
  bool may_split = true;
  if (is_norm(producer.kind) && run_length == along.extent && run_length <= max_resident_row) {
    may_split = false;
  } else if (is_norm(producer.kind)) {
    // These tiles depend on the row's length alone, or else the moments' bits would on the batch.
    producer.stage = MomentStage::store;
    add(ScaleStage::load, {.run_length = along.extent});
    const LongRowTiling& tiling = passes[0].tiling;
    producer.moments_per_row = static_cast<int>(tiling.tiles_per_run.divisor());
    producer.moments_length = tiling.vecs * vec_size << tiling.threads_log2;
    passes[0].producer.moments_per_row = producer.moments_per_row;
    passes[0].producer.moments_length = producer.moments_length;
    producer.stage = MomentStage::load;
  }

  if (by_lanes) {
    add(ScaleStage::compute, {run_length, may_split, static_cast<int>(length) / vec_size});
  } else if (!is_given && length <= max_resident_row) {
    add(ScaleStage::compute, {run_length});
  } else {
    if (!is_given) add(ScaleStage::accumulate, {run_length, may_split});
    add(ScaleStage::load, {run_length, may_split});
  }

  // The outputs may replace the inputs, so only the last pass writes them.
  for (LongRowArgs& early : std::span(passes).first(passes.size() - 1))
    early.producer.has_residual_sum = early.producer.has_unquantized = false;
  return passes;
}

}  // namespace kernels::detail::quantize
