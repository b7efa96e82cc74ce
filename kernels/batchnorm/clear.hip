// Marks a partials buffer as not ready, ahead of a single-pass kernel.
#include "kernels/batchnorm/grid_reduce.hpp"

namespace kernels::detail::batchnorm {

namespace {

struct Words {
  std::uint64_t* first;
  int64_t count;
};

constexpr int cleared_per_thread = 8;

// This is a kernel because a captured memset has misbehaved on ROCm 7.0, and an epoch counter would
// freeze in a graph.
__global__ void __launch_bounds__(block_threads) clear(Words words, platform::Grid grid) {
  // The wait comes first, because the next kernel reads x before its own wait.
  platform::grid_dependency_wait();
  platform::launch_dependents();
  KERNELS_UNROLL
  for (int i = 0; i < cleared_per_thread; ++i) {
    const int64_t at =
        (int64_t{grid.block()} * cleared_per_thread + i) * block_threads + thread_index();
    if (at < words.count) words.first[at] = not_ready;
  }
}

}  // namespace

void launch_clear(std::uint64_t* words, int64_t count, void* stream) {
  platform::launch(
      clear,
      {.blocks = ceil_div(count, int64_t{cleared_per_thread} * block_threads), .stream = stream},
      Words{words, count});
}

}  // namespace kernels::detail::batchnorm
