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

template <class Value, class Merge>
KERNELS_DEVICE Value farthest_first(const Value (&v)[8], const Merge& merge) {
  return merge(merge(merge(v[0], v[4]), merge(v[2], v[6])),
               merge(merge(v[1], v[5]), merge(v[3], v[7])));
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
    const uint32_t* column = table + (thread & -threads) + thread % lanes;
    Value partials[block_threads / lanes];
    KERNELS_UNROLL
    for (int k = 0; k < block_threads / lanes; ++k)
      partials[k] = std::bit_cast<Value>(k * lanes < threads ? column[k * lanes] : 0);
    mine = farthest_first(partials, merge);
  }
  KERNELS_UNROLL
  for (int mask = lanes / 2; mask > 0; mask /= 2) {
    if (mask < threads) mine = merge(mine, shuffle_xor(mine, mask));
  }
  return mine;
}

}  // namespace kernels::detail::quantize
