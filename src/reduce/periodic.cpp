#include "src/reduce/periodic.hpp"

#include "src/reduce/boxes.hpp"

#include <algorithm>
#include <utility>

namespace kernels::detail::reduce {
namespace {

PeriodicTiles with_period(PeriodicTiles periodic, int count) {
  periodic.steps = periodic.steps / periodic.period.divisor() * count;
  periodic.period = SmallDivider(count);
  return periodic;
}

/// The time of one series with its merge, in boxes.
int64_t series_cost(const PeriodicTiles& periodic, int width, const Tuning& tuning) {
  return int64_t{series_length(periodic)} + tuning.series_merge_boxes + width;
}

}  // namespace

std::optional<PeriodicTiles> periodic_tiles_over(const Axes& axes, int element_bytes,
                                                 const Tuning& tuning) {
  const int width = pack_width(element_bytes);
  const int64_t capacity = int64_t{block_threads} * width;

  const auto cost_of = [&](const PeriodicTiles& periodic) {
    return static_cast<double>(periodic.partition.tiles.divisor()) *
           static_cast<double>(periodic.steps * series_cost(periodic, width, tuning));
  };

  // A box of more and shorter segments can span whole packs along the reduced axis, which makes the
  // period 1.
  BoxAxes best_box;
  std::optional<PeriodicTiles> best;
  for (int segments = 1; segments <= width; segments *= 2) {
    BoxAxes box = grow_box(axes, element_bytes, capacity / segments - (width - 1), block_threads);
    const std::optional<Tiles> tiles =
        chunk_box(box, width, block_threads, TraversalKind::periodic);
    if (!tiles) continue;
    const int chunks = tiles->reduced.chunks.divisor();
    const int period = period_of(tiles->reduced.chunk * tiles->reduced.stride, width);
    const PeriodicTiles periodic =
        with_period({*tiles, tiles->reduced.chunks}, std::min(period, chunks));
    if (!best || cost_of(periodic) < cost_of(*best)) {
      best = periodic;
      best_box = std::move(box);
    }
  }

  const double full_boxes = static_cast<double>(count_of(axes)) / static_cast<double>(capacity);
  if (!best || 100 * cost_of(*best) > full_boxes * tuning.max_periodic_cost_percent) {
    return std::nullopt;
  }
  assign_threads(*best, best_box, tuning);
  best->span = span_of(axes);
  return best;
}

int series_length(const PeriodicTiles& periodic) {
  return ceil_div(periodic.reduced.chunks.divisor(), periodic.period.divisor());
}

int64_t steps_of(const PeriodicTiles& periodic) {
  return int64_t{periodic.steps} * ceil_div(series_length(periodic), loads_per_thread);
}

PeriodicTiles split(PeriodicTiles periodic, int splits, int element_bytes, const Tuning& tuning) {
  const int count = periodic.period.divisor();
  const auto shortened = [&](int parts) {
    return with_period(periodic,
                       count * std::min(parts, periodic.reduced.chunks.divisor() / count));
  };
  const auto longest_time = [&](const PeriodicTiles& candidate) {
    return ceil_div(candidate.steps, splits) *
           series_cost(candidate, pack_width(element_bytes), tuning);
  };
  const int parts = std::max(splits / periodic.steps, 1);
  periodic = std::ranges::min({shortened(parts), shortened(parts + 1)}, {}, longest_time);
  periodic.partition.splits = ceil_div(periodic.steps, ceil_div(periodic.steps, splits));
  return periodic;
}

}  // namespace kernels::detail::reduce
