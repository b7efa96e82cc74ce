// Reductions over a tile of a long row, whose result all its threads get.
//
// They merge the row's vectors as a tree that pairs the farthest first: across a thread's own
// vectors, then across wavefronts, then across lanes. Absent vectors count as 0. So a sum has the
// same bits however many threads share the row, and a row's result does not depend on the batch.
#pragma once

#include "kernels/common/block_reduce.hpp"
#include "kernels/quantize/launch.hpp"

#include <cstdint>

namespace kernels::detail::quantize {

/// Each reduction of a kernel has shared memory of its own, so that it takes one barrier.
enum class RowReduction : std::uint8_t { mean, m2, amax, count };

template <int Vecs>
KERNELS_DEVICE float sum_farthest_first(const float (&terms)[Vecs]) {
  const auto pair = [&](int p) { return Vecs == 8 ? terms[p] + terms[(p + 4) % Vecs] : terms[p]; };
  return (pair(0) + pair(2)) + (pair(1) + pair(3));
}

/// Reduces over each group of `threads` adjacent threads. The whole block must call it.
template <RowReduction which, class Value, class Merge>
KERNELS_DEVICE Value row_reduce(Value mine, int threads, const Merge& merge) {
  constexpr int lanes = 32;
  if (threads > lanes) {
    constexpr int tables = static_cast<int>(RowReduction::count);
    uint32_t* table =
        shared_array<uint32_t, tables * block_threads>() + static_cast<int>(which) * block_threads;
    const int thread = thread_index();
    table[thread] = bits_in(mine);
    __syncthreads();
    const uint32_t* column = table + (thread & -threads) + (thread & (lanes - 1));
    const auto pair = [&](int k, int distance) {
      return merge(std::bit_cast<Value>(column[k * lanes]),
                   std::bit_cast<Value>(column[(k + distance) * lanes]));
    };
    if (threads == 2 * lanes) {
      mine = pair(0, 1);
    } else if (threads == 4 * lanes) {
      mine = merge(pair(0, 2), pair(1, 2));
    } else {
      mine = merge(merge(pair(0, 4), pair(2, 4)), merge(pair(1, 4), pair(3, 4)));
    }
  }
  if (threads >= lanes) [[likely]] {
    KERNELS_UNROLL
    for (int mask = lanes / 2; mask > 0; mask /= 2) mine = merge(mine, shuffle_xor(mine, mask));
  } else {
    KERNELS_NO_UNROLL
    for (int mask = threads / 2; mask > 0; mask /= 2) mine = merge(mine, shuffle_xor(mine, mask));
  }
  return mine;
}

}  // namespace kernels::detail::quantize
