// Plans the pass that copies an input of another layout into the output. The batchnorm then runs in
// place there, by packs.
#pragma once

#include <kernels/tensor.hpp>

#include "kernels/batchnorm/transpose.hpp"

#include <optional>

namespace kernels::detail::batchnorm {

/// Fills in all but the pointers. There is no such pass unless each tensor has a contiguous axis,
/// and the input is neither contiguous nor broadcast along the output's. Nor is there one for a
/// tile of under 2 KiB.
std::optional<Transpose> transpose_of(const TensorDescriptor& input,
                                      const TensorDescriptor& output);

}  // namespace kernels::detail::batchnorm
