#include "src/reduce/boxes.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>

namespace kernels::detail::reduce {
namespace {

/// Cuts an axis into equal chunks of at most `most`. Where that allows, a chunk spans whole packs
/// of `width`.
Tiles::ChunkedAxis chunked(const Axis& axis, int64_t most, int width = 1) {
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
    if (gap < 0 || (gap > box.span && gap * element_bytes > sector_bytes)) break;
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

std::optional<Tiles> chunk_box(const BoxAxes& box, int width, int max_packs,
                               TraversalKind traversal) {
  const int reduced_width = traversal == TraversalKind::periodic ? width : 1;
  Axes outer_reduced = reduced_of(box.outer);
  Tiles tiles;
  tiles.inner_span = static_cast<int>(box.span);
  tiles.inner_outputs = static_cast<int>(count_of(kept_of(box.inner)));
  tiles.segmented = !box.next.reduced;
  const Axis reduced = tiles.segmented ? take_longest(outer_reduced) : box.next;
  const Tiles::ChunkedAxis along_run =
      chunked(box.next, box.most_of_next, tiles.segmented ? 1 : reduced_width);
  const auto run = static_cast<int>(box.span + (along_run.chunk - 1) * along_run.stride);
  const int packs = ceil_div(run + width - 1, width);
  tiles.packs_per_segment = SmallDivider(packs);

  if (tiles.segmented) {
    // Segments must not share a pack, and each keeps the alignment that it has in x.
    const int apart = packs * width;
    tiles.pitch = apart + static_cast<int>((reduced.stride - apart) & (width - 1));
    tiles.kept = along_run;
    tiles.reduced = chunked(reduced, std::min(max_packs / packs, max_packs * width / tiles.pitch),
                            reduced_width);
  } else {
    tiles.reduced = along_run;
    tiles.pitch = along_run.chunk == 1 ? 0 : static_cast<int>(reduced.stride);
  }
  tiles.packs_per_box = packs * (tiles.segmented ? tiles.reduced.chunk : 1);
  tiles.reduced_index_stride = reduced.weight;

  const Axes outer_kept = kept_of(box.outer);
  const int64_t steps = tiles.reduced.chunks.divisor() * count_of(outer_reduced);
  const int64_t tile_count = tiles.kept.chunks.divisor() * count_of(outer_kept);
  if (std::max(steps, tile_count) >= launch_limit) return std::nullopt;
  tiles.steps = static_cast<int>(steps);
  tiles.step_offset = indexer_of<TileIndexer>(outer_reduced);
  tiles.step_index = indexer_of<TileIndexer>(outer_reduced, &Axis::weight);
  tiles.tile_offset = indexer_of<TileIndexer>(outer_kept);
  tiles.partition.tiles = SmallDivider(static_cast<int>(tile_count));
  return tiles;
}

void assign_threads(Tiles& tiles, const BoxAxes& box, const Tuning& tuning) {
  Axes outputs = kept_of(box.inner);
  if (tiles.kept.chunk > 1) outputs.push_back({tiles.kept.chunk, tiles.kept.stride});
  tiles.output_smem_offset = indexer_of<SmallIndexer>(outputs);

  const Axis reduced{tiles.reduced.chunk, tiles.pitch, tiles.reduced_index_stride, true};
  Axes rows = reduced_of(box.inner);
  tiles.rows_along_chunks = std::all_of(
      rows.begin(), rows.end(), [&](const Axis& axis) { return axis.extent <= reduced.extent; });
  const Axis along = tiles.rows_along_chunks ? reduced : take_longest(rows);
  tiles.row_length = static_cast<int>(along.extent);
  tiles.column_stride = static_cast<int>(along.stride);
  tiles.column_index_stride = along.weight;
  tiles.rows = static_cast<int>(count_of(rows));
  if (!tiles.rows_along_chunks && reduced.extent > 1) rows.push_back(reduced);
  tiles.row_smem_offset = indexer_of<SmallIndexer>(rows);
  tiles.row_index = indexer_of<TileIndexer>(rows, &Axis::weight);

  // Whole rows are shared out first, which keeps the inner loop long.
  const int output_threads = std::min(static_cast<int>(count_of(outputs)), block_threads);
  const int parts = block_threads / output_threads;
  const auto row_count = static_cast<int>(count_of(rows));
  tiles.output_threads = SmallDivider(output_threads);
  tiles.row_threads = ceil_div(row_count, ceil_div(row_count, parts));
  tiles.column_threads = SmallDivider(
      std::min(parts / tiles.row_threads, ceil_div(tiles.row_length, tuning.min_thread_columns)));
}

}  // namespace kernels::detail::reduce
