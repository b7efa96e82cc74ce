#include "src/reduce/splits.hpp"

#include "src/reduce/periodic.hpp"

#include <algorithm>
#include <optional>
#include <variant>

namespace kernels::detail::reduce {
namespace {

struct Splitter {
  const Variant& variant;
  int64_t outputs;
  std::size_t workspace_limit;
  const PlanOptions& options;
  const platform::DeviceFacts& device;
  const Tuning& tuning;

  Split operator()(const Rows& rows) const {
    return direct(rows, steps_of(rows, variant), TraversalKind::rows, tuning.row_steps);
  }
  Split operator()(const Columns& columns) const {
    return direct(columns, steps_of(columns), TraversalKind::columns, tuning.column_steps);
  }
  Split operator()(const SmallTiles& tiles) const { return two_passes(tiles); }
  Split operator()(Tiles tiles) const {
    tiles.partition.splits =
        count(tiles.partition, tiles.steps, TraversalKind::tiles, tuning.tile_steps);
    return two_passes(tiles);
  }
  Split operator()(const PeriodicTiles& periodic) const {
    const int splits = count(periodic.partition, steps_of(periodic), TraversalKind::periodic,
                             tuning.periodic_steps);
    return two_passes(split(periodic, splits, variant.element_bytes(), tuning));
  }

  std::size_t bytes_per_split() const {
    return static_cast<std::size_t>(outputs) * variant.partial_bytes();
  }

  int count(const Partition& partition, int64_t steps, TraversalKind traversal,
            int steps_per_block) const {
    return splits_for(partition.tiles.divisor(), steps, bytes_per_split(), workspace_limit,
                      {variant.resident_blocks(traversal), steps_per_block}, device, tuning);
  }

  /// A merging thread loads `batch` partials at once.
  Partials partials_of(int splits, int batch) const {
    const int rows = threads_for(ceil_div(splits, batch));
    const int columns =
        std::min(block_threads / rows, threads_for(outputs / tuning.min_merge_blocks));
    return {.outputs = static_cast<int>(outputs),
            .splits = splits,
            .rows = rows,
            .columns_log2 = log2_of(columns)};
  }

  template <class AnyShape>
  Split two_passes(const AnyShape& shape) const {
    const int splits = shape.partition.splits;
    if (splits == 1) return {shape, {}};
    return {shape, partials_of(splits, merge_loads), splits * bytes_per_split()};
  }

  template <class AnyShape>
  Split direct(AnyShape shape, int64_t steps, TraversalKind traversal, int steps_per_block) const {
    if (const auto single = single_pass(shape, steps, traversal)) return *single;
    shape.partition.splits = count(shape.partition, steps, traversal, steps_per_block);
    return two_passes(shape);
  }

  /// All blocks of a single pass are resident at once, the merging ones too.
  template <class AnyShape>
  std::optional<Split> single_pass(AnyShape shape, int64_t steps, TraversalKind traversal) const {
    const bool may_wait = options.blocks_may_wait.value_or(tuning.blocks_may_wait != 0);
    const int64_t tiles = shape.partition.tiles.divisor();
    if (!may_wait || variant.is_rare() || steps <= tuning.max_unsplit_single_pass_steps ||
        tiles >= device.compute_units)
      return std::nullopt;

    // A flag doubles each word of a partial.
    const std::size_t split_bytes = 2 * bytes_per_split();
    const int batch = merge_loads / (variant.partial_bytes() / 4);
    const int64_t resident =
        int64_t{device.compute_units} *
        std::min(tuning.single_pass_blocks,
                 resident_per_unit(variant.resident_blocks(traversal), device));
    const auto splits_beside = [&](int merging_blocks) {
      const int64_t most = std::clamp<int64_t>((resident - merging_blocks) / tiles, 1, steps);
      return static_cast<int>(ceil_div(steps, ceil_div(steps, most)));
    };
    const int splits = splits_beside(partials_of(splits_beside(0), batch).blocks());
    const int64_t block_steps = ceil_div(steps, splits);
    if (splits == 1 || block_steps > tuning.max_single_pass_steps ||
        splits * split_bytes > std::min<std::size_t>(workspace_limit, tuning.max_polled_bytes))
      return std::nullopt;

    shape.partition.splits = splits;
    Partials partials = partials_of(splits, batch);
    partials.polling_blocks = partials.blocks();
    partials.max_spins = options.wait_limit.value_or(
        tuning.min_spins + tuning.spins_per_step * static_cast<int>(block_steps));
    return Split{shape, partials, splits * split_bytes};
  }
};

}  // namespace

Split split_up(const Shape& shape, const Variant& variant, int64_t outputs,
               std::size_t workspace_limit, const PlanOptions& options,
               const platform::DeviceFacts& device, const Tuning& tuning) {
  return std::visit(Splitter{variant, outputs, workspace_limit, options, device, tuning}, shape);
}

}  // namespace kernels::detail::reduce
