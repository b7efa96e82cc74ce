// A quantization's tensors as the kernels see them: the fewest dims, in the values' memory order.
#pragma once

#include "kernels/quantize/launch.hpp"
#include "src/quantize/blocks.hpp"

#include <span>
#include <vector>

namespace kernels::detail::quantize {

/// Each set of codes and scales over the same dims, with every element a part of its own. The
/// problems are complete, share their values, and are not empty.
///
/// A block that spans its whole dim gets a length that is a power of two, as the fast kernels need.
std::vector<QuantizedTensor> quantized_tensors_of(std::span<const BlockScaled> problems);

/// The geometry of a tensor of values that has no scales.
Geometry geometry_of(const TensorDescriptor& values);

/// Moves a dim to `position`, and keeps the others in their order.
void move_dim(QuantizedTensor& quantized, int dim, int position);

/// Cuts a dim into parts of `length` elements.
void partition(Dim& dim, int64_t length);

}  // namespace kernels::detail::quantize
