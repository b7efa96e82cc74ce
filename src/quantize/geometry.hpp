// A quantization's tensors as the kernels see them: the fewest dims, in the values' memory order.
#pragma once

#include "kernels/quantize/launch.hpp"
#include "src/quantize/blocks.hpp"

#include <bit>
#include <span>
#include <vector>

namespace kernels::detail::quantize {

/// The values' dims, from the fastest. With a producer the last dim leads, and stays a dim of its
/// own.
std::vector<int> traversal_order(std::span<const BlockScaled> problems);

/// Each set of codes and scales over the same dims, with every element a part of its own. The
/// problems are complete, share their values, and are not empty.
///
/// A block that spans its whole dim gets a length that is a power of two, as the fast kernels need.
std::vector<QuantizedTensor> quantized_tensors_of(std::span<const BlockScaled> problems);

/// The geometry of the values and their tensor scales alone. The first dim has one tensor scale.
Geometry tensor_scale_geometry(const BlockScaled& problem);

/// The values as a kernel with this geometry reads them.
HighPrecisionTensor high_precision_of(DataType type, const Geometry& geometry);

/// Sets `aligned`, for aligned pointers.
void find_alignment(QuantizedTensor& quantized);

/// Whether no scale block reaches beyond a row, which runs along the first dim.
bool has_blocks_within_rows(const Geometry& geometry);

/// Refuses a grid that is too large, with the thread blocks that write the scales' padding.
int checked_grid_size(int64_t grid_size, const QuantizedTensor& quantized);

inline int log2_of(int64_t power) { return std::countr_zero(static_cast<std::uint64_t>(power)); }

/// Whether lanes can find the amax of such scale blocks by shuffles.
inline bool is_short_block(int64_t length) {
  return length >= min_scale_block && length <= max_row_scale_block &&
         std::has_single_bit(static_cast<std::uint64_t>(length));
}

/// Moves a dim to `position`, and keeps the others in their order.
void move_dim(QuantizedTensor& quantized, int dim, int position);

/// Cuts a dim into parts of `length` elements.
void partition(Dim& dim, int64_t length);

}  // namespace kernels::detail::quantize
