#include "tests/support/early_reader.hpp"

#include "kernels/common/indexer.hpp"
#include "kernels/platform/platform.hpp"

#include <cstdint>

namespace kernels::tests {
namespace {

using platform::block_threads;

struct Span {
  std::uint8_t* to;
  const std::uint8_t* from;
  std::int64_t count;
};

__global__ void __launch_bounds__(block_threads) copy_early(Span span, platform::Grid grid) {
  // From the end, which the kernel before this one writes last.
  const std::int64_t i =
      span.count - 1 - (std::int64_t{grid.block()} * block_threads + platform::thread_index());
  if (i >= 0) span.to[i] = span.from[i];
  platform::grid_dependency_wait();
}

}  // namespace

void enqueue_early_copy(void* to, const void* from, std::size_t bytes, void* stream) {
  const Span span{static_cast<std::uint8_t*>(to), static_cast<const std::uint8_t*>(from),
                  static_cast<std::int64_t>(bytes)};
  platform::launch(copy_early,
                   {.blocks = detail::ceil_div(span.count, block_threads), .stream = stream}, span);
}

}  // namespace kernels::tests
