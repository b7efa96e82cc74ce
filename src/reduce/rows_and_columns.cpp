#include "src/reduce/rows_and_columns.hpp"

#include "src/core/errors.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <tuple>

namespace kernels::detail::reduce {
namespace {

/// The power of two at or below n, from 1 to a block's threads.
int threads_within(int64_t n) {
  return static_cast<int>(
      std::bit_floor(static_cast<unsigned>(std::clamp<int64_t>(n, 1, block_threads))));
}

/// The loads that one segment takes.
int64_t loads_per_segment(const Rows& rows, const Variant& variant) {
  const int width = variant.pack_width();
  return rows.stride == 1 && rows.length >= width ? rows.length / width : rows.length;
}

int threads_per_row(const Rows& rows, const Variant& variant, const Tuning& tuning) {
  const int64_t per_segment = loads_per_segment(rows, variant);
  const int64_t loads = rows.segments * per_segment;
  const int one_fragment_each =
      std::max(threads_for(ceil_div(loads, loads_per_thread)), loads >= 2 ? 2 : 1);

  // Several fragments per thread pay for the merge. A wavefront that reads short segments does
  // better to take those of neighbouring outputs than its own far-apart ones.
  int threads = std::max(threads_within(loads / loads_per_thread / tuning.min_thread_fragments),
                         threads_within(tuning.min_threads_per_row));
  const int64_t segment_bytes = rows.length * variant.element_bytes();
  if (segment_bytes < tuning.long_segment_bytes && rows.segments > 1) {
    threads = std::min(threads, threads_for(per_segment));
    threads = std::max(threads, block_threads / threads_for(rows.outputs));
  } else {
    const int64_t busy = tuning.busy_row_threads;
    threads = std::max(threads, threads_within(busy / std::max<int64_t>(rows.outputs, 1)));
    // Two packs or more share the cost of finding a segment.
    if (rows.segments > 1)
      threads = std::min(threads, std::max(threads_within(per_segment / 2),
                                           block_threads / threads_for(rows.outputs)));
  }
  return std::min(threads, one_fragment_each);
}

}  // namespace

int threads_for(int64_t n) { return threads_within(2 * std::min<int64_t>(n, block_threads) - 1); }

int log2_of(int power) { return std::countr_zero(static_cast<unsigned>(power)); }

bool has_whole_packs(const Axes& axes, int width) {
  return !axes.empty() && axes[0].stride == 1 && axes[0].extent % width == 0 &&
         std::all_of(axes.begin() + 1, axes.end(),
                     [&](const Axis& axis) { return axis.stride % width == 0; });
}

Rows rows_over(const Axes& axes, const Variant& variant, const Tuning& tuning) {
  const Axes kept = kept_of(axes);
  Axes outer = reduced_of(axes);
  const Axis along = take_first(outer);

  Rows rows;
  rows.outputs = count_of(kept);
  rows.segments = count_of(outer);
  rows.length = along.extent;
  rows.stride = along.stride;
  rows.index_stride = along.weight;
  rows.whole_packs = has_whole_packs(axes, variant.pack_width()) && axes[0].reduced;
  rows.output_offset = indexer_of(kept);
  rows.segment_offset = indexer_of(outer);
  rows.segment_index = indexer_of(outer, &Axis::weight);
  rows.threads_per_row_log2 = log2_of(threads_per_row(rows, variant, tuning));
  rows.splits_cache_lines = 16 << rows.threads_per_row_log2 < cache_line_bytes;
  rows.partition.tiles =
      SmallDivider(launchable(ceil_div(rows.outputs, block_threads >> rows.threads_per_row_log2)));
  launchable(steps_of(rows, variant));
  return rows;
}

Columns columns_over(const Axes& axes, const Variant& variant, const Tuning& tuning,
                     int max_block_width) {
  Axes outer = kept_of(axes);
  const Axis across = take_first(outer);
  // With the reduced axes in the order of the index, a position among them is its own index.
  Axes reduced = reduced_of(axes);
  std::sort(reduced.begin(), reduced.end(), [](const Axis& a, const Axis& b) {
    return std::tie(a.weight, a.stride, a.extent) < std::tie(b.weight, b.stride, b.extent);
  });

  Columns columns;
  columns.outer_size = count_of(outer);
  columns.width = across.extent;
  columns.stride = across.stride;
  columns.reduce_size = count_of(reduced);
  columns.whole_packs = has_whole_packs(axes, variant.pack_width()) && !axes[0].reduced;
  columns.outer_offset = indexer_of(outer);
  columns.reduced_offset = indexer_of(reduced);
  const int64_t packs_in_width = ceil_div(columns.width, variant.pack_width());
  columns.packs_in_width = Divider(packs_in_width);

  // A long reduce size gets a tall block, as wide as a wavefront or as the whole of a narrow
  // matrix. A short one gets a flat block, unless its tiles would then leave the device idle.
  const int64_t packs = columns.outer_size * packs_in_width;
  const int64_t busy = tuning.busy_column_threads;
  const auto narrowest = static_cast<int>(
      ceil_div(packs_in_width,
               ceil_div(packs_in_width, std::min(max_block_width, tuning.column_block_width))));
  const int wanted_rows = std::min(
      std::max(threads_within(columns.reduce_size / loads_per_thread / tuning.min_thread_fragments),
               threads_for(busy / packs)),
      threads_for(ceil_div(columns.reduce_size, loads_per_thread)));
  const auto block_width = static_cast<int>(std::min<int64_t>(
      std::min(std::max(narrowest, block_threads / wanted_rows), max_block_width), packs));
  return with_block_width(columns, block_width);
}

Columns with_block_width(Columns columns, int block_width) {
  const int64_t packs = columns.outer_size * columns.packs_in_width.divisor();
  columns.block_width = SmallDivider(block_width);
  columns.gather_width = Divider(block_width);
  columns.block_height =
      static_cast<int>(std::clamp<int64_t>(columns.reduce_size, 1, block_threads / block_width));
  columns.partition.tiles = SmallDivider(launchable(ceil_div(packs, block_width)));
  launchable(steps_of(columns));
  return columns;
}

int64_t steps_of(const Rows& rows, const Variant& variant) {
  return ceil_div(rows.segments * loads_per_segment(rows, variant),
                  int64_t{loads_per_thread} << rows.threads_per_row_log2);
}

int64_t steps_of(const Columns& columns) {
  return ceil_div(columns.reduce_size, int64_t{loads_per_thread} * columns.block_height);
}

int misalignment_in(const void* pointer, const Variant& variant) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(pointer) / variant.element_bytes() %
                          variant.pack_width());
}

Rows fitted(Rows rows, const Variant& variant, const void* pointer) {
  const int width = variant.pack_width();
  rows.misalignment = misalignment_in(pointer, variant);

  const int64_t packs = rows.stride == 1 ? rows.length / width : 0;
  int64_t peeled = rows.length;
  if (packs > 0) {
    // A head can turn one whole pack into peeled elements.
    peeled = rows.whole_packs && rows.misalignment == 0 ? 0 : rows.length % width + width;
  }
  rows.packs = Divider(packs);
  rows.peeled = Divider(peeled);
  rows.steps = static_cast<int>(
      ceil_div(rows.segments * packs, int64_t{loads_per_thread} << rows.threads_per_row_log2));

  return rows;
}

Columns fitted(Columns columns, const Variant& variant, const void* pointer) {
  columns.whole_packs &= misalignment_in(pointer, variant) == 0;
  return columns;
}

std::string describe(const Partition& partition) {
  return text("grid ", partition.tiles.divisor(), " x ", partition.splits);
}

std::string describe(const Rows& rows, const Variant& variant) {
  const bool by_packs = rows.stride == 1 && rows.length >= variant.pack_width();
  return text("rows (", by_packs ? "" : "element by element; ",
              "threads per output: ", 1 << rows.threads_per_row_log2, "; ",
              describe(rows.partition), ")");
}

std::string describe(const Columns& columns) {
  return text("columns (", columns.whole_packs ? "" : "element by element; ", "block ",
              columns.block_height, " x ", columns.block_width.divisor(), "; ",
              describe(columns.partition), ")");
}

}  // namespace kernels::detail::reduce
