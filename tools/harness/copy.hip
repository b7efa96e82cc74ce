#include "tools/harness/copy.hpp"

#include "kernels/common/indexer.hpp"
#include "kernels/platform/platform.hpp"

#include <cstdint>

namespace kernels::tools {
namespace {

using platform::block_threads;

struct alignas(copy_unit) Unit {
  std::uint64_t low;
  std::uint64_t high;
};

struct Span {
  Unit* to;
  const Unit* from;
  std::int64_t count;
};

__global__ void __launch_bounds__(block_threads) copy(Span span, platform::Grid grid) {
  const std::int64_t i = std::int64_t{grid.block()} * block_threads + platform::thread_index();
  platform::grid_dependency_wait();
  if (i < span.count) span.to[i] = span.from[i];
}

__global__ void __launch_bounds__(block_threads) noise(Span span, platform::Grid grid) {
  const std::int64_t i = std::int64_t{grid.block()} * block_threads + platform::thread_index();
  const std::uint64_t bits = static_cast<std::uint64_t>(i) * 0x9E3779B97F4A7C15;
  platform::grid_dependency_wait();
  if (i < span.count) span.to[i] = {bits, bits * bits};
}

void launch(void (*kernel)(Span, platform::Grid), void* to, const void* from, std::size_t bytes,
            void* stream) {
  const Span span{static_cast<Unit*>(to), static_cast<const Unit*>(from),
                  static_cast<std::int64_t>(bytes / copy_unit)};
  platform::launch(kernel,
                   {.blocks = detail::ceil_div(span.count, block_threads), .stream = stream}, span);
}

}  // namespace

void enqueue_copy(void* to, const void* from, std::size_t bytes, void* stream) {
  launch(copy, to, from, bytes, stream);
}

void enqueue_noise(void* to, std::size_t bytes, void* stream) {
  launch(noise, to, nullptr, bytes, stream);
}

}  // namespace kernels::tools
