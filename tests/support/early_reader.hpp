// Someone else's kernel, which uses programmatic dependent launch and loads what it takes for
// constant weights before it waits.
#pragma once

#include <cstddef>

namespace kernels::tests {

void enqueue_early_copy(void* to, const void* from, std::size_t bytes, void* stream);

}  // namespace kernels::tests
