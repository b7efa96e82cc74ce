#include "tests/support/blocker.hpp"

#include "kernels/platform/platform.hpp"

namespace kernels::tests {
namespace {

__global__ void __launch_bounds__(platform::block_threads)
    shake(Handshake handshake, platform::Grid grid) {
  if (platform::thread_index() == 0) {
    platform::store_relaxed(handshake.raised + grid.block(), 1);
    int spins_left = 1 << 22;
    for (int i = 0; i < handshake.awaited_count; ++i) {
      while (platform::load_relaxed(handshake.awaited + i) == 0 && --spins_left > 0)
        platform::backoff();
    }
    if (spins_left <= 0) platform::store_relaxed(handshake.gave_up, 1);
  }
  __syncthreads();
}

}  // namespace

void enqueue(const Handshake& handshake, int blocks, int shared_bytes, void* stream) {
  platform::launch(
      shake, {.blocks = blocks, .stream = stream, .overlaps = false, .shared_bytes = shared_bytes},
      handshake);
}

}  // namespace kernels::tests
