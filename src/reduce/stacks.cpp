#include "src/reduce/stacks.hpp"

#include "src/core/traversals.hpp"
#include "src/reduce/boxes.hpp"

#include <algorithm>
#include <utility>

namespace kernels::detail::reduce {
namespace {

Stacks with_stacks(Stacks stacks, int count) {
  stacks.steps = stacks.steps / stacks.stacks.divisor() * count;
  stacks.stacks = SmallDivider(count);
  return stacks;
}

/// The time of one stack with its merge, in boxes.
int64_t stack_cost(const Stacks& stacks, int width) {
  return int64_t{height_of(stacks)} + tuning::stack_merge_boxes + width;
}

}  // namespace

std::optional<Stacks> stacks_over(const Axes& axes, int element_bytes) {
  const int width = pack_width(element_bytes);
  const int64_t capacity = int64_t{block_threads} * width;

  const auto cost_of = [&](const Stacks& stacks) {
    return static_cast<double>(stacks.partition.tiles.divisor()) *
           static_cast<double>(stacks.steps * stack_cost(stacks, width));
  };

  // A box of more and shorter segments can span whole packs along the depth, for a single stack.
  BoxAxes best_box;
  std::optional<Stacks> best;
  for (int segments = 1; segments <= width; segments *= 2) {
    BoxAxes box = grow_box(axes, element_bytes, capacity / segments - (width - 1), block_threads);
    const std::optional<Tiles> tiles = cut_box(box, width, block_threads, Traversal::stacks);
    if (!tiles) continue;
    const int chunks = tiles->depth.chunks.divisor();
    const int period = period_of(tiles->depth.chunk * tiles->depth.stride, width);
    const Stacks stacks = with_stacks({*tiles, tiles->depth.chunks}, std::min(period, chunks));
    if (!best || cost_of(stacks) < cost_of(*best)) {
      best = stacks;
      best_box = std::move(box);
    }
  }

  const double full_boxes = static_cast<double>(count_of(axes)) / static_cast<double>(capacity);
  if (!best || 100 * cost_of(*best) > full_boxes * tuning::max_stack_cost_percent) {
    return std::nullopt;
  }
  assign_lanes(*best, best_box);
  best->span = span_of(axes);
  return best;
}

int height_of(const Stacks& stacks) {
  return ceil_div(stacks.depth.chunks.divisor(), stacks.stacks.divisor());
}

int64_t steps_of(const Stacks& stacks) {
  return int64_t{stacks.steps} * ceil_div(height_of(stacks), loads_per_thread);
}

Stacks split(Stacks stacks, int splits, int element_bytes) {
  const int count = stacks.stacks.divisor();
  const auto cut_in = [&](int parts) {
    return with_stacks(stacks, count * std::min(parts, stacks.depth.chunks.divisor() / count));
  };
  const auto longest_share = [&](const Stacks& cut) {
    return ceil_div(cut.steps, splits) * stack_cost(cut, pack_width(element_bytes));
  };
  const int parts = std::max(splits / stacks.steps, 1);
  stacks = std::ranges::min({cut_in(parts), cut_in(parts + 1)}, {}, longest_share);
  stacks.partition.splits = ceil_div(stacks.steps, ceil_div(stacks.steps, splits));
  return stacks;
}

}  // namespace kernels::detail::reduce
