// Chooses the box of the tiles traversal. It takes x's fastest axes whole for as long as they fit,
// and cuts the next. If that one is kept, the longest remaining reduced axis fills the rest of the
// box with segments.
#include "src/reduce/tiles.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>

namespace kernels::detail::reduce {
namespace {

/// Gaps up to this size cost nothing, as memory is fetched in such pieces anyway.
constexpr int sector_bytes = 32;

/// The fewest strides that come to whole packs.
int period_of(int64_t stride, int width) {
  return width / static_cast<int>(std::gcd(stride, width));
}

/// Cuts an axis into equal chunks of at most `most`. Where that leaves room, a chunk spans whole
/// packs of `width`.
Tiles::Cut cut(const Axis& axis, int64_t most, int width = 1) {
  const int period = period_of(axis.stride, width);
  const int64_t unit = period <= most ? period : 1;
  const int64_t units = ceil_div(axis.extent, unit);
  const int64_t chunks = ceil_div(units, std::max<int64_t>(most / unit, 1));
  return {.extent = axis.extent,
          .stride = axis.extent == 1 ? 0 : axis.stride,
          .chunk = static_cast<int>(std::min(ceil_div(units, chunks) * unit, axis.extent)),
          .chunks = SmallDivider(launchable(chunks))};
}

Axis take_longest(Axes& axes) {
  const auto longest = std::max_element(
      axes.begin(), axes.end(), [](const Axis& a, const Axis& b) { return a.extent < b.extent; });
  if (longest != axes.end()) std::rotate(axes.begin(), longest, longest + 1);
  return take_first(axes);
}

struct Box {
  /// The axes that lie in it whole, and their span.
  Axes inner;
  int64_t span = 1;
  /// The next axis, if it continues their run of memory, and the most of it that fits.
  Axis next;
  int64_t most_of_next = 1;
  Axes outer;
};

Box grow_box(const Axes& axes, int element_bytes, int64_t capacity, int64_t most_outputs) {
  Box box{.inner = {}, .next = {}, .outer = axes};
  int64_t outputs = 1;
  while (!box.outer.empty()) {
    const Axis axis = box.outer.front();
    const int64_t gap = axis.stride - box.span;
    if (gap < 0 || (gap > box.span && gap * element_bytes > sector_bytes)) break;
    take_first(box.outer);

    int64_t most = (capacity - box.span) / axis.stride + 1;
    if (!axis.reduced) most = std::min(most, most_outputs / outputs);
    if (axis.extent > most) {
      box.next = axis;
      box.most_of_next = most;
      break;
    }
    box.inner.push_back(axis);
    box.span += (axis.extent - 1) * axis.stride;
    if (!axis.reduced) outputs *= axis.extent;
  }
  return box;
}

/// Fills in the cuts and all that lies outside the box.
Tiles cut_box(const Box& box, int width, Traversal traversal) {
  const bool stacked = traversal == Traversal::stacks;
  const int most_packs = stacked ? block_threads : tile_packs;
  const int depth_width = stacked ? width : 1;
  Axes outer_depth = reduced_of(box.outer);
  Tiles tiles;
  tiles.inner_span = static_cast<int>(box.span);
  tiles.inner_outputs = static_cast<int>(count_of(kept_of(box.inner)));
  tiles.segmented = !box.next.reduced;
  const Axis depth = tiles.segmented ? take_longest(outer_depth) : box.next;
  const Tiles::Cut along_run = cut(box.next, box.most_of_next, tiles.segmented ? 1 : depth_width);
  const auto run = static_cast<int>(box.span + (along_run.chunk - 1) * along_run.stride);
  const int packs = ceil_div(run + width - 1, width);
  tiles.packs_per_segment = SmallDivider(packs);

  if (tiles.segmented) {
    // Segments must not share a pack, and each keeps the alignment that it has in x.
    const int apart = packs * width;
    tiles.pitch = apart + static_cast<int>((depth.stride - apart) & (width - 1));
    tiles.kept = along_run;
    tiles.depth =
        cut(depth, std::min(most_packs / packs, most_packs * width / tiles.pitch), depth_width);
  } else {
    tiles.depth = along_run;
    tiles.pitch = along_run.chunk == 1 ? 0 : static_cast<int>(depth.stride);
  }
  tiles.depth_index_stride = depth.weight;
  tiles.steps = launchable(tiles.depth.chunks.divisor() * count_of(outer_depth));
  tiles.step_offset = indexer_of<TileIndexer>(outer_depth);
  tiles.step_index = indexer_of<TileIndexer>(outer_depth, &Axis::weight);

  const Axes outer_kept = kept_of(box.outer);
  tiles.tile_offset = indexer_of<TileIndexer>(outer_kept);
  tiles.partition.tiles =
      SmallDivider(launchable(tiles.kept.chunks.divisor() * count_of(outer_kept)));
  return tiles;
}

/// Shares the elements in the box among the threads.
void assign_lanes(Tiles& tiles, const Box& box) {
  Axes outputs = kept_of(box.inner);
  if (tiles.kept.chunk > 1) outputs.push_back({tiles.kept.chunk, tiles.kept.stride});
  tiles.output_place = indexer_of<SmallIndexer>(outputs);

  const Axis depth{tiles.depth.chunk, tiles.pitch, tiles.depth_index_stride, true};
  Axes lines = reduced_of(box.inner);
  tiles.along_depth = std::all_of(lines.begin(), lines.end(),
                                  [&](const Axis& axis) { return axis.extent <= depth.extent; });
  const Axis along = tiles.along_depth ? depth : take_longest(lines);
  tiles.line_length = static_cast<int>(along.extent);
  tiles.along_stride = static_cast<int>(along.stride);
  tiles.along_index_stride = along.weight;
  tiles.lines = static_cast<int>(count_of(lines));
  if (!tiles.along_depth && depth.extent > 1) lines.push_back(depth);
  tiles.line_place = indexer_of<SmallIndexer>(lines);
  tiles.line_index = indexer_of<TileIndexer>(lines, &Axis::weight);

  // Whole lines are shared out first, which keeps the inner loop long.
  const int lanes = std::min(static_cast<int>(count_of(outputs)), block_threads);
  const int parts = block_threads / lanes;
  const auto line_count = static_cast<int>(count_of(lines));
  tiles.lanes = SmallDivider(lanes);
  tiles.line_parts = ceil_div(line_count, ceil_div(line_count, parts));
  tiles.along_parts =
      SmallDivider(std::min(parts / tiles.line_parts, ceil_div(tiles.line_length, 4)));
}

/// Lanes take outputs in rounds, and a round that is partly idle costs as much as a full one.
int64_t in_whole_rounds(int64_t outputs) {
  const int64_t round = block_threads * (outputs >= tile_group * block_threads ? tile_group : 1);
  const int64_t spare = outputs % round;
  return std::max<int64_t>(4 * spare < 3 * round ? outputs - spare : outputs, block_threads);
}

int64_t span_of(const Axes& axes) {
  int64_t span = 1;
  for (const Axis& axis : axes) span += (axis.extent - 1) * axis.stride;
  return span;
}

int packs_in(const Tiles& tiles) {
  return tiles.packs_per_segment.divisor() * (tiles.segmented ? tiles.depth.chunk : 1);
}

Stacks with_stacks(Stacks stacks, int count) {
  stacks.steps = stacks.steps / stacks.stacks.divisor() * count;
  stacks.stacks = SmallDivider(count);
  return stacks;
}

/// The time that the stacks take, in boxes. Each ends with a merge.
double cost_of(const Stacks& stacks) {
  return static_cast<double>(stacks.partition.tiles.divisor()) * stacks.steps *
         (height_of(stacks) + tuning::stack_merge_boxes);
}

}  // namespace

std::optional<Tiles> tiles_over(const Axes& axes, int element_bytes) {
  const int width = pack_width(element_bytes);
  const int64_t capacity = int64_t{tile_packs} * width - (width - 1);
  const int64_t depth = count_of(reduced_of(axes));

  // More outputs than lanes need their whole depth in the box. Segments take padding, which the
  // second try leaves room for.
  Box box;
  Tiles tiles;
  for (const int64_t outputs :
       {capacity / depth, capacity / depth - 3 * int64_t{width}, int64_t{0}}) {
    box = grow_box(axes, element_bytes, capacity, in_whole_rounds(outputs));
    tiles = cut_box(box, width, Traversal::tiles);
    if (tiles.steps == 1 || tiles.kept.chunk * tiles.inner_outputs <= block_threads) break;
  }

  const int64_t elements = count_of(box.inner) * tiles.kept.chunk * tiles.depth.chunk;
  const int64_t packs = packs_in(tiles);
  const bool all_of_x = elements == count_of(axes);
  if (!all_of_x &&
      (std::min(elements * 2, packs * width) * element_bytes < tuning::least_tile_bytes)) {
    return std::nullopt;
  }

  assign_lanes(tiles, box);
  tiles.span = span_of(axes);
  return tiles;
}

std::optional<Stacks> stacks_over(const Axes& axes, int element_bytes) {
  const int width = pack_width(element_bytes);
  const int64_t capacity = int64_t{block_threads} * width;

  // A box of more and shorter segments can span whole packs along the depth, for a single stack.
  Box best_box;
  std::optional<Stacks> best;
  for (int segments = 1; segments <= width; segments *= 2) {
    Box box = grow_box(axes, element_bytes, capacity / segments - (width - 1), block_threads);
    const Tiles tiles = cut_box(box, width, Traversal::stacks);
    const int chunks = tiles.depth.chunks.divisor();
    const int period = period_of(tiles.depth.chunk * tiles.depth.stride, width);
    const Stacks stacks =
        with_stacks({tiles, tiles.depth.chunks, packs_in(tiles)}, std::min(period, chunks));
    if (!best || cost_of(stacks) < cost_of(*best)) {
      best = stacks;
      best_box = std::move(box);
    }
  }

  const double full_boxes = static_cast<double>(count_of(axes)) / static_cast<double>(capacity);
  if (100 * cost_of(*best) > full_boxes * tuning::most_stack_cost_percent) return std::nullopt;
  assign_lanes(*best, best_box);
  best->span = span_of(axes);
  return best;
}

int height_of(const Stacks& stacks) {
  return ceil_div(stacks.depth.chunks.divisor(), stacks.stacks.divisor());
}

int64_t steps_of(const Stacks& stacks) {
  return int64_t{stacks.steps} * ceil_div(height_of(stacks), batch_packs);
}

Stacks split(Stacks stacks, int splits) {
  const int count = stacks.stacks.divisor();
  const int cuts = std::clamp(splits / stacks.steps, 1, stacks.depth.chunks.divisor() / count);
  stacks = with_stacks(stacks, count * cuts);
  stacks.partition.splits = ceil_div(stacks.steps, ceil_div(stacks.steps, splits));
  return stacks;
}

}  // namespace kernels::detail::reduce
