#include "src/reduce/splits.hpp"

#include "src/reduce/periodic.hpp"

#include <algorithm>
#include <variant>

namespace kernels::detail::reduce {
namespace {

struct Splitter {
  const Variant& variant;
  int64_t outputs;
  std::size_t workspace_limit;
  const platform::DeviceFacts& device;
  const Tuning& tuning;

  Split operator()(Rows rows) const {
    rows.partition.splits =
        count(rows.partition, steps_of(rows, variant), TraversalKind::rows, tuning.row_steps);
    return with_partials(rows);
  }
  Split operator()(Columns columns) const {
    columns = in_full_rounds(columns);
    columns.partition.splits =
        count(columns.partition, steps_of(columns), TraversalKind::columns, tuning.column_steps);
    return with_partials(columns);
  }
  Split operator()(const SmallTiles& tiles) const { return with_partials(tiles); }
  Split operator()(Tiles tiles) const {
    tiles.partition.splits =
        count(tiles.partition, tiles.steps, TraversalKind::tiles, tuning.tile_steps);
    return with_partials(tiles);
  }
  Split operator()(const PeriodicTiles& periodic) const {
    const int splits = count(periodic.partition, steps_of(periodic), TraversalKind::periodic,
                             tuning.periodic_steps);
    return with_partials(split(periodic, splits, variant.element_bytes(), tuning));
  }

  /// A few rounds of resident blocks leave much of the device idle in the last one. Another width
  /// of block can fill it. Fewer tiles than compute units are split instead.
  Columns in_full_rounds(const Columns& columns) const {
    const int64_t resident = resident_blocks(variant, TraversalKind::columns, device);
    const int usual = columns.block_width.divisor();
    const int64_t tiles = columns.partition.tiles.divisor();
    if (usual != tuning.column_block_width || tiles < device.compute_units ||
        tiles >= tuning.max_rounds * resident ||
        steps_of(columns) < int64_t{4} * tuning.min_thread_fragments)
      return columns;

    const int64_t packs = columns.outer_size * columns.packs_in_width.divisor();
    const auto fill_percent = [&](int width) {
      const int64_t rounds = ceil_div(ceil_div(packs, width), resident);
      return 100 * packs * (block_threads / width) / (rounds * resident * block_threads);
    };
    if (tiles <= resident && fill_percent(usual) >= tuning.min_fill_percent) return columns;
    // An even count of packs is whole sectors.
    int best = usual;
    for (int width = 2 * ceil_div(usual, 4); width <= std::min(usual * 3 / 2, block_threads);
         width += 2)
      best = fill_percent(width) > fill_percent(best) ? width : best;
    const bool gains = fill_percent(best) >= fill_percent(usual) + tuning.min_round_gain_percent;
    return gains ? with_block_width(columns, best) : columns;
  }

  std::size_t bytes_per_split() const {
    return static_cast<std::size_t>(outputs) * variant.partial_bytes();
  }

  int count(const Partition& partition, int64_t steps, TraversalKind traversal,
            int steps_per_block) const {
    return splits_for(partition.tiles.divisor(), steps, bytes_per_split(), workspace_limit,
                      {variant.resident_blocks(traversal), steps_per_block}, device, tuning);
  }

  template <class AnyShape>
  Split with_partials(const AnyShape& shape) const {
    const int splits = shape.partition.splits;
    if (splits == 1) return {shape, {}};
    const int rows = threads_for(ceil_div(splits, merge_loads));
    const int columns =
        std::min(block_threads / rows, threads_for(outputs / tuning.min_merge_blocks));
    return {shape,
            {.outputs = static_cast<int>(outputs),
             .splits = splits,
             .rows = rows,
             .columns_log2 = log2_of(columns)},
            splits * bytes_per_split()};
  }
};

}  // namespace

Split split_up(const Shape& shape, const Variant& variant, int64_t outputs,
               std::size_t workspace_limit, const platform::DeviceFacts& device,
               const Tuning& tuning) {
  return std::visit(Splitter{variant, outputs, workspace_limit, device, tuning}, shape);
}

}  // namespace kernels::detail::reduce
