// Reductions across the threads of a wavefront or a block, like CUB's WarpReduce and BlockReduce.
// They are trees in a fixed order, so their results repeat bit for bit.
#pragma once

#include "kernels/common/loads.hpp"
#include "kernels/common/sums.hpp"
#include "kernels/platform/platform.hpp"

#include <bit>
#include <cstdint>

namespace kernels::detail {

using platform::thread_index;

template <class T>
KERNELS_DEVICE T shuffle_xor(const T& value, int mask) {
  struct Words {
    std::uint32_t at[sizeof(T) / 4];
  };
  auto words = std::bit_cast<Words>(value);
  KERNELS_UNROLL
  for (std::uint32_t& word : words.at) word = platform::shuffle_xor(word, mask);
  return std::bit_cast<T>(words);
}

/// One array in shared memory for each type and size, whichever kernel asks.
template <class T, int Count>
KERNELS_DEVICE T* shared_array() {
  __shared__ T array[Count];
  return array;
}

/// A butterfly reduction within each group of `lanes` adjacent lanes, a power of two. All lanes of
/// the wavefront must call it. It starts at the distance `First`, so nearer lanes are not merged.
template <int First = 1, class Partial, class Merge>
KERNELS_DEVICE Partial warp_reduce(Partial mine, int lanes, const Merge& merge) {
  if constexpr (First < platform::fast_shuffle_lanes) {
    if (First >= lanes) return mine;
    return warp_reduce<2 * First>(merge(mine, shuffle_xor(mine, First)), lanes, merge);
  } else {
    KERNELS_NO_UNROLL
    for (int mask = First; mask < lanes; mask *= 2) mine = merge(mine, shuffle_xor(mine, mask));
    return mine;
  }
}

/// Reduces within each group of `group_size` adjacent threads, a power of two. The group's first
/// thread gets the result. The whole block must call it, and two calls need a barrier between them,
/// as they use the same shared memory.
template <class Partial, class Merge>
KERNELS_DEVICE Partial block_reduce(Partial mine, int group_size, const Merge& merge) {
  const int wave = platform::wave_size();
  mine = warp_reduce(mine, group_size < wave ? group_size : wave, merge);
  if (group_size <= wave) return mine;

  Partial* per_wave = shared_array<Partial, block_threads / 32>();
  const int thread = thread_index();
  if (thread % wave == 0) per_wave[thread / wave] = mine;
  __syncthreads();
  if ((thread & (group_size - 1)) >= wave) return mine;
  return warp_reduce(per_wave[thread / wave + (thread & (group_size / wave - 1))],
                     group_size / wave, merge);
}

/// Sees the block as `rows` x `columns` threads with `Width` partials each, and reduces down each
/// column. Calls `take(column, j, partial)` once for each column and j < Width, such that adjacent
/// threads take adjacent outputs. The whole block must call it.
template <class Partial, int Width, class Merge, class Take>
KERNELS_DEVICE void block_reduce_columns(const Partial (&mine)[Width], int rows, int columns,
                                         const Merge& merge, const Take& take) {
  // Large partials go in rounds, so that shared memory does not limit the blocks in flight.
  constexpr int pitch = block_threads + 4;  // Keeps the transposed reads on separate banks.
  constexpr int max_bytes = 64 * pitch <= platform::streaming_shared_bytes ? 64 : 32;
  constexpr int round = sizeof(mine) <= max_bytes ? Width : max_bytes / sizeof(Partial);
  static_assert(Width % round == 0);
  Partial* table = shared_array<Partial, round * pitch>();
  const int thread = thread_index();

  // With fewer outputs than threads, adjacent lanes divide an output's rows among them. Each still
  // takes several rows, so that most wavefronts have nothing to do.
  constexpr int min_rows_each = 4;
  const int outputs = columns * round;
  const int lanes_per_output_log2 = tree_sum<5>([&](int log2) {
    return outputs <= block_threads / 2 >> log2 && rows >= 2 * min_rows_each << log2 ? 1 : 0;
  });
  const int wave_start = thread - thread % platform::wave_size();
  const int lanes_per_output = 1 << lanes_per_output_log2;
  const int first_row = thread & (lanes_per_output - 1);

  // A small table takes many rounds, which are not unrolled.
  [[maybe_unused]] constexpr int unrolled = max_bytes == 64 ? Width / round : 1;
  KERNELS_UNROLL_BY(unrolled)
  for (int first = 0; first < Width; first += round) {
    if (first > 0) __syncthreads();
    KERNELS_UNROLL
    for (int j = 0; j < Width; ++j) {
      if (j / round * round == first) table[j % round * pitch + thread] = platform::opaque(mine[j]);
    }
    __syncthreads();

    KERNELS_NO_UNROLL
    for (int done = 0; done + (wave_start >> lanes_per_output_log2) < outputs;
         done += block_threads) {
      const int output = done + (thread >> lanes_per_output_log2);
      const auto i = static_cast<unsigned>(output < outputs ? output : 0);
      const int column = static_cast<int>(i / round);
      const int j = static_cast<int>(i % round);
      Partial merged = table[j * pitch + first_row * columns + column];
      for (int row = first_row + lanes_per_output; row < rows; row += lanes_per_output) {
        merged = merge(merged, table[j * pitch + row * columns + column]);
      }
      merged = warp_reduce(merged, lanes_per_output, merge);
      if (output < outputs && first_row == 0) take(column, first + j, merged);
    }
  }
}

}  // namespace kernels::detail
