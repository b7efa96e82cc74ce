// The two ends of a split pass: each block keeps its partial, and a second kernel merges them.
#pragma once

#include "kernels/common/merge.hpp"
#include "kernels/common/shapes.hpp"

namespace kernels::detail {

template <class Partial>
KERNELS_DEVICE void keep_partial(const Partials& partials, int64_t split, int64_t output,
                                 const Partial& partial) {
  static_cast<Partial*>(partials.data)[split * partials.outputs + output] = partial;
}

/// Calls `take(output, merged)` once for each of this block's outputs.
template <class Partial, class Merge, class Take>
KERNELS_DEVICE void merge_partials(const Partials& partials, int64_t block, const Partial& empty,
                                   const Merge& merge, const Take& take) {
  constexpr int loads = 8;
  const int lanes = 1 << partials.lanes_log2;
  const int rows = block_threads >> partials.lanes_log2;
  const int64_t output = block * lanes + (thread_index() & (lanes - 1));
  const int64_t splits = output < partials.outputs ? partials.splits : 0;
  const auto* data = static_cast<const Partial*>(partials.data);

  platform::await_previous_kernel();
  Partial mine[1] = {empty};
  for (int64_t first = thread_index() >> partials.lanes_log2; first < splits;
       first += int64_t{loads} * rows) {
    Partial loaded[loads];
    KERNELS_UNROLL
    for (int i = 0; i < loads; ++i) {
      const int64_t split = first + int64_t{i} * rows;
      loaded[i] = split < splits ? data[split * partials.outputs + output] : empty;
    }
    KERNELS_UNROLL
    for (const Partial& partial : loaded) mine[0] = merge(mine[0], partial);
  }

  if (lanes == 1) {
    const Partial merged = merge_adjacent(mine[0], rows, merge);
    if (thread_index() == 0) take(output, merged);
    return;
  }
  merge_down(mine, rows, lanes, merge, [&](int lane, int /*j*/, const Partial& merged) {
    if (block * lanes + lane < partials.outputs) take(block * lanes + lane, merged);
  });
}

}  // namespace kernels::detail
