// Reduces each channel within a block, from the threads' accumulators to the channel's owner. The
// whole block must call these functions, as they have barriers.
#pragma once

#include "kernels/batchnorm/channel_group.hpp"
#include "kernels/batchnorm/loaders/loader.hpp"
#include "kernels/batchnorm/partials.hpp"
#include "kernels/common/sums.hpp"

namespace kernels::detail::batchnorm {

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
  for (int step = 0; step < borrowed; ++step)
    packs[step] = platform::opaque(*thread_pack<Words>(step * step_bytes));
  __syncthreads();
  auto* table = static_cast<Partial*>(platform::dynamic_shared());
  iter.for_each_position([&](int j, int position) { table[swizzled(position)] = mine[j]; });
  __syncthreads();
  const auto merged = merge_positions<Partial>(
      iter.tiling(), group,
      [&](int position, Partial& partial) { partial = table[swizzled(position)]; });
  __syncthreads();
  KERNELS_UNROLL
  for (int step = 0; step < borrowed; ++step) *thread_pack<Words>(step * step_bytes) = packs[step];
  return merged;
}

/// Merges each channel's partials in a kernel without a pipeline. A whole table would lower its
/// occupancy, so a smaller one takes the positions in rounds.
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

}  // namespace kernels::detail::batchnorm
