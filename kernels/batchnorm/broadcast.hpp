// Hands per-channel values from each channel's owner to the threads that have its elements. The
// whole block must call it, as it has barriers.
#pragma once

#include "kernels/batchnorm/channel_group.hpp"
#include "kernels/common/pack.hpp"

namespace kernels::detail::batchnorm {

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
