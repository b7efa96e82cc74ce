// Which threads work on which channel while a block merges.
//
// A thread has two unrelated roles. While it loads, it holds elements, as tiling.hpp draws. While
// the block merges, it belongs to a ChannelGroup: adjacent threads that merge one channel. The
// group's first thread is the channel's owner, which gets the result and does the per-channel
// arithmetic. With 8 threads and a tile of 2 channels:
//
//   thread    0  1  2  3    4  5  6  7
//   merges    channel 0     channel 1
//   owner     *             *
#pragma once

#include "kernels/batchnorm/tiling.hpp"
#include "kernels/common/block_reduce.hpp"

namespace kernels::detail::batchnorm {

/// The threads that merge one channel, like a logical warp in CUB.
struct ChannelGroup {
  /// The channel's index within the tile. While a block merges a chunk, this is `partials_column`.
  int channel;
  /// Its column in the partials buffer: its index among the split group's channels.
  int partials_column;
  /// Its index within the tensor.
  int64_t index;
  /// Which of the row's joined samples the channel is in.
  int sample;
  /// False for the threads that are left over.
  bool valid;
  /// The threads in each group.
  int threads;

  KERNELS_DEVICE int thread() const { return thread_index() & (threads - 1); }
  KERNELS_DEVICE bool is_owner() const { return valid && thread() == 0; }
};

KERNELS_DEVICE ChannelGroup channel_group_in(const Tiling& tiling, int tile) {
  const int channel = thread_index() >> tiling.group_size_log2;
  const int64_t index = int64_t{tile} * tiling.tile_channels.divisor() + channel;
  ChannelGroup group{channel,
                     channel,
                     index,
                     0,
                     channel < tiling.tile_channels.divisor(),
                     1 << tiling.group_size_log2};
  if (tiling.joined_samples > 1) {
    const auto [sample, column] = tiling.sample_channels.divide(static_cast<int>(index));
    group.sample = sample;
    group.index = group.partials_column = column;
  }
  group.valid &= group.sample < tiling.joined_samples && group.index < tiling.channels;
  return group;
}

/// Stands in for a ChannelGroup where a tile has one channel and nothing to merge. Each thread does
/// the channel's arithmetic for itself, which spares a short block its barriers.
struct PerThreadChannel {
  int64_t index;

  static KERNELS_DEVICE bool is_owner() { return true; }
};

/// The group of an elementwise kernel's thread.
template <class Iterator>
KERNELS_DEVICE auto elementwise_group_in(const Tiling& tiling, int tile) {
  if constexpr (Iterator::channels == 1) {
    return PerThreadChannel{tile};
  } else {
    return channel_group_in(tiling, tile);
  }
}

/// An XOR swizzle against bank conflicts: adjacent threads write entries that are a pack apart.
KERNELS_DEVICE int swizzled(int entry) { return entry ^ ((entry >> 3 ^ entry >> 6) & 7); }

}  // namespace kernels::detail::batchnorm
