// Every constant that trades one schedule against another, beside its reason. They were measured
// on an H100, and scale with the device's count of compute units. How many blocks of a kernel a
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
inline constexpr int batchnorm_row_steps = 4;
/// Each block leaves a partial for each of its 256 channels.
inline constexpr int batchnorm_column_steps = 32;
/// Past this, the uneven end is under 1% of the time.
inline constexpr int most_waves = 8;

/// A second kernel costs about 2 microseconds, as these few steps do.
inline constexpr int single_launch_steps = 4;
/// Where every compute unit has a block already, further blocks gain less.
inline constexpr int filled_single_launch_steps = 8;
/// Partials are written and read again, so they stay small beside the input and within any cache.
inline constexpr std::int64_t most_partial_bytes = (std::int64_t{4} << 20) - 64;
/// A merging thread has all its loads in flight at once.
inline constexpr int merge_partials_per_thread = 8;

/// A lane's start and merge cost as many instructions as two batches, so it takes at least these,
/// unless the device would then have fewer blocks per compute unit than the two numbers after.
inline constexpr int lane_batches = 4;
inline constexpr int busy_row_blocks = 8;
inline constexpr int busy_column_blocks = 4;

/// Eight packs are one cache line.
inline constexpr int least_row_lanes = 8;
/// Narrower column slices crowd the memory channels, and wider ones leave more partials.
inline constexpr int column_lanes = 32;
/// Samples differ in length, and narrow tiles even that out over more blocks.
inline constexpr int sequence_lanes = 16;

/// From this length on, rows with loose elements beat tiles, though not stacks.
inline constexpr int long_row_bytes = 256;
/// A segment of this length is a piece of memory worth a whole wave, and pays for its own index.
inline constexpr int long_segment_bytes = 2048;
/// From this width on, gathered columns beat tiles, unless elements are below 4 bytes: a lane then
/// has too few bytes in flight.
inline constexpr int wide_column_bytes = 128;
/// A box with less in it has too few loads in flight to pay for its barriers.
inline constexpr int least_tile_bytes = 4096;

/// A stack's merge takes as long as this many of its boxes, and one more for each element in a
/// pack.
inline constexpr int stack_merge_boxes = 2;
/// With their merges and idle threads, stacks win while they cost at most this much of full boxes.
inline constexpr int most_stack_cost_percent = 230;

/// An applying pass runs fastest as many short blocks, like a copy. Backward over columns has
/// twice the coefficients to set up, and takes two batches.
inline constexpr int apply_batches = 1;
inline constexpr int backward_column_batches = 2;

}  // namespace kernels::detail::tuning
