// The thresholds that choose among batchnorm's schedules. They were measured on an H100, except
// where a comment says otherwise. How many blocks of a kernel can be resident is fixed when it is
// compiled, in kernels/batchnorm/specialization.hpp.
#pragma once

#include "kernels/common/loads.hpp"
#include "src/core/knobs.hpp"

#include <array>

namespace kernels::detail::batchnorm {

struct Tuning : SplitTuning {
  static constexpr const char* variable = "KERNELS_BATCHNORM_TUNING";

  explicit Tuning(const platform::DeviceFacts& device)
      : blocks_may_wait(device.vendor == platform::Vendor::nvidia ? 1 : 0) {}

  /// The default of PlanOptions::blocks_may_wait. Waiting has been measured only on NVIDIA.
  int blocks_may_wait;
  int max_workspace_bytes = 8 << 20;

  // The cost model that picks the tiles. Its unit is a step: the time that a compute unit takes for
  // 4 KiB, about 0.2 microseconds.

  /// What the two ends of a tile's row cost, as bytes of it, where they are aligned to two sectors,
  /// one sector, a pack, or nothing.
  int aligned_edge_bytes = 2;
  int sector_edge_bytes = 8;
  int pack_edge_bytes = 32;
  int unaligned_edge_bytes = 160;
  /// From this length of a tile's row on, the sectors that tiles share are too few to matter.
  int long_row_bytes = 2048;
  /// Past this many channels, joining samples would make more tiles than there are compute
  /// units.
  int max_joined_channels = 16384;
  int tile_setup_steps = 2;
  /// Idle threads and idle compute units take no bandwidth, so they cost only this much of their
  /// time.
  int idle_thread_percent = 50;
  int idle_unit_percent = 30;
  /// Tiles of several channels merge through shared memory, which costs this much.
  int several_channels_percent = 12;
  /// That merge takes one more step for this many bytes of partials.
  int partial_bytes_per_step = 400;
  /// What a split costs in a single pass: clearing the partials, publishing and waiting.
  int split_steps = 5;
  /// A tile that is too large for one round of blocks loses this much. So it is halved, unless its
  /// rows would be shorter than a cache line.
  int uncached_tile_percent = 2;

  // Two passes.

  /// A further round of blocks pays only while each block keeps this many fragments.
  int two_pass_fragments = 4;
  /// Replaces `two_pass_fragments` in tiles of several channels, where a block can leave 256
  /// partials.
  int two_pass_several_fragments = 32;

  // A single pass through shared memory.

  /// A tile of up to this many steps is done before its splits would have met.
  int short_tile_steps = 16;
  /// A grid that keeps this much of the device busy fills it. Unsplit tiles win if they do, and are
  /// at most the next field's percentage of what a block can cache.
  int fill_percent = 85;
  int unsplit_cached_percent = 130;
  /// A block's input can exceed its shared memory by this much, as the L2 cache still has the rest.
  /// More pays going backward, where a further round of blocks costs more.
  int forward_l2_percent = 15;
  int backward_l2_percent = 60;
  /// One round of blocks wins while a block's input is within this percentage of its shared memory,
  /// as no round then waits for the one before. With several channels the merges are long, so every
  /// round takes this much.
  int one_round_percent = 210;
  /// Where a block's input is more than this many times what it caches, two passes win.
  int max_input_per_cached = 12;
  /// The resident blocks per compute unit. Two cover each other's waits. In any pass, a kernel
  /// that is bound by instructions needs this many.
  int single_pass_blocks = 2;
  /// The resident blocks per compute unit for a fast path on tiles of several channels, where one
  /// long merge is better than two.
  int fast_several_blocks = 1;
  /// The fragments to fetch ahead with one input, or with stages in registers. Otherwise it is one.
  int deep_prefetch_distance = 2;
  /// Up to this many partials, a second wait costs more than every block's merging them all.
  int max_one_level_partials = 1100;
  /// In a merge of two levels, a chunk has this many partials: one for each thread.
  int chunk_partials = block_threads;
  /// The default of PlanOptions::wait_limit is this, and the next field for each of a block's
  /// steps. A spin takes about a microsecond. The wait must outlast a block of the round before,
  /// whose compute unit a straggler may still need.
  int min_spins = 256;
  int spins_per_step = 4;
  /// Up to this size of x and this many splits, blocks that merge in one level clear their partials
  /// themselves, which saves 0.4 microseconds. One that starts late can then fold a whole tile.
  int max_self_clearing_bytes = 8 << 20;
  int max_self_clearing_splits = 16;
  /// Replaces `min_spins` for blocks that clear their partials themselves, as what a late one has
  /// cleared comes back only by the fallback.
  int self_clearing_spins = 16;

  // A single pass with stages in registers too, and one block on each compute unit.

  /// Stages in registers pay from this many steps of all folded inputs: in a block, and in all the
  /// blocks of a compute unit.
  int min_register_steps = 50;
  int min_register_unit_steps = 56;
  /// Replaces `forward_l2_percent` and `backward_l2_percent`.
  int register_l2_percent = 15;
  /// Replaces `uncached_tile_percent`, for a tile of which nothing would be cached.
  int uncached_part_percent = 3;
  /// The steps of the next round's block, of all inputs together, that are brought to the L2 cache.
  int prefetched_steps = 12;

  // The kernels for small tensors.

  /// A small tensor is at most this percentage of what the resident blocks can hold.
  int small_percent = 100;
  /// With channels last, a tile whose rows would be shorter than the first of these is split, and
  /// then has rows of the second.
  int small_unsplit_row_bytes = 16;
  int small_split_row_bytes = 32;

  // A single pass through registers, on AMD's Instinct GPUs. These two are estimates.

  /// What a second pass would cost: it moves half as many bytes again, or more.
  int second_pass_percent = 50;
  /// A block that has a compute unit to itself needs this many loads in flight in each thread.
  /// Shorter tiles are still in the L2 cache when they are read again.
  int min_register_cached_packs = 16;

  // Normalizing, which runs fastest as many short blocks, like a copy.

  /// The steps of a block in a fast path, on tiles of one channel.
  int fast_normalize_steps = 2;
  /// The elements of a thread in a fast path on tiles of several channels, which has more to set
  /// up.
  int fast_several_elements = 24;
  /// The 16-byte loads per thread in the generic forward kernel, summed over x and the residual.
  int generic_normalize_packs = 6;

  auto knobs() {
    return std::array{
        KERNELS_SPLIT_KNOBS(*this),
        KERNELS_KNOB(*this, blocks_may_wait, 0, 1),
        KERNELS_KNOB(*this, max_workspace_bytes, 0, max_workspace_bytes),
        KERNELS_KNOB(*this, aligned_edge_bytes, 0, 1024),
        KERNELS_KNOB(*this, sector_edge_bytes, 0, 1024),
        KERNELS_KNOB(*this, pack_edge_bytes, 0, 1024),
        KERNELS_KNOB(*this, unaligned_edge_bytes, 0, 1024),
        KERNELS_KNOB(*this, long_row_bytes, 0, 1 << 20),
        KERNELS_KNOB(*this, max_joined_channels, 0, 16384),
        KERNELS_KNOB(*this, tile_setup_steps, 0, 64),
        KERNELS_KNOB(*this, idle_thread_percent, 0, 100),
        KERNELS_KNOB(*this, idle_unit_percent, 0, 100),
        KERNELS_KNOB(*this, several_channels_percent, 0, 100),
        KERNELS_KNOB(*this, partial_bytes_per_step, 1, 4096),
        KERNELS_KNOB(*this, split_steps, 0, 64),
        KERNELS_KNOB(*this, uncached_tile_percent, 0, 100),
        KERNELS_KNOB(*this, two_pass_fragments, 1, 1024),
        KERNELS_KNOB(*this, two_pass_several_fragments, 1, 1024),
        KERNELS_KNOB(*this, short_tile_steps, 1, 1024),
        KERNELS_KNOB(*this, fill_percent, 0, 100),
        KERNELS_KNOB(*this, unsplit_cached_percent, 0, 1000),
        KERNELS_KNOB(*this, forward_l2_percent, 0, 400),
        KERNELS_KNOB(*this, backward_l2_percent, 0, 400),
        KERNELS_KNOB(*this, one_round_percent, 100, 1000),
        KERNELS_KNOB(*this, max_input_per_cached, 1, 1024),
        KERNELS_KNOB(*this, single_pass_blocks, 1, 4),
        KERNELS_KNOB(*this, fast_several_blocks, 1, 4),
        KERNELS_KNOB(*this, deep_prefetch_distance, 1, 2),
        KERNELS_KNOB(*this, max_one_level_partials, block_threads, 1 << 16),
        KERNELS_KNOB(*this, chunk_partials, 1, block_threads),
        KERNELS_KNOB(*this, min_spins, 0, 4096),
        KERNELS_KNOB(*this, spins_per_step, 0, 16),
        KERNELS_KNOB(*this, self_clearing_spins, 0, 4096),
        KERNELS_KNOB(*this, max_self_clearing_bytes, 0, 1 << 30),
        KERNELS_KNOB(*this, max_self_clearing_splits, 0, 256),
        KERNELS_KNOB(*this, min_register_steps, 0, 1 << 20),
        KERNELS_KNOB(*this, min_register_unit_steps, 0, 1 << 20),
        KERNELS_KNOB(*this, register_l2_percent, 0, 400),
        KERNELS_KNOB(*this, uncached_part_percent, 0, 100),
        KERNELS_KNOB(*this, prefetched_steps, 0, 64),
        KERNELS_KNOB(*this, small_percent, 0, 100),
        KERNELS_KNOB(*this, small_unsplit_row_bytes, 0, 128),
        KERNELS_KNOB(*this, small_split_row_bytes, 4, 128),
        KERNELS_KNOB(*this, second_pass_percent, 0, 400),
        KERNELS_KNOB(*this, min_register_cached_packs, 1, 64),
        KERNELS_KNOB(*this, fast_normalize_steps, 1, loads_per_thread),
        KERNELS_KNOB(*this, fast_several_elements, 8, 32),
        KERNELS_KNOB(*this, generic_normalize_packs, 2, 32),
    };
  }
};

}  // namespace kernels::detail::batchnorm
