// The value that scales start from, before thread blocks raise them with atomic maximums. Where
// x is empty, it is their last.
#include "kernels/formats/scales.hpp"
#include "kernels/quantize/launch.hpp"

#include <cstdint>

namespace kernels::detail::quantize {
namespace {

__global__ void __launch_bounds__(block_threads)
    fill_scales(KERNELS_PARAMETER FillArgs args, platform::Grid grid) {
  const int64_t position = int64_t{grid.block()} * block_threads + platform::thread_index();
  platform::grid_dependency_wait();
  if (args.has_successor) platform::launch_dependents();
  if (position >= args.count) return;
  const int64_t offset = args.offset(position);
  if (args.given_scales != nullptr) {
    static_cast<std::uint32_t*>(args.scales)[offset] =
        usable_scale(args.given_scales[args.broadcasts_given ? 0 : offset]);
  } else if (args.type == DataType::f32) {
    static_cast<std::uint32_t*>(args.scales)[offset] = args.bits;
  } else {
    static_cast<std::uint8_t*>(args.scales)[offset] = static_cast<std::uint8_t>(args.bits);
  }
}

}  // namespace

void launch(const FillArgs& args, void* stream) {
  platform::launch(fill_scales, {.blocks = args.grid_size, .stream = stream}, args);
}

}  // namespace kernels::detail::quantize
