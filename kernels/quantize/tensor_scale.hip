// NVFP4's tensor scale, from the greatest finite magnitude.
//
// The scale grows with the magnitude, and its bits with it. So each block raises the result to what
// its own elements need: the order makes no difference, and there are no partials to keep.
#include "kernels/common/block_reduce.hpp"
#include "kernels/quantize/scales.hpp"
#include "kernels/quantize/stretch.hpp"

#include <cmath>
#include <cstdint>

namespace kernels::detail::quantize {
namespace {

__global__ void __launch_bounds__(block_threads)
    start_tensor_scale(KERNELS_PARAMETER TensorScaleArgs args, platform::Grid /*grid*/) {
  platform::grid_dependency_wait();
  // For an empty x, this is the call's only kernel.
  if (args.blocks > 0) platform::launch_dependents();
  if (thread_index() == 0) *args.tensor_scale = min_tensor_scale;
}

template <class T>
__global__ void __launch_bounds__(block_threads)
    raise_tensor_scale(KERNELS_PARAMETER TensorScaleArgs args, platform::Grid grid) {
  // Backwards, so that the cache holds what the quantization reads first.
  const Stretch stretch(args.geometry, args.stretches, args.blocks - 1 - grid.block());
  platform::grid_dependency_wait();
  platform::launch_dependents();

  Values<T> values[pieces_per_lane];
  stretch.load(values, args.wide);
  float peak = 0;
  KERNELS_UNROLL
  for (const Values<T>& piece : values) {
    KERNELS_UNROLL
    for (int i = 0; i < piece_elements; ++i) {
      if (is_finite(piece[i])) peak = std::fmax(peak, std::fabs(piece[i]));
    }
  }
  peak = block_reduce(peak, block_threads, [](float a, float b) { return std::fmax(a, b); });
  if (thread_index() != 0) return;
  const float range = float_of(E2M1::top_bits) * float_of(E4M3::top_bits);
  platform::atomic_max(reinterpret_cast<uint32_t*>(args.tensor_scale), bits_in(peak / range));
}

}  // namespace

void launch(const TensorScaleArgs& args, void* stream) {
  platform::launch(start_tensor_scale, {.blocks = 1, .stream = stream}, args);
  with_float_type(args.wide.type, [&]<class T>(T) {
    platform::launch(raise_tensor_scale<T>, {.blocks = args.blocks, .stream = stream}, args);
  });
}

}  // namespace kernels::detail::quantize
