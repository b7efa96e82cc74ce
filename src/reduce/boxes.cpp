#include "src/reduce/boxes.hpp"

#include "src/core/tuning.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>

namespace kernels::detail::reduce {
namespace {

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
          .chunks = SmallDivider(at_most(chunks, launch_limit))};
}

Axis take_longest(Axes& axes) {
  const auto longest = std::max_element(
      axes.begin(), axes.end(), [](const Axis& a, const Axis& b) { return a.extent < b.extent; });
  if (longest != axes.end()) std::rotate(axes.begin(), longest, longest + 1);
  return take_first(axes);
}

}  // namespace

int period_of(int64_t stride, int width) {
  return width / static_cast<int>(std::gcd(stride, width));
}

BoxAxes grow_box(const Axes& axes, int element_bytes, int64_t capacity, int64_t max_outputs) {
  BoxAxes box{.inner = {}, .next = {}, .outer = axes};
  int64_t outputs = 1;
  while (!box.outer.empty()) {
    const Axis axis = box.outer.front();
    const int64_t gap = axis.stride - box.span;
    // A gap within a sector costs nothing.
    if (gap < 0 || (gap > box.span && gap * element_bytes > tuning::sector_bytes)) break;
    take_first(box.outer);

    int64_t most = (capacity - box.span) / axis.stride + 1;
    if (!axis.reduced) most = std::min(most, max_outputs / outputs);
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

std::optional<Tiles> cut_box(const BoxAxes& box, int width, int max_packs, Traversal traversal) {
  const int depth_width = traversal == Traversal::stacks ? width : 1;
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
        cut(depth, std::min(max_packs / packs, max_packs * width / tiles.pitch), depth_width);
  } else {
    tiles.depth = along_run;
    tiles.pitch = along_run.chunk == 1 ? 0 : static_cast<int>(depth.stride);
  }
  tiles.packs_per_box = packs * (tiles.segmented ? tiles.depth.chunk : 1);
  tiles.depth_index_stride = depth.weight;

  const Axes outer_kept = kept_of(box.outer);
  const int64_t steps = tiles.depth.chunks.divisor() * count_of(outer_depth);
  const int64_t tile_count = tiles.kept.chunks.divisor() * count_of(outer_kept);
  if (std::max(steps, tile_count) >= launch_limit) return std::nullopt;
  tiles.steps = static_cast<int>(steps);
  tiles.step_offset = indexer_of<TileIndexer>(outer_depth);
  tiles.step_index = indexer_of<TileIndexer>(outer_depth, &Axis::weight);
  tiles.tile_offset = indexer_of<TileIndexer>(outer_kept);
  tiles.partition.tiles = SmallDivider(static_cast<int>(tile_count));
  return tiles;
}

void assign_lanes(Tiles& tiles, const BoxAxes& box) {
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

}  // namespace kernels::detail::reduce
