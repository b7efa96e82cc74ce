// Every constant that trades one schedule against another, beside its reason. They were measured
// on an H100, and scale with the device's facts. How many blocks of a kernel a
// compute unit holds is fixed when it is compiled, and stands in its operation's launch.hpp.
#pragma once

#include <cstdint>

namespace kernels::detail::tuning {

// A split pass takes one wave of blocks, and more only while each block keeps this many steps.
// More waves end more evenly, but every block pays for its start and its merge.
inline constexpr int reduce_row_steps = 12;
inline constexpr int reduce_column_steps = 16;
inline constexpr int reduce_stack_steps = 16;
/// Tiles stop at barriers, and gain the most from blocks that are out of step with each other.
inline constexpr int reduce_tile_steps = 4;
inline constexpr int posting_batches = 4;
/// A block of batchnorm's can leave a partial for each of 256 channels.
inline constexpr int posting_several_batches = 32;
/// Past this, the uneven end is under 1% of the time.
inline constexpr int max_waves = 8;

/// A second kernel costs about 2 microseconds, as these few steps do.
inline constexpr int single_launch_steps = 4;
/// Where every compute unit has a block already, further blocks gain less.
inline constexpr int filled_single_launch_steps = 8;
/// Partials are written and read again, so they stay small beside the input and within any cache.
inline constexpr std::int64_t max_partial_bytes = (std::int64_t{4} << 20) - 64;

/// Where there are outputs enough, the merge has this many blocks: each then has fewer loads.
inline constexpr int min_merge_blocks = 32;

/// A lane's start and merge cost as many instructions as two batches, so it takes at least these,
/// unless the device would then have fewer blocks per compute unit than the two numbers after.
inline constexpr int lane_batches = 4;
inline constexpr int busy_row_blocks = 8;
inline constexpr int busy_column_blocks = 4;

/// Eight packs are one cache line.
inline constexpr int min_row_lanes = 8;
/// Narrower column slices crowd the memory channels, and wider ones leave more partials.
inline constexpr int column_lanes = 32;
/// Samples differ in length, and narrow tiles even that out over more blocks.
inline constexpr int sequence_lanes = 16;

/// A segment of this length is a piece of memory worth a whole wave, and pays for its own index.
inline constexpr int long_segment_bytes = 2048;
/// Among three or more reduced axes, it needs this length for that.
inline constexpr int scattered_segment_bytes = 16384;
/// From this length on, rows with loose elements and gathered columns beat tiles.
inline constexpr int long_odd_bytes = 4096;
/// Up to this length, rows lose more by their idle lanes than tiles do by crowded banks.
inline constexpr int tiny_segment_bytes = 32;
/// Past this depth a column's lanes have to merge, and shallow tiles are faster.
inline constexpr int lone_column_depth = 32;

/// Shallow boxes are small, as short blocks end evenly, but hold two outputs a lane where they fit.
inline constexpr int shallow_box_bytes = 12288;
inline constexpr int shallow_box_outputs = 512;
/// Outputs of up to this part of the cache stay in it if x leaves it first. Larger ones are written
/// faster without that hint.
inline constexpr int cache_per_output_byte = 10;
/// A box with less in it has too few loads in flight to pay for its barriers.
inline constexpr int min_tile_bytes = 4096;

/// A stack's merge takes as long as this many of its boxes, and one more for each element in a
/// pack.
inline constexpr int stack_merge_boxes = 2;
/// With their merges and idle threads, stacks win while they cost at most this much of full boxes.
inline constexpr int max_stack_cost_percent = 190;

// Batchnorm takes the slices that waste the least time. A step here is the time that a compute unit
// takes for 4 KiB, about 0.2 microseconds.

/// Memory moves whole sectors, so one that two slices share can move twice, and be read to be
/// written.
inline constexpr int sector_bytes = 32;
inline constexpr int line_bytes = 128;
/// What the ends of a run cost, as bytes of it, by their alignment: two sectors, one, a pack, none.
inline constexpr int aligned_edge_bytes = 2;
inline constexpr int sector_edge_bytes = 8;
inline constexpr int pack_edge_bytes = 32;
inline constexpr int ragged_edge_bytes = 160;
/// From this length on, the shared sectors are too few to matter.
inline constexpr int long_run_bytes = 2048;
/// Past this, laps would make more slices than a device has compute units.
inline constexpr int max_lap_channels = 16384;
inline constexpr int slice_setup_steps = 2;
/// Idle lanes and idle compute units take no bandwidth, so they cost less than their share.
inline constexpr int idle_lane_percent = 50;
inline constexpr int idle_unit_percent = 30;
/// Lanes that keep several channels apart merge through a table, and each channel adds to that.
inline constexpr int several_channels_percent = 12;
inline constexpr int partial_bytes_per_step = 400;
/// Clearing a board, posting and waiting.
inline constexpr int team_steps = 5;

/// A slice this short is done before a team would have met.
inline constexpr int short_slice_steps = 16;
/// Single blocks beat teams if they fill this much of the device, and hold most of their slices.
inline constexpr int lone_fill_percent = 85;
inline constexpr int lone_held_percent = 130;

/// A block's share can pass its ring by this much, as the cache still has the rest. More is worth
/// it with two inputs, where a further round of teams costs more.
inline constexpr int forward_cached_percent = 15;
inline constexpr int backward_cached_percent = 60;
/// A single round of teams wins up to this size of share, as no round waits for the one before.
/// With several channels the merges are long, and every round has shares of this size.
inline constexpr int one_round_percent = 210;
/// A slice that is too large for that loses this much. So it is halved, unless its runs would be
/// shorter than a cache line.
inline constexpr int unkept_slice_percent = 2;
/// With less of its share in the ring, a team gains less than short applying blocks do.
inline constexpr int max_rings_per_share = 12;
/// Two blocks in a compute unit cover each other's waits. But where the loops are lean and the
/// merge is long, one merge is better than two.
inline constexpr int holding_blocks = 2;
inline constexpr int lean_several_blocks = 1;
/// The batches to fetch ahead. With more inputs, one is as many bytes.
inline constexpr int one_input_lookahead = 2;

/// Up to this many partials, a second wait costs more than every member's merging them all.
inline constexpr int max_direct_partials = 1100;
/// Past that, a group has one for each thread.
inline constexpr int group_partials = 256;
/// A look takes about a microsecond. The wait outlasts a block of the round before, whose place a
/// member may still need.
inline constexpr int min_looks = 256;
inline constexpr int looks_per_step = 4;
inline constexpr std::int64_t max_batchnorm_workspace_bytes = std::int64_t{8} << 20;

/// Normalizing runs fastest as many short blocks, like a copy.
inline constexpr int lean_normalize_steps = 2;
/// A lane of several channels has more to set up, and takes this many elements.
inline constexpr int lean_several_elements = 24;
/// So have the general kernels, which take this many packs of all inputs together.
inline constexpr int normalize_packs = 6;

// These two are for AMD's Instinct GPUs. They are estimates, and not measured.

/// A second pass moves half as many bytes again, or more.
inline constexpr int second_pass_percent = 50;
/// A block that has a compute unit to itself needs this many loads in flight in each lane. Shorter
/// slices are still in the cache when they are read again.
inline constexpr int min_hoarded_packs = 16;

// Quantization's three are estimates, and not measured.

/// A stretch is as wide as leaves one idle place at a row's end for this many pieces.
inline constexpr int pieces_per_idle_piece = 16;
/// Tiles that are emptier than one in this many are left to the other kernels.
inline constexpr int min_tile_share = 8;
/// With this many blocks, a thread for each fills the device.
inline constexpr std::int64_t many_scales = 1 << 16;

}  // namespace kernels::detail::tuning
