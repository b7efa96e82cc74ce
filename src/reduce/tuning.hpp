// The thresholds that choose among the reduction's schedules. They were measured on an H100. How
// many blocks of a kernel are resident is fixed when it is compiled, in kernels/reduce/variant.hpp.
#pragma once

#include "kernels/common/loads.hpp"
#include "kernels/reduce/launch.hpp"
#include "src/core/knobs.hpp"

#include <array>
#include <limits>

namespace kernels::detail::reduce {

/// The dynamic shared memory that a block of tiles can have at its full occupancy.
inline int shared_bytes_per_tile(const platform::DeviceFacts& device) {
  return device.shared_bytes / resident_per_unit(tile_blocks, device) -
         platform::max_static_shared_bytes - device.reserved_shared_bytes;
}

/// The blocks of a kernel that the device holds at once.
inline int resident_blocks(const Variant& variant, TraversalKind traversal,
                           const platform::DeviceFacts& device) {
  return device.compute_units * resident_per_unit(variant.resident_blocks(traversal), device);
}

struct Tuning : SplitTuning {
  static constexpr const char* variable = "KERNELS_REDUCE_TUNING";

  explicit Tuning(const platform::DeviceFacts& device)
      : blocks_may_wait(device.vendor == platform::Vendor::nvidia ? 1 : 0),
        busy_row_threads(4 * device.compute_units * block_threads),
        busy_column_threads(4 * device.compute_units * block_threads),
        max_box_packs(shared_bytes_per_tile(device) / tile_pack_bytes),
        max_cached_output_bytes(device.cache_bytes / 10) {}

  /// Past this reduce size, indices and counts take 64 bits, and a sum of i32 could wrap. Sums of
  /// bytes take 64 bits from a 256th of it on.
  int max_narrow_reduce_size = std::numeric_limits<int>::max();

  // A split reduction takes one round of resident blocks, and more only while each block keeps this
  // many steps, since every block pays for its start and its merge. Tiles stop at barriers, and
  // gain the most from blocks that are out of step with each other.

  int row_steps = 12;
  int column_steps = 16;
  int periodic_steps = 16;
  int tile_steps = 4;
  /// One round of blocks saturates the memory if its working threads fill this much of the device.
  int min_fill_percent = 60;
  /// The second pass has this many blocks, if there are outputs enough: each then has fewer loads.
  int min_merge_blocks = 32;

  // The single pass, in which blocks of the same kernel wait for the partials and merge them.

  /// The default of PlanOptions::blocks_may_wait. Waiting has been measured only on NVIDIA.
  int blocks_may_wait;
  /// The most blocks of columns on a compute unit. More leave more partials to poll.
  int single_pass_column_blocks = 3;
  /// Blocks take fewer steps than this only to give each compute unit `short_step_blocks` of them.
  int single_pass_steps = 3;
  int short_step_blocks = 2;
  /// A thread polls at most this many batches of partials, one after the other.
  int max_polled_batches = 2;
  /// A block takes at most this many steps. Past them, the launch that is saved is 1% of the time,
  /// and several rounds of blocks end more evenly than one.
  int max_single_pass_steps = 24;
  /// Replaces `max_single_pass_steps` below `min_fill_percent`, where two launches use more
  /// threads.
  int max_unfilled_single_pass_steps = 4;
  /// The default of PlanOptions::wait_limit is this, and the next field for each of a block's
  /// steps. A spin takes about a third of a microsecond.
  int min_spins = 32;
  int spins_per_step = 8;

  // Rows and columns.

  /// A thread takes at least this many fragments, as its start and its merge cost as many
  /// instructions as two do.
  int min_thread_fragments = 4;
  /// The threads that keep the device busy. Until a grid has these, a thread may take fewer
  /// fragments than the above. Rows stay within them, as a second round of blocks would be short.
  int busy_row_threads;
  int busy_column_threads;
  /// The least threads for a long row: eight packs are one cache line.
  int min_threads_per_row = 8;
  /// The width of a block of columns. Narrower ones crowd the memory channels, and wider ones leave
  /// more partials.
  int column_block_width = 32;
  /// That width changes by up to a half, where the rounds of resident blocks are then fuller by
  /// this much.
  int min_round_gain_percent = 15;
  /// The width of a block of columns in sequences. Samples differ in length, and narrow blocks even
  /// that out.
  int sequence_block_width = 16;

  // The choice of a traversal.

  /// A segment of this length is worth a whole wavefront, and pays for computing its offset.
  int long_segment_bytes = 2048;
  /// Replaces `long_segment_bytes` where indices keep three or more reduced axes apart.
  int scattered_segment_bytes = 16384;
  /// From this length of the fastest axis on, rows with peeled elements and gathered columns beat
  /// tiles.
  int long_odd_bytes = 4096;
  /// Up to this length of a segment, rows lose more by idle threads than small tiles do by bank
  /// conflicts.
  int tiny_segment_bytes = 32;
  /// Past this reduce size the threads of a column have to merge, and small tiles are faster.
  int max_unmerged_column_size = 32;

  // Tiles.

  /// The most packs in a box. By default it fills a block's shared memory.
  int max_box_packs;
  /// A box with fewer useful bytes has too few loads in flight to pay for its barriers.
  int min_box_bytes = 4096;
  /// The elements of a row that each thread gets, at least, where threads share that row.
  int min_thread_columns = 4;
  /// Outputs of up to this size stay in the cache if x is loaded with the streaming hint. Larger
  /// ones are written faster without it.
  int max_cached_output_bytes;
  /// The boxes of small tiles aim for this size, as short blocks end evenly.
  int small_box_bytes = 12288;
  /// But they hold this many outputs where those fit, which is two for each thread.
  int small_box_outputs = 512;
  /// Threads take a box's outputs in rounds. A last round with fewer than these is left to the next
  /// box.
  int min_last_round_outputs = 3 * block_threads / 4;
  /// The merge of a series takes as long as this many boxes, and one more for each element in a
  /// pack.
  int series_merge_boxes = 2;
  /// Periodic tiles win while their merges and idle threads keep their cost within this much of
  /// that of full boxes.
  int max_periodic_cost_percent = 190;

  auto knobs() {
    return std::array{
        KERNELS_SPLIT_KNOBS(*this),
        KERNELS_KNOB(*this, max_narrow_reduce_size, 0, std::numeric_limits<int>::max()),
        KERNELS_KNOB(*this, row_steps, 1, 1024),
        KERNELS_KNOB(*this, column_steps, 1, 1024),
        KERNELS_KNOB(*this, periodic_steps, 1, 1024),
        KERNELS_KNOB(*this, tile_steps, 1, 1024),
        KERNELS_KNOB(*this, min_merge_blocks, 1, 4096),
        KERNELS_KNOB(*this, blocks_may_wait, 0, 1),
        KERNELS_KNOB(*this, single_pass_column_blocks, 1, 8),
        KERNELS_KNOB(*this, single_pass_steps, 1, 64),
        KERNELS_KNOB(*this, short_step_blocks, 1, 8),
        KERNELS_KNOB(*this, max_polled_batches, 1, 4),
        KERNELS_KNOB(*this, min_fill_percent, 0, 100),
        KERNELS_KNOB(*this, max_single_pass_steps, 0, 1024),
        KERNELS_KNOB(*this, max_unfilled_single_pass_steps, 0, 1024),
        KERNELS_KNOB(*this, min_round_gain_percent, 0, 100),
        KERNELS_KNOB(*this, min_spins, 0, 4096),
        KERNELS_KNOB(*this, spins_per_step, 0, 64),
        KERNELS_KNOB(*this, min_thread_fragments, 1, 64),
        KERNELS_KNOB(*this, busy_row_threads, 1, 1 << 30),
        KERNELS_KNOB(*this, busy_column_threads, 1, 1 << 30),
        KERNELS_KNOB(*this, min_threads_per_row, 1, 8),
        KERNELS_KNOB(*this, column_block_width, 1, block_threads),
        KERNELS_KNOB(*this, sequence_block_width, 1, block_threads),
        KERNELS_KNOB(*this, long_segment_bytes, 16, 1 << 20),
        KERNELS_KNOB(*this, scattered_segment_bytes, 16, 1 << 20),
        KERNELS_KNOB(*this, long_odd_bytes, 16, 1 << 20),
        KERNELS_KNOB(*this, tiny_segment_bytes, 0, 1024),
        KERNELS_KNOB(*this, max_unmerged_column_size, 0, 1024),
        KERNELS_KNOB(*this, max_box_packs, block_threads, max_box_packs),
        KERNELS_KNOB(*this, min_box_bytes, 0, 1 << 16),
        KERNELS_KNOB(*this, min_thread_columns, 1, 64),
        KERNELS_KNOB(*this, max_cached_output_bytes, 0, 1 << 30),
        KERNELS_KNOB(*this, small_box_bytes, 16, 1 << 16),
        KERNELS_KNOB(*this, small_box_outputs, 1, 4096),
        KERNELS_KNOB(*this, min_last_round_outputs, 0, block_threads),
        KERNELS_KNOB(*this, series_merge_boxes, 0, 64),
        KERNELS_KNOB(*this, max_periodic_cost_percent, 0, 10000),
    };
  }
};

}  // namespace kernels::detail::reduce
