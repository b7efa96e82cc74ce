// The reductions of block_reduce.hpp for a constant shape of block. They have no loops, for kernels
// whose time is that of one thread's chain of instructions.
#pragma once

#include "kernels/common/block_reduce.hpp"

namespace kernels::detail::reduce {

/// Reduces within each group of adjacent threads, whose first thread gets the result.
template <int GroupSize, class Partial, class Merge>
KERNELS_DEVICE Partial unrolled_block_reduce(Partial mine, const Merge& merge) {
  static_assert(GroupSize <= 32 || GroupSize == block_threads);
  const auto butterfly = [&](int lanes) KERNELS_INLINE_LAMBDA {
    KERNELS_UNROLL
    for (int mask = 1; mask < lanes; mask *= 2) mine = merge(mine, shuffle_xor(mine, mask));
  };
  butterfly(GroupSize < 32 ? GroupSize : 32);
  if constexpr (GroupSize > 32) {
    constexpr int parts = block_threads / 32;
    Partial* per_part = shared_array<Partial, parts>();
    const auto thread = static_cast<unsigned>(thread_index());
    if (thread % 32 == 0) per_part[thread / 32] = mine;
    __syncthreads();
    if (thread_index() >= platform::wave_size()) return mine;
    mine = per_part[thread % parts];
    butterfly(parts);
  }
  return mine;
}

/// Reduces down each column of the block, and calls `take(column * Width + j, partial)` once for
/// each column and j < Width.
template <int Columns, class Partial, int Width, class Merge, class Take>
KERNELS_DEVICE void unrolled_block_reduce_columns(const Partial (&mine)[Width], const Merge& merge,
                                                  const Take& take) {
  constexpr int pitch = block_threads + 1;  // Keeps the transposed reads on separate banks.
  constexpr int max_bytes = 64 * pitch <= platform::streaming_shared_bytes ? 128 : 32;
  constexpr int round = sizeof(mine) <= max_bytes ? Width : max_bytes / sizeof(Partial);
  constexpr int lanes = block_threads / (Columns * round);
  Partial* table = shared_array<Partial, round * pitch>();
  const auto thread = static_cast<unsigned>(thread_index());
  const auto j = static_cast<int>(thread / lanes % round);
  const auto column = static_cast<int>(thread / lanes / round);
  const Partial* first_row = table + j * pitch + thread % lanes * Columns + column;

  KERNELS_UNROLL
  for (int first = 0; first < Width; first += round) {
    if (first > 0) __syncthreads();
    KERNELS_UNROLL
    for (int i = 0; i < round; ++i) table[i * pitch + thread] = mine[first + i];
    __syncthreads();
    const Partial merged = unrolled_block_reduce<lanes>(
        tree_reduce<round>([&](int i) { return first_row[i * lanes * Columns]; }, merge), merge);
    if (thread % lanes == 0) take(column * Width + first + j, merged);
  }
}

}  // namespace kernels::detail::reduce
