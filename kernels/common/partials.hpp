// The two ends of a split pass: each block keeps its partial, and a second kernel merges them.
#pragma once

#include "kernels/common/merge.hpp"
#include "kernels/common/shapes.hpp"
#include "kernels/common/total.hpp"

namespace kernels::detail {

template <class Partial>
KERNELS_DEVICE void keep_partial(const Partials& partials, int split, int64_t output,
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
  const int splits = output < partials.outputs ? partials.splits : 0;
  const auto* data = static_cast<const Partial*>(partials.data);

  platform::follow_previous_kernel();
  Partial mine[1] = {empty};
  for (int first = thread_index() >> partials.lanes_log2; first < splits; first += loads * rows) {
    Partial loaded[loads];
    KERNELS_UNROLL
    for (int i = 0; i < loads; ++i) {
      const int split = first + i * rows;
      loaded[i] = split < splits ? data[split * partials.outputs + output] : empty;
    }
    mine[0] = merge(mine[0], tree_merge<loads>([&](int i) { return loaded[i]; }, merge));
  }

  merge_down(mine, rows, lanes, merge, [&](int lane, int /*j*/, const Partial& merged) {
    if (block * lanes + lane < partials.outputs) take(block * lanes + lane, merged);
  });
}

}  // namespace kernels::detail
