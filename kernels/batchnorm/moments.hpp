// Folds a share of x to each channel's count, mean and variance.
#pragma once

#include "kernels/batchnorm/seats.hpp"

namespace kernels::detail::batchnorm {

/// The seats' leaders get the result.
template <class Share, class Source>
KERNELS_DEVICE Moments fold_moments(const Args& args, const Share& share, const Seat& seat,
                                    const Source& source) {
  constexpr int channels = Share::channels;
  constexpr int depth = Share::depth;
  Deviations deviations[channels];
  int absent[channels] = {};
  const auto count_of = [&](int c, int steps) {
    return static_cast<float>(steps * depth - absent[c]);
  };

  const auto anchor_at = [&](const auto& x, const Mask& mask) KERNELS_INLINE_LAMBDA {
    // What belongs to others may be NaN.
    KERNELS_UNROLL
    for (Deviations& mine : deviations) mine.anchor = 0;
    KERNELS_UNROLL
    for (int j = 0; j < Share::width; ++j) {
      if (mask.has(j)) deviations[j % channels].anchor = x[j];
    }
  };
  const auto add = [&](auto x, int step) KERNELS_INLINE_LAMBDA {
    // With one channel, a lane's first packs can be empty.
    const bool fresh = channels == 1 && share.ragged() && absent[0] == step * depth;
    if (fresh) deviations[0].anchor = x[0];
    if (share.needs_mask(step)) [[unlikely]] {
      const Mask mask = share.mask(platform::opaque(step));
      if (fresh || step == 0) anchor_at(x, mask);
      KERNELS_UNROLL
      for (int j = 0; j < Share::width; ++j) {
        x[j] = mask.has(j) ? x[j] : deviations[j % channels].anchor;
        absent[j % channels] += mask.has(j) ? 0 : 1;
      }
    }
    KERNELS_UNROLL
    for (int c = 0; c < channels; ++c) {
      const auto deviation = [&](int i) { return x[c + i] - deviations[c].anchor; };
      deviations[c].sum += tree_sum<depth>(deviation);
      deviations[c].squares.recent +=
          tree_sum<depth>([&](int i) { return deviation(i) * deviation(i); });
    }
  };

  source.fold([] {},
              [&](const auto& batch) KERNELS_INLINE_LAMBDA {
                if (batch.first == 0 && batch.end > 0) anchor_at(batch.read(0, 0), {~0U});
                batch.for_each_step([&](int step)
                                        KERNELS_INLINE_LAMBDA { add(batch.read(0, step), step); });

                // A first anchor can be an outlier, so it serves only one batch.
                const bool settles = settles_after(batch.first);
                if (settles || (batch.first == 0 && share.steps() > loads_per_thread)) {
                  KERNELS_UNROLL
                  for (int c = 0; c < channels; ++c) deviations[c].recentre(count_of(c, batch.end));
                }
                if (!settles) return;
                KERNELS_UNROLL
                for (Deviations& mine : deviations) mine.squares.settle();
              });

  Moments moments[channels];
  KERNELS_UNROLL
  for (int c = 0; c < channels; ++c)
    moments[c] = deviations[c].moments(count_of(c, share.lane_steps()));
  return merge_lanes<Source::hold>(args.sweep.ring, share, seat, moments);
}

template <Hold hold, class Share>
KERNELS_DEVICE Moments stream_moments(const Args& args, const Share& share, const Seat& seat) {
  return fold_moments(args, share, seat, SourceOf<hold, Share, 1>(args, share));
}

}  // namespace kernels::detail::batchnorm
