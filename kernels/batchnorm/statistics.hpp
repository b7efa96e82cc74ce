// Folds a block's part of x to each channel's count, mean and variance.
#pragma once

#include "kernels/batchnorm/channel_reduce.hpp"

namespace kernels::detail::batchnorm {

/// Each channel's owner gets the result.
template <class Iterator, class Loader>
KERNELS_DEVICE WelfordState<float> fold_statistics(const Args& args, const Iterator& iter,
                                                   const ChannelGroup& group,
                                                   const Loader& loader) {
  constexpr int channels = Iterator::channels;
  constexpr int elements_per_channel = Iterator::elements_per_channel;
  ShiftedSums<float> sums[channels];
  int absent[channels] = {};
  const auto count_of = [&](int c, int steps) {
    return static_cast<float>(steps * elements_per_channel - absent[c]);
  };

  const auto shift_to = [&](const auto& x, const Mask& mask) KERNELS_INLINE_LAMBDA {
    // Elements of other tiles may be NaN, so they must not become the shift.
    KERNELS_UNROLL
    for (ShiftedSums<float>& mine : sums) mine.shift = 0;
    KERNELS_UNROLL
    for (int j = 0; j < Iterator::width; ++j) {
      if (mask.has(j)) sums[j % channels].shift = x[j];
    }
  };
  const auto add = [&](auto x, int step) KERNELS_INLINE_LAMBDA {
    // In an unaligned tile of one channel, a thread's first packs can be wholly masked. It is
    // `fresh` until it has seen an element.
    const bool fresh =
        channels == 1 && iter.unaligned() && absent[0] == step * elements_per_channel;
    if (fresh) sums[0].shift = x[0];
    if (iter.needs_mask(step)) [[unlikely]] {
      const Mask mask = iter.mask(platform::opaque(step));
      if (fresh || step == 0) shift_to(x, mask);
      KERNELS_UNROLL
      for (int j = 0; j < Iterator::width; ++j) {
        x[j] = mask.has(j) ? x[j] : sums[j % channels].shift;
        absent[j % channels] += mask.has(j) ? 0 : 1;
      }
    }
    KERNELS_UNROLL
    for (int c = 0; c < channels; ++c) {
      const auto deviation = [&](int i) { return x[c + i] - sums[c].shift; };
      sums[c].sum += tree_sum<elements_per_channel>(deviation);
      sums[c].squares.pending +=
          tree_sum<elements_per_channel>([&](int i) { return deviation(i) * deviation(i); });
    }
  };

  loader.fold([] {},
              [&](const auto& fragment) KERNELS_INLINE_LAMBDA {
                if (fragment.first == 0 && fragment.end > 0) shift_to(fragment.read(0, 0), {~0U});
                fragment.for_each_step(
                    [&](int step) KERNELS_INLINE_LAMBDA { add(fragment.read(0, step), step); });

                // The first shift can be an outlier, so it serves only one fragment.
                const bool flushes = flushes_after(fragment.first);
                if (flushes || (fragment.first == 0 && iter.steps() > loads_per_thread)) {
                  KERNELS_UNROLL
                  for (int c = 0; c < channels; ++c) sums[c].recentre(count_of(c, fragment.end));
                }
                if (!flushes) return;
                KERNELS_UNROLL
                for (ShiftedSums<float>& mine : sums) mine.squares.flush();
              });

  WelfordState<float> welford[channels];
  KERNELS_UNROLL
  for (int c = 0; c < channels; ++c) welford[c] = sums[c].welford(count_of(c, iter.thread_steps()));
  return block_reduce_channels<Loader::cache>(args.config.pipeline, iter, group, welford);
}

}  // namespace kernels::detail::batchnorm
