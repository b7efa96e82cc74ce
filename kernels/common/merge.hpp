// Merges partial results across the threads of a block, as trees in a fixed order.
// Every thread of the block must make these calls.
#pragma once

#include "kernels/common/shapes.hpp"
#include "kernels/platform/platform.hpp"

#include <bit>
#include <cstdint>

namespace kernels::detail {

using platform::thread_index;

template <class T>
KERNELS_DEVICE T lane_xor(const T& value, int mask) {
  struct Words {
    std::uint32_t at[sizeof(T) / 4];
  };
  auto words = std::bit_cast<Words>(value);
  KERNELS_UNROLL
  for (std::uint32_t& word : words.at) word = platform::lane_xor(word, mask);
  return std::bit_cast<T>(words);
}

/// One array in shared memory for each type and size, whichever kernel asks.
template <class T, int Count>
KERNELS_DEVICE T* shared_array() {
  __shared__ T array[Count];
  return array;
}

/// Merges within groups of `lanes` adjacent threads, a power of two. The group's first thread
/// gets the result.
template <class Partial, class Merge>
KERNELS_DEVICE Partial merge_adjacent(Partial mine, int lanes, const Merge& merge) {
  const int wave = platform::wave_size();
  for (int mask = 1; mask < lanes && mask < wave; mask *= 2) {
    mine = merge(mine, lane_xor(mine, mask));
  }
  if (lanes <= wave) return mine;

  Partial* of_wave = shared_array<Partial, block_threads / 32>();
  const int thread = thread_index();
  if (thread % wave == 0) of_wave[thread / wave] = mine;
  __syncthreads();
  if ((thread & (lanes - 1)) == 0) {
    for (int other = 1; other < lanes / wave; ++other) {
      mine = merge(mine, of_wave[thread / wave + other]);
    }
  }
  return mine;
}

/// Sees the block as `rows` x `lanes` threads with `Width` partials each, and merges down the
/// rows. Calls `take(lane, j, partial)` once for each lane and j < Width, spread over the threads
/// so that neighbours take neighbouring outputs.
template <class Partial, int Width, class Merge, class Take>
KERNELS_DEVICE void merge_down(const Partial (&mine)[Width], int rows, int lanes,
                               const Merge& merge, const Take& take) {
  // Large partials go in rounds, so that shared memory does not limit the blocks in flight.
  constexpr int round = sizeof(mine) <= 64 ? Width : 64 / sizeof(Partial);
  constexpr int pitch = block_threads + 4;  // Keeps the transposed reads on separate banks.
  static_assert(Width % round == 0);
  Partial* table = shared_array<Partial, round * pitch>();
  const int thread = thread_index();

  KERNELS_UNROLL
  for (int first = 0; first < Width; first += round) {
    if (first > 0) __syncthreads();
    KERNELS_UNROLL
    for (int j = 0; j < round; ++j) table[j * pitch + thread] = mine[first + j];
    __syncthreads();

    for (int live = rows; live > 1;) {
      const int half = (live + 1) / 2;
      if (thread < (live - half) * lanes) {
        KERNELS_UNROLL
        for (int j = 0; j < round; ++j) {
          Partial* at = table + (j * pitch + thread);
          *at = merge(*at, at[static_cast<int64_t>(half * lanes)]);
        }
      }
      __syncthreads();
      live = half;
    }

    KERNELS_NO_UNROLL
    for (int i = thread; i < lanes * round; i += block_threads) {
      take(i / round, first + i % round, table[i % round * pitch + i / round]);
    }
  }
}

}  // namespace kernels::detail
