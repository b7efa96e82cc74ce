// Reduces each channel within a block, and broadcasts per-channel values back.
//
// A thread has two unrelated roles. While it loads, it holds elements, as tiling.hpp draws. While
// the block merges, it belongs to a ChannelGroup: adjacent threads that merge one channel. The
// group's first thread is the channel's owner, which gets the result and does the per-channel
// arithmetic. With 8 threads and a tile of 2 channels:
//
//   thread    0  1  2  3    4  5  6  7
//   merges    channel 0     channel 1
//   owner     *             *
//
// The whole block must call these functions, as they have barriers.
#pragma once

#include "kernels/batchnorm/loaders/pipelined.hpp"
#include "kernels/batchnorm/partials.hpp"
#include "kernels/common/sums.hpp"

namespace kernels::detail::batchnorm {

/// The threads that merge one channel, like a logical warp in CUB.
struct ChannelGroup {
  /// The channel's index within the tile, within the split group's partials, and within the tensor.
  int channel;
  int column;
  int64_t index;
  /// Which of the row's coalesced samples the channel is in.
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
  if (tiling.coalesced_samples > 1) {
    const auto [sample, column] = tiling.sample_channels.divide(static_cast<int>(index));
    group.sample = sample;
    group.index = group.column = column;
  }
  group.valid &= group.sample < tiling.coalesced_samples && group.index < tiling.channels;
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

/// The partials that a thread loads before it merges any.
inline constexpr int merge_loads = 8;

/// Merges `count` partials in a fixed order, and gives the group's owner the result. `load(first,
/// stride, loaded)` fills in the partials first, first + stride, ... that are below `count`.
template <class Partial, class Load>
KERNELS_DEVICE Partial group_reduce(const ChannelGroup& group, int count, const Load& load) {
  // Each doubling of the threads costs a round of shuffles, so only as many work as get
  // `merge_loads` partials each.
  int threads = group.threads;
  while (threads > 1 && threads / 2 * merge_loads >= count) threads /= 2;
  Partial mine{};
  KERNELS_NO_UNROLL
  for (int first = group.thread(); group.valid && group.thread() < threads && first < count;
       first += merge_loads * threads) {
    Partial loaded[merge_loads] = {};
    load(first, threads, loaded);
    const Partial more = merged(loaded);
    if (first == group.thread()) {
      mine = more;
    } else {
      mine = merged_pair(mine, more);
    }
  }
  return block_reduce(mine, threads, merged_pair<Partial>);
}

/// An XOR swizzle against bank conflicts: adjacent threads write entries that are a pack apart.
KERNELS_DEVICE int swizzled(int entry) { return entry ^ ((entry >> 3 ^ entry >> 6) & 7); }

/// Merges the partials of the group's channel, which are one for each of its positions in a step.
/// `read(position, partial)` loads one, or leaves it empty.
template <class Partial, class Read>
KERNELS_DEVICE Partial merge_positions(const Tiling& tiling, const ChannelGroup& group,
                                       const Read& read) {
  const int plane = tiling.short_plane.divisor();
  const int count = tiling.rows_per_step * tiling.samples_per_tile_row * plane;
  return group_reduce<Partial>(
      group, count, [&](int first, int stride, Partial(&loaded)[merge_loads]) {
        KERNELS_UNROLL
        for (int i = 0; i < merge_loads; ++i) {
          const auto [sample, at] = tiling.short_plane.divide(first + i * stride);
          const int position =
              (sample * tiling.tile_channels.divisor() + group.channel) * plane + at;
          if (first + i * stride < count) read(position, loaded[i]);
        }
      });
}

/// Transposes the threads' partials through a table in shared memory, and merges them by channel.
/// The table borrows the start of the pipeline, whose cached packs wait in registers meanwhile.
template <class Iterator, class Partial>
KERNELS_DEVICE Partial reduce_through_pipeline(const Iterator& iter, const ChannelGroup& group,
                                               const Partial (&mine)[Iterator::channels]) {
  using Words = Pack<uint32_t, 4>;
  constexpr int borrowed = Iterator::channels * sizeof(Partial) / sizeof(Words);
  Words packs[borrowed];
  KERNELS_UNROLL
  for (int stage = 0; stage < borrowed; ++stage)
    packs[stage] = platform::opaque(*thread_pack<Words>(stage * step_bytes));
  __syncthreads();
  auto* table = static_cast<Partial*>(platform::dynamic_shared());
  iter.for_each_position([&](int j, int position) { table[swizzled(position)] = mine[j]; });
  __syncthreads();
  const auto merged = merge_positions<Partial>(
      iter.tiling(), group,
      [&](int position, Partial& partial) { partial = table[swizzled(position)]; });
  __syncthreads();
  KERNELS_UNROLL
  for (int stage = 0; stage < borrowed; ++stage)
    *thread_pack<Words>(stage * step_bytes) = packs[stage];
  return merged;
}

/// The same for a kernel without a pipeline. A whole table would lower its occupancy, so a smaller
/// one takes the positions in rounds.
template <class Iterator, class Partial>
KERNELS_DEVICE Partial reduce_in_rounds(const Iterator& iter, const ChannelGroup& group,
                                        int table_bytes,
                                        const Partial (&mine)[Iterator::channels]) {
  auto* table = static_cast<Partial*>(platform::dynamic_shared());
  const auto entries = static_cast<unsigned>(table_bytes / sizeof(Partial));
  Partial merged{};
  KERNELS_NO_UNROLL
  for (int first = 0; first < block_threads * Iterator::channels; first += entries) {
    const auto has = [&](int position) {
      return static_cast<unsigned>(position - first) < entries;
    };
    __syncthreads();
    iter.for_each_position([&](int j, int position) {
      if (has(position)) table[swizzled(position - first)] = mine[j];
    });
    __syncthreads();
    merged = merged_pair(
        merged, merge_positions<Partial>(iter.tiling(), group, [&](int position, Partial& partial) {
          if (has(position)) partial = table[swizzled(position - first)];
        }));
  }
  return merged;
}

/// Merges the threads' partials, and gives each channel's owner that channel's partial for the
/// whole block.
template <InputCache cache, class Iterator, class Partial>
KERNELS_DEVICE Partial block_reduce_channels(const Pipeline& pipeline, const Iterator& iter,
                                             const ChannelGroup& group,
                                             const Partial (&mine)[Iterator::channels]) {
  if constexpr (Iterator::channels == 1) {
    return block_reduce(mine[0], block_threads, merged_pair<Partial>);
  } else if constexpr (cache == InputCache::shared) {
    return reduce_through_pipeline(iter, group, mine);
  } else {
    return reduce_in_rounds(iter, group, pipeline.bytes, mine);
  }
}

/// Calls `coefficients()` on each channel's owner, and hands the result to every thread that has
/// elements of that channel.
template <class Iterator, class Coefficients, class Compute>
KERNELS_DEVICE void broadcast(const Iterator& iter, const ChannelGroup& group,
                              const Compute& coefficients,
                              Coefficients (&of_thread)[Iterator::channels]) {
  struct alignas(16) Entry {
    Coefficients value;
  };
  using Words = Pack<uint32_t, 4>;
  static_assert(sizeof(Entry) == sizeof(Words));
  auto* table = reinterpret_cast<Entry*>(
      shared_array<Words, Iterator::channels == 1 ? 1 : max_tile_channels>());
  __syncthreads();
  if (group.is_owner()) table[swizzled(group.channel)].value = coefficients();
  __syncthreads();
  if constexpr (Iterator::channels == 1) {
    of_thread[0] = table[0].value;
  } else {
    iter.for_each_channel(
        [&](int j, int channel) { of_thread[j] = table[swizzled(channel)].value; });
  }
}

template <class Iterator, class Coefficients, class Compute>
KERNELS_DEVICE void broadcast(const Iterator& /*iter*/, const PerThreadChannel& /*group*/,
                              const Compute& coefficients, Coefficients (&of_thread)[1]) {
  of_thread[0] = coefficients();
}

}  // namespace kernels::detail::batchnorm
