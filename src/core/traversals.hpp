// Lays the row and column traversals over a problem's axes, for any operation.
#pragma once

#include "kernels/platform/runtime.hpp"
#include "kernels/reduce/shapes.hpp"
#include "src/core/axes.hpp"
#include "src/core/tuning.hpp"

#include <cstddef>
#include <string>

namespace kernels::detail {

using platform::DeviceFacts;

/// Whether the fastest axis is whole packs that all start on a pack boundary.
bool has_whole_packs(const Axes& axes, int element_bytes);

// These two give one split. Outputs are numbered in the order of the kept axes.
Rows rows_over(const Axes& axes, int element_bytes, const DeviceFacts& device);
Columns columns_over(const Axes& axes, int element_bytes, const DeviceFacts& device,
                     int max_block_width);

/// The fragments that a thread takes when the reduction is not split.
int64_t steps_of(const Rows& rows, int element_bytes);
int64_t steps_of(const Columns& columns);

struct SplitHints {
  /// The kernel's blocks that a compute unit holds at once.
  int resident_blocks;
  /// The steps that each block must keep for a further round of blocks to pay.
  int steps_per_block;
};

/// The splits that keep the device busy, as far as their partials fit in `workspace_limit` bytes.
int splits_for(int64_t tiles, int64_t steps, std::size_t bytes_per_split,
               std::size_t workspace_limit, const SplitHints& hints, const DeviceFacts& device);

/// The power of two at or above n, from 1 to a block's threads.
int threads_for(int64_t n);
int log2_of(int power);

/// Elements from the last pack boundary to a pointer.
int misalignment_of(const void* pointer, int element_bytes);

/// Completes a shape for one call.
Rows fitted(Rows rows, int element_bytes, const void* pointer);
Columns fitted(Columns columns, int element_bytes, const void* pointer);

std::string describe(const Partition& partition);
std::string describe(const Rows& rows);
std::string describe(const Columns& columns);

}  // namespace kernels::detail
