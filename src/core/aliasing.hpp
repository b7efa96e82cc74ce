// Refuses a call in which an output shares memory with another tensor, or with the workspace.
#pragma once

#include <kernels/plan.hpp>

#include "src/core/tensors.hpp"

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace kernels::detail {

/// An output may take the memory of an input of its own group, element for element.
enum class InPlace : std::uint8_t { never, data, running_mean, running_variance, residual, scale };

/// The memory that one argument of a call points to.
struct Buffer {
  std::string_view name;
  const void* data = nullptr;
  std::size_t bytes = 0;
  /// Says which of the bytes are elements. Null where all are.
  const TensorDescriptor* tensor = nullptr;
  Access access = Access::read;
  InPlace in_place = InPlace::never;
};

Buffer buffer_of(const TensorDescriptor& tensor, const void* data);
Buffer buffer_of(const SeqTensorDescriptor& tensor, const void* data);
Buffer buffer_of(Workspace workspace);

/// Tensors may interleave, as two ranges of channels of one larger tensor do.
void check_no_aliasing(const Buffer& a, const Buffer& b);
/// Of every pair.
void check_no_aliasing(std::span<const Buffer> buffers);

}  // namespace kernels::detail
