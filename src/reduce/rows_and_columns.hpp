// Lays the row and column traversals over a reduction's axes.
#pragma once

#include "kernels/reduce/shapes.hpp"
#include "src/core/axes.hpp"
#include "src/reduce/tuning.hpp"

#include <string>

namespace kernels::detail::reduce {

/// Whether the fastest axis is whole packs that all start on a pack boundary.
bool has_whole_packs(const Axes& axes, int width);

// These two give one split. Outputs are numbered in the order of the kept axes.
Rows rows_over(const Axes& axes, const Variant& variant, const Tuning& tuning);
Columns columns_over(const Axes& axes, const Variant& variant, const Tuning& tuning,
                     int max_block_width);

/// The block is as tall as its threads and the reduce size allow.
Columns with_block_width(Columns columns, int block_width);

/// The fragments that a thread takes when the reduction is not split.
int64_t steps_of(const Rows& rows, const Variant& variant);
int64_t steps_of(const Columns& columns);

/// The power of two at or above n, from 1 to a block's threads.
int threads_for(int64_t n);
int log2_of(int power);

/// The elements from the last pack boundary to a pointer.
int misalignment_in(const void* pointer, const Variant& variant);

/// Completes a shape for one call.
Rows fitted(Rows rows, const Variant& variant, const void* pointer);
Columns fitted(Columns columns, const Variant& variant, const void* pointer);

std::string describe(const Partition& partition);
std::string describe(const Rows& rows, const Variant& variant);
std::string describe(const Columns& columns);

}  // namespace kernels::detail::reduce
