#include "src/reduce/single_pass.hpp"

#include "src/core/errors.hpp"
#include "src/reduce/rows_and_columns.hpp"

#include <algorithm>

namespace kernels::detail::reduce {
namespace {

/// Leaves room for a step past the end.
constexpr int64_t max_matrix_span = int64_t{1} << 30;

/// Sees the axes as matrices, with one split. Gives nothing for more axes, for gaps in a row, or
/// for offsets beyond an int.
std::optional<Matrices> matrices_over(const Axes& axes, int pack_width) {
  const Axes reduced = reduced_of(axes);
  Axes kept = kept_of(axes);
  const Axis& fastest = axes.front();
  if (reduced.size() != 1 || kept.size() > (fastest.reduced ? 1 : 2) || fastest.stride != 1 ||
      !(fastest.reduced || has_whole_packs(axes, pack_width)))
    return std::nullopt;
  int64_t span = 0;
  for (const Axis& axis : axes) {
    if (axis.extent > max_matrix_span || axis.stride > max_matrix_span) return std::nullopt;
    span += axis.extent * axis.stride;
  }
  if (span > max_matrix_span || count_of(kept) > max_matrix_span) return std::nullopt;

  const auto narrow = [](int64_t count) { return static_cast<int>(count); };
  const Axis columns = fastest.reduced ? fastest : take_first(kept);
  const Axis rows = fastest.reduced ? take_first(kept) : reduced.front();
  const Axis batch = take_first(kept);
  Matrices shape{.reduces_rows = fastest.reduced,
                 .rows = narrow(rows.extent),
                 .columns = narrow(columns.extent),
                 .row_stride = narrow(rows.stride),
                 .matrix_stride = narrow(batch.stride)};
  const int tiles =
      shape.reduces_rows ? shape.rows : ceil_div(shape.columns, Matrices::block_width * pack_width);
  shape.tiles_per_matrix = SmallDivider(tiles);
  shape.partition.tiles = SmallDivider(tiles * narrow(batch.extent));
  return shape;
}

}  // namespace

std::optional<SinglePass> single_pass_over(const Axes& axes, const Variant& variant,
                                           const PlanOptions& options,
                                           const platform::DeviceFacts& device,
                                           const Tuning& tuning) {
  if (!options.blocks_may_wait.value_or(tuning.blocks_may_wait != 0) || !variant.has_single_pass())
    return std::nullopt;
  const int width = variant.pack_width();
  std::optional<Matrices> shape = matrices_over(axes, width);
  if (!shape) return std::nullopt;

  const bool rows = shape->reduces_rows;
  const int outputs = rows ? 1 : Matrices::block_width * width;
  const int tiles = shape->partition.tiles.divisor();
  const int steps = rows ? ceil_div(shape->columns, loads_per_thread * block_threads * width)
                         : ceil_div(shape->rows, loads_per_thread * Matrices::block_height);
  // All blocks are resident at once, and a thread polls only a few times over.
  const int resident = rows ? resident_blocks(variant, TraversalKind::rows, device)
                            : std::min(resident_blocks(variant, TraversalKind::columns, device),
                                       device.compute_units * tuning.single_pass_column_blocks);
  const int polled = tuning.max_polled_batches * polled_at_once(outputs, variant.partial_bytes()) *
                     (block_threads / outputs);
  const int wanted = std::max(device.compute_units * tuning.short_step_blocks / tiles,
                              ceil_div(steps, tuning.single_pass_steps));
  const int most = std::min({steps, resident / tiles, polled, wanted});
  const bool is_busy = tiles >= device.compute_units;
  if (most < 2 || (is_busy && steps <= tuning.max_unsplit_steps_when_busy)) return std::nullopt;
  const int block_steps = ceil_div(steps, most);
  const int splits = ceil_div(steps, block_steps);

  // Further steps are worth it only where the blocks and their threads fill the device.
  const int64_t filled = int64_t{splits} * (rows ? tiles : count_of(kept_of(axes))) * 100 /
                         (int64_t{resident} * outputs);
  if (block_steps > (filled >= tuning.min_fill_percent ? tuning.max_single_pass_steps
                                                       : tuning.max_unfilled_single_pass_steps))
    return std::nullopt;

  shape->partition.splits = splits;
  // A flag doubles each word of a partial.
  const std::size_t bytes = std::size_t{2} * variant.partial_bytes() * outputs * splits * tiles;
  if (bytes > static_cast<std::size_t>(tuning.max_partial_bytes)) return std::nullopt;
  return SinglePass{
      *shape, options.wait_limit.value_or(tuning.min_spins + tuning.spins_per_step * block_steps),
      bytes};
}

std::string describe(const Matrices& matrices) {
  return text(matrices.reduces_rows ? "rows" : "columns", " in a single pass (blocks wait; ",
              describe(matrices.partition), ")");
}

}  // namespace kernels::detail::reduce
