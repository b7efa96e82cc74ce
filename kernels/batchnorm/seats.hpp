// Between a block's lanes, which hold elements, and its seats: the adjacent threads that merge one
// channel, the first of which does that channel's arithmetic. The whole block must make these
// calls.
#pragma once

#include "kernels/batchnorm/partials.hpp"
#include "kernels/batchnorm/stream.hpp"
#include "kernels/common/sums.hpp"

namespace kernels::detail::batchnorm {

struct Seat {
  /// Its channel: within the slice, within the team, and within the tensor.
  int channel;
  int column;
  int64_t index;
  int lap;
  bool taken;
  /// Threads for each seat.
  int threads;

  KERNELS_DEVICE int thread() const { return thread_index() & (threads - 1); }
  KERNELS_DEVICE bool leads() const { return taken && thread() == 0; }
};

KERNELS_DEVICE Seat seat_in(const Slices& slices, int slice) {
  const int channel = thread_index() >> slices.sharing_log2;
  const int64_t index = int64_t{slice} * slices.slice_channels.divisor() + channel;
  Seat seat{channel,
            channel,
            index,
            0,
            channel < slices.slice_channels.divisor(),
            1 << slices.sharing_log2};
  if (slices.laps > 1) {
    const auto [lap, column] = slices.lap_channels.divide(static_cast<int>(index));
    seat.lap = lap;
    seat.index = seat.column = column;
  }
  seat.taken &= seat.lap < slices.laps && seat.index < slices.channels;
  return seat;
}

/// With one channel and nothing to merge, each thread does that channel's arithmetic for itself,
/// which spares a short block its barriers.
struct OwnSeat {
  int64_t index;

  static KERNELS_DEVICE bool leads() { return true; }
};

/// For a pass that only applies.
template <class Share>
KERNELS_DEVICE auto applying_seat_in(const Slices& slices, int slice) {
  if constexpr (Share::channels == 1) {
    return OwnSeat{slice};
  } else {
    return seat_in(slices, slice);
  }
}

/// The partials that a thread merges at once.
inline constexpr int merge_batch = 8;

/// Merges `count` partials for the seat's leader, in a fixed order. `load(first, apart, batch)`
/// fills in those of a batch that there are.
template <class Partial, class Load>
KERNELS_DEVICE Partial merge_at(const Seat& seat, int count, const Load& load) {
  // A further thread costs a round of exchanges, so each gets a whole batch.
  int threads = seat.threads;
  while (threads > 1 && threads / 2 * merge_batch >= count) threads /= 2;
  Partial mine{};
  KERNELS_NO_UNROLL
  for (int first = seat.thread(); seat.taken && seat.thread() < threads && first < count;
       first += merge_batch * threads) {
    Partial batch[merge_batch] = {};
    load(first, threads, batch);
    const Partial more = merged(batch);
    if (first == seat.thread()) {
      mine = more;
    } else {
      mine = merged_pair(mine, more);
    }
  }
  return block_reduce(mine, threads, merged_pair<Partial>);
}

/// Keeps the entries of neighbouring lanes, which are a pack apart, on separate banks.
KERNELS_DEVICE int swizzled(int entry) { return entry ^ ((entry >> 3 ^ entry >> 6) & 7); }

/// Merges the partials of the seat's channel. `read(position, partial)` sets one that it has.
template <class Partial, class Read>
KERNELS_DEVICE Partial merge_positions(const Slices& slices, const Seat& seat, const Read& read) {
  const int plane = slices.short_plane.divisor();
  const int count = slices.step_rows * slices.repeats * plane;
  return merge_at<Partial>(seat, count, [&](int first, int apart, Partial(&batch)[merge_batch]) {
    KERNELS_UNROLL
    for (int i = 0; i < merge_batch; ++i) {
      const auto [sample, at] = slices.short_plane.divide(first + i * apart);
      const int position = (sample * slices.slice_channels.divisor() + seat.channel) * plane + at;
      if (first + i * apart < count) read(position, batch[i]);
    }
  });
}

/// The table borrows part of the ring, whose packs wait in registers meanwhile.
template <class Share, class Partial>
KERNELS_DEVICE Partial merge_in_ring(const Share& share, const Seat& seat,
                                     const Partial (&mine)[Share::channels]) {
  using Words = Pack<uint32_t, 4>;
  constexpr int borrowed = Share::channels * sizeof(Partial) / sizeof(Words);
  Words packs[borrowed];
  KERNELS_UNROLL
  for (int slot = 0; slot < borrowed; ++slot)
    packs[slot] = platform::opaque(*own<Words>(slot * step_bytes));
  __syncthreads();
  auto* table = static_cast<Partial*>(platform::dynamic_shared());
  share.for_each_position([&](int j, int position) { table[swizzled(position)] = mine[j]; });
  __syncthreads();
  const auto merged = merge_positions<Partial>(
      share.slices(), seat,
      [&](int position, Partial& partial) { partial = table[swizzled(position)]; });
  __syncthreads();
  KERNELS_UNROLL
  for (int slot = 0; slot < borrowed; ++slot) *own<Words>(slot * step_bytes) = packs[slot];
  return merged;
}

/// A whole table would limit the blocks in flight, so it takes the positions in rounds.
template <class Share, class Partial>
KERNELS_DEVICE Partial merge_in_rounds(const Share& share, const Seat& seat, int table_bytes,
                                       const Partial (&mine)[Share::channels]) {
  auto* table = static_cast<Partial*>(platform::dynamic_shared());
  const auto entries = static_cast<unsigned>(table_bytes / sizeof(Partial));
  Partial merged{};
  KERNELS_NO_UNROLL
  for (int first = 0; first < block_threads * Share::channels; first += entries) {
    const auto has = [&](int position) {
      return static_cast<unsigned>(position - first) < entries;
    };
    __syncthreads();
    share.for_each_position([&](int j, int position) {
      if (has(position)) table[swizzled(position - first)] = mine[j];
    });
    __syncthreads();
    merged = merged_pair(
        merged, merge_positions<Partial>(share.slices(), seat, [&](int position, Partial& partial) {
          if (has(position)) partial = table[swizzled(position - first)];
        }));
  }
  return merged;
}

/// Gives each leader its channel's partial for the share.
template <Hold hold, class Share, class Partial>
KERNELS_DEVICE Partial merge_lanes(const Ring& ring, const Share& share, const Seat& seat,
                                   const Partial (&mine)[Share::channels]) {
  if constexpr (Share::channels == 1) {
    return block_reduce(mine[0], block_threads, merged_pair<Partial>);
  } else if constexpr (hold == Hold::ring) {
    return merge_in_ring(share, seat, mine);
  } else {
    return merge_in_rounds(share, seat, ring.bytes, mine);
  }
}

/// Hands each leader's `coefficients()` to the lanes that have its channel.
template <class Share, class Coefficients, class Compute>
KERNELS_DEVICE void spread(const Share& share, const Seat& seat, const Compute& coefficients,
                           Coefficients (&of_lane)[Share::channels]) {
  struct alignas(16) Entry {
    Coefficients value;
  };
  using Words = Pack<uint32_t, 4>;
  static_assert(sizeof(Entry) == sizeof(Words));
  auto* table = reinterpret_cast<Entry*>(
      shared_array<Words, Share::channels == 1 ? 1 : max_slice_channels>());
  __syncthreads();
  if (seat.leads()) table[swizzled(seat.channel)].value = coefficients();
  __syncthreads();
  if constexpr (Share::channels == 1) {
    of_lane[0] = table[0].value;
  } else {
    share.for_each_channel(
        [&](int j, int channel) { of_lane[j] = table[swizzled(channel)].value; });
  }
}

template <class Share, class Coefficients, class Compute>
KERNELS_DEVICE void spread(const Share& /*share*/, const OwnSeat& /*seat*/,
                           const Compute& coefficients, Coefficients (&of_lane)[1]) {
  of_lane[0] = coefficients();
}

}  // namespace kernels::detail::batchnorm
