// The plain copy that every time is measured against. It is launched exactly as the last kernel of
// one of our calls is, so that a ratio of 1 is the true limit. Sizes are multiples of `copy_unit`.
#pragma once

#include <cstddef>

namespace kernels::tools {

/// The bytes that one thread moves.
inline constexpr std::size_t copy_unit = 16;

void enqueue_copy(void* to, const void* from, std::size_t bytes, void* stream);
/// Something to copy. Memory full of one value draws less power, and can run faster than data.
void enqueue_noise(void* to, std::size_t bytes, void* stream);

}  // namespace kernels::tools
